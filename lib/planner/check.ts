// Reads a plan of one node at a time by node and by job. It refuses nothing that the plan and its run do not.
import { group as groupBy } from 'd3-array';
import { memoize, uniq } from 'es-toolkit';
import { type Check, CHECK_VERSION, type CheckedJob, type CheckedNode, type Downtime, TROUBLES } from '../model/check';
import { groupKey, groupOf, isBatch, type JobGroup, type NodeRef } from '../model/cluster';
import { naturalOrder } from '../model/collections';
import { type Finding, isRefusal, warning } from '../model/finding';
import type { FindingCode } from '../model/finding-codes';
import type { Plan } from '../model/plan';
import { groupObjection, healthyCopiesIn } from './admission/group-rules';
import type { Draft, DraftWave } from './draft';
import { jobspecFix } from './jobspec-fixes';
import { moveTimesOf } from './move-times';
import { findingsOn } from './moves';
import { boundCopies, whyClosed } from './owners';
import type { Situation } from './situation';

export interface Planned {
  readonly situation: Situation;
  readonly waves: Draft['waves'];
  readonly plan: Pick<Plan, 'findings' | 'skipped' | 'servers'>;
  readonly date: number;
  /** The keys of the groups whose Consul checks cannot be read. */
  readonly unseen?: ReadonlySet<string>;
  /** The only job that matters. */
  readonly only?: string;
  /** That job is not registered, so it has no data yet. */
  readonly isNew?: boolean;
}

/** A finding as it bears on one node, and the group there that it is about. */
interface Hit {
  readonly finding: Finding;
  readonly node: NodeRef;
  readonly wave: DraftWave;
  readonly member?: JobGroup;
}

const DOWN_CODES: readonly FindingCode[] = ['gap', 'runs-short', 'system-job-down'];

export function checkOf(planned: Planned): Check {
  const { plan, waves } = planned;
  const hits = [...planHits(planned), ...ailingHits(planned)];
  const onNodes = groupBy(hits, ({ node }) => node.id);
  const findings = [
    // A run that skips them does not end as done.
    ...plan.findings.map((each): Finding => (each.code === 'skipped' ? { ...each, severity: 'refusal' } : each)),
    ...uniq(hits.map(({ finding }) => finding).filter(({ code }) => code === 'ailing')),
  ];
  const nodes = [
    ...waves.flatMap((wave) => wave.nodes.map((node) => checkedNode(planned, node, onNodes.get(node.id) ?? []))),
    ...plan.skipped.map(({ id, name, reason }): CheckedNode => ({ id, name, state: 'skipped', reasons: [reason] })),
  ];
  return {
    version: CHECK_VERSION,
    verdict: findings.some(isRefusal) ? 'refused' : 'ready',
    nodes: nodes.sort((a, b) => naturalOrder(a.name, b.name)),
    jobs: checkedJobs(planned, hits),
    findings: [...findings.filter(isRefusal), ...findings.filter((each) => !isRefusal(each))],
  };
}

function membersOn({ situation: { snapshot }, only }: Planned, node: NodeRef): JobGroup[] {
  return snapshot.allocationsOn(node.id).flatMap((copy) => {
    const job = copy.wanted && (only ?? copy.job) === copy.job ? snapshot.job(copy.job) : undefined;
    const group = groupOf(job, copy.group);
    return job && group ? { job, group } : [];
  });
}

/** A plan names each finding once. This finds all the nodes that it is true of. */
function planHits(planned: Planned): Hit[] {
  const { situation, waves, plan, unseen } = planned;
  const telling = plan.findings.filter((each) => isRefusal(each) || DOWN_CODES.includes(each.code));
  if (telling.length === 0) return [];
  const bySubject = groupBy(telling, ({ subject }) => subject);
  const blind = telling.find(({ code }) => code === 'consul-unseen');
  const same = (a: Finding, b: Finding): boolean => a.code === b.code && a.subject === b.subject;
  const ofGroups = waves.flatMap((wave) =>
    wave.nodes.flatMap((node) =>
      membersOn(planned, node).flatMap((member): Hit[] => {
        const key = groupKey(member.job.key, member.group.name);
        const own = [...(bySubject.get(key) ?? []), ...(bySubject.get(member.job.key) ?? [])];
        if (blind && unseen?.has(key)) own.push(blind);
        return own.map((finding) => ({ finding, node, wave, member }));
      }),
    ),
  );
  // Those that come of a wave's own work hold only in the waves that have them.
  const ofWave = memoize(({ demands, fit }: DraftWave) => findingsOn(situation, demands, fit, ''));
  const isHere = ({ finding, wave }: Hit): boolean =>
    ofWave(wave).some((each) => same(each, finding) && isRefusal(each) === isRefusal(finding));
  const located = [...groupBy(ofGroups, ({ finding }) => finding).values()].flatMap((all) =>
    all.some(isHere) ? all.filter(isHere) : all,
  );
  const placed = new Set(located.map(({ finding }) => finding));
  const others = telling.filter((each) => isRefusal(each) && !placed.has(each));
  return [
    ...located,
    ...others.flatMap((finding) =>
      waves.flatMap((wave) =>
        wave.nodes.filter((node) => bearsOn(planned, finding, node)).map((node) => ({ finding, node, wave })),
      ),
    ),
  ];
}

