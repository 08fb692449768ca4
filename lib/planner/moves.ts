// What happens to the work on a wave, and what a reviewer should know about it.
import { group as groupBy } from 'd3-array';
import { uniq } from 'es-toolkit';
import type { Policy } from '../manifest/policy';
import {
  allocationsOnAll,
  type Demand,
  groupKey,
  isReady,
  isService,
  isSystem,
  type Job,
  type NodeRef,
} from '../model/cluster';
import { type Finding, note, refusal, warning } from '../model/finding';
import { onlySteers } from '../model/node-record';
import type { Method, Move } from '../model/plan';
import type { OtherHold } from '../model/progress';
import { command } from '../model/shell';
import { some } from '../model/words';
import { floorFindings } from './floor';
import { isListed } from './globs';
import { dataFindings, isLeftRunning, leftRunningFinding } from './local-data';
import { mayRunShort } from './owners';
import { type Fit, mayRunOn } from './room';
import { setFindings } from './sets';
import type { Situation } from './situation';
import { surgeObstacle, surges, wantsSurge } from './surging';
import { mustLeave } from './work-left';

export function methodOf(policy: Policy, { key, job, group }: Demand, fit: Fit): Method {
  if (policy.force) return 'force';
  if (policy.grace === Infinity) return 'finish';
  if (fit.shortfalls.has(key) && mayRunShort(policy, job, group)) return 'short';
  if (surges(policy, job, group) && !fit.unsurgeable?.has(key)) return 'surge';
  return group.count === 1 ? 'gap' : 'paced';
}

export const needsRoom = (method: Method): boolean => method !== 'short' && method !== 'force' && method !== 'finish';

export function movesOn(situation: Situation, nodes: readonly NodeRef[], demands: readonly Demand[], fit: Fit): Move[] {
  const { policy } = situation.manifest;
  const others = allocationsOnAll(
    situation.snapshot,
    nodes,
    (each) => !isService(each) && each.wanted && mustLeave(policy, each),
  );
  const moving = demands.filter((demand) => !isLeftRunning(situation.manifest, situation.snapshot, demand));
  const moves = moving.map((demand): Move => {
    const { job, group, allocations } = demand;
    const method = methodOf(policy, demand, fit);
    return {
      job: job.key,
      group: group.name,
      allocations: allocations.length,
      method,
      ...(demand.stays && { stays: true }),
    };
  });
  for (const [first, ...rest] of groupBy(others, (each) => groupKey(each.job, each.group)).values()) {
    if (!first) continue;
    const method = isSystem(first) ? 'stop' : policy.force ? 'force' : 'finish';
    moves.push({ job: first.job, group: first.group, allocations: rest.length + 1, method });
  }
  return moves;
}

/** `where` completes "no room for the job outside ...". */
export function findingsOn(situation: Situation, demands: readonly Demand[], fit: Fit, where: string): Finding[] {
  const { manifest, snapshot } = situation;
  const findings = demands.flatMap((demand) => {
    if (manifest.policy.grace === Infinity) return [];
    if (isLeftRunning(manifest, snapshot, demand)) return [leftRunningFinding(snapshot, demand)];
    return [
      ...dataFindings(situation, demand, !needsRoom(methodOf(manifest.policy, demand, fit))),
      ...floorFindings(situation, demand, fit),
      ...roomFindings(situation, demand, fit, where),
      ...serviceFindings(manifest.policy, demand, fit),
    ];
  });
  return [...findings, ...setFindings(situation, [{ demands, fit }])];
}

function roomFindings(situation: Situation, demand: Demand, fit: Fit, where: string): Finding[] {
  const { manifest } = situation;
  const { key: subject, job, group, allocations } = demand;
  const why = fit.shortfalls.get(subject);
  const method = methodOf(manifest.policy, demand, fit);
  if (!why || method === 'force' || method === 'finish') return [];
  if (method === 'short') {
    const until =
      manifest.kind !== 'drain' ? 'its node returns' : demand.stays ? 'its node is released' : 'there is room for it';
    const message = `${subject} will ${group.count === 1 ? 'be down' : 'run short'} until ${until}`;
    return [warning({ code: 'runs-short', subject, message, details: [why] })];
  }
  const size = `${allocations.length} x ${allocations[0]?.memory} MB and ${allocations[0]?.cpu} MHz`;
  const held = heldByOthers(situation, job);
  const remedies = [
    ...uniq(held.map(({ run }) => run))
      .slice(0, 3)
      .map((run) => `have ${run} return its nodes (\`${command('status', run)}\` says how)`),
    'add capacity',
    ...(manifest.kind === 'drain' ? ['drain fewer nodes'] : []),
  ];
  return [
    refusal({
      code: 'no-room',
      subject,
      message: `no room for ${job.key} (group "${group.name}", ${size}) outside ${where}`,
      details: [
        why,
        ...(held.length > 0
          ? [`other runs hold ${some(held.map(({ run, record }) => `${record.name} (${run})`))}`]
          : []),
      ],
      remedy: `${remedies.join(', ')}, or list the job in allowUnplaced`,
    }),
  ];
}

function heldByOthers({ snapshot, holdsOn }: Situation, job: Job): OtherHold[] {
  const closed = [...snapshot.nodes.values()].filter((node) => !node.eligible && isReady(node) && mayRunOn(job, node));
  return closed.flatMap(({ id }) => holdsOn(id).filter(({ record }) => !onlySteers(record.hold)));
}

function serviceFindings(policy: Policy, demand: Demand, fit: Fit): Finding[] {
  const { key: subject, job, group } = demand;
  const method = methodOf(policy, demand, fit);
  if (method === 'surge' && group.distinctProperty && group.count > 1) {
    const message = `${subject} has distinct_property, so it moves one part at a time wherever a second copy has no place`;
    return [note({ code: 'not-surged', subject, message })];
  }
  if (method === 'finish' || method === 'surge') return [];
  const findings: Finding[] = [];
  const wanted = wantsSurge(policy, job, group);
  const obstacle = surgeObstacle(policy, job, group) ?? fit.unsurgeable?.get(subject);
  const notSurged = obstacle ? [`it cannot be surged: ${obstacle}`] : [];
  if (method === 'gap' || (method === 'force' && group.count === 1)) {
    const barred = isListed(policy.neverSurge, job) ? 'it is in neverSurge' : 'its meta maintenance_surge says no';
    const possible = !obstacle && method === 'gap';
    const byPolicy = group.terms?.surge !== false && !isListed(policy.neverSurge, job);
    findings.push(
      warning({
        code: 'gap',
        subject,
        message: `${subject} has one copy, and will be down while it moves`,
        details: possible && !byPolicy ? [`it is not surged: ${barred}`] : notSurged,
        remedy: possible && byPolicy ? "set surge: 'singletons' to start its replacement first" : undefined,
      }),
    );
  } else if (wanted && obstacle) {
    const message = `${subject} moves one part at a time instead of being surged`;
    findings.push(note({ code: 'not-surged', subject, message, details: notSurged }));
  }
  if (group.maxParallel === 0 && policy.onDeadline !== 'force' && !isListed(policy.ignoreUnhealthy, job)) {
    findings.push(
      refusal({
        code: 'immovable',
        subject,
        message: `${subject} has migrate.max_parallel = 0, so no copy of it may be stopped`,
        remedy: "raise it in the job, surge the job, or set onDeadline: 'force'",
      }),
    );
  }
  return findings;
}