/** For a refusal that is about no one job. What is not known to spare a node does not. */
function bearsOn(planned: Planned, { code, subject }: Finding, node: NodeRef): boolean {
  const { snapshot, manifest } = planned.situation;
  if (code === 'quorum')
    return (planned.plan.servers ?? []).some(({ id, system }) => id === node.id && system === subject);
  if (code === 'no-driver') return !snapshot.nodes.get(node.id)?.drivers.includes(subject);
  if (code === 'windows-apart')
    return boundCopies(snapshot, manifest.policy, [node]).some(({ terms }) => terms.windows);
  return true;
}

/** A plan lets a run wait for these, since they may mend. Until then no node with a serving copy starts. */
function ailingHits(planned: Planned): Hit[] {
  const { situation, waves, only } = planned;
  const healthyCopies = healthyCopiesIn(situation.snapshot);
  const facts = { healthyCopies, isRecovering: () => false, targetOf: () => 0 };
  const found = new Map<string, Finding>();
  const hits: Hit[] = [];
  for (const wave of waves) {
    for (const node of wave.nodes) {
      for (const { key: subject, job, group } of wave.demands) {
        const service = { job, group, left: 0 };
        const isWell =
          healthyCopies(service) >= group.count && !group.terms?.set && !situation.snapshot.deployment(job.key);
        const objection =
          isWell || (only ?? job.key) !== job.key ? undefined : groupObjection(situation, facts, node, service, 0);
        if (!objection) continue;
        const remedy = 'see `nomad job status`; a run waits for it, and halts at its deadline';
        const finding = found.get(subject) ?? warning({ code: 'ailing', subject, message: objection.reason, remedy });
        found.set(subject, finding);
        hits.push({ finding, node, wave, member: service });
      }
    }
  }
  return hits;
}

function checkedNode({ situation, date, only }: Planned, node: NodeRef, hits: readonly Hit[]): CheckedNode {
  const { snapshot, manifest } = situation;
  const as = (state: CheckedNode['state'], reasons: readonly string[]): CheckedNode => ({
    ...{ id: node.id, name: node.name },
    ...{ state, reasons: uniq(reasons) },
  });
  const refusals = hits.filter(({ finding }) => isRefusal(finding));
  if (refusals.length > 0)
    return as(
      'refused',
      refusals.map(({ finding, member }) => member?.job.key ?? `${finding.code} (${finding.subject})`),
    );
  const matters = ({ job }: { job: string }): boolean => (only ?? job) === job;
  const waits = [
    ...hits.flatMap(({ finding }) => (finding.code === 'ailing' ? finding.message : [])),
    ...boundCopies(snapshot, manifest.policy, [node]).flatMap((each) =>
      matters(each.copy) ? (whyClosed(manifest, each, date) ?? []) : [],
    ),
    ...snapshot
      .allocationsOn(node.id)
      .filter((each) => isBatch(each) && matters(each))
      .map(({ job }) => `the batch work of ${job} must finish`),
  ];
  return as(waits.length > 0 ? 'waits' : 'ready', waits);
}

function troubleOf(finding: Finding): CheckedJob['trouble'] {
  if (isRefusal(finding)) return finding.code === 'disk-left-behind' ? 'loses-data' : 'blocks';
  return finding.code === 'ailing' ? 'waits' : 'down';
}

function checkedJobs({ situation, isNew }: Planned, hits: readonly Hit[]): CheckedJob[] {
  const rank = (trouble: CheckedJob['trouble']): number => TROUBLES.indexOf(trouble);
  // A group of several copies that runs short still serves.
  const telling = hits.flatMap(({ member, ...hit }) =>
    member && (hit.finding.code !== 'runs-short' || member.group.count === 1) ? { ...hit, ...member } : [],
  );
  const jobs = [...groupBy(telling, ({ job, group }) => groupKey(job.key, group.name))].flatMap(([key, own]) => {
    const [worst] = own.toSorted((a, b) => rank(troubleOf(a.finding)) - rank(troubleOf(b.finding)));
    if (!worst) return [];
    const trouble = troubleOf(worst.finding);
    const where = own.filter(({ finding }) =>
      isRefusal(worst.finding) ? isRefusal(finding) : troubleOf(finding) === trouble,
    );
    const codes = uniq(own.map(({ finding }) => finding.code));
    return {
      ...{ job: worst.job.key, group: worst.group.name, trouble, codes },
      nodes: uniq(where.map(({ node }) => node.name)).sort(naturalOrder),
      down: trouble === 'down' ? downtimeOf(situation, worst, codes) : undefined,
      fix: jobspecFix(situation, key, uniq(where.map(({ wave }) => wave)), isNew),
    };
  });
  const length = ({ down }: CheckedJob): number =>
    down?.untilNodeReturns ? Number.MAX_SAFE_INTEGER : (down?.duration ?? 0);
  return jobs.sort((a, b) => rank(a.trouble) - rank(b.trouble) || length(b) - length(a) || naturalOrder(a.job, b.job));
}

function downtimeOf({ snapshot }: Situation, member: JobGroup, codes: readonly FindingCode[]): Downtime {
  if (member.job.type === 'system') return { measured: false, untilNodeReturns: true };
  const { downMs, measured } = moveTimesOf(snapshot, member);
  // Without a check, Nomad calls a copy healthy however long it then takes to serve.
  const { nomad, consul } = member.group.checks;
  return {
    duration: Math.round(downMs),
    measured: measured && (nomad || consul),
    untilNodeReturns: codes.includes('runs-short'),
  };
}
