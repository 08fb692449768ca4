import { group as groupBy } from 'd3-array';
import { digestsOf } from '../manifest/identity';
import { subjectOf, undoneBy } from '../manifest/kinds';
import { settingsOf } from '../manifest/review-settings';
import { groupKey, type NodeRef } from '../model/cluster';
import { type Finding, isRefusal, note, warning } from '../model/finding';
import { digestsIn, hasFailed, isInFlight, isRetrying, isUndo, sameJob } from '../model/node-record';
import { type Move, type Plan, PLAN_VERSION, type WavePlan } from '../model/plan';
import { count, names } from '../model/words';
import { blockers, failureFinding } from './blockers';
import { boundsOf, withRange } from './bounds';
import { rebalanceFindings } from './bunching';
import { contentOf } from './content';
import type { Draft, DraftWave } from './draft';
import { drainFloorFindings } from './floor';
import { findingsOn, methodOf, movesOn, needsRoom } from './moves';
import { labelsOf } from './pace';
import { readerFindings } from './readers';
import { changesSinceReview } from './review';
import { runFindings } from './run-findings';
import { serversIn } from './servers';
import { setFindings } from './sets';
import type { Situation } from './situation';
import { systemOutageFindings } from './system-outages';
import type { Triage } from './triage';
import { type Outages, unpacedFindings, unpacedOutages } from './unpaced';

export interface Extras {
  readonly findings: readonly Finding[];
  /** Why a lack of room today is no reason to refuse. Each wave is checked again before it starts. */
  readonly roomMayCome?: string;
}

export function planOf(situation: Situation, triaged: Triage, draft: Draft, extras: Extras): Plan {
  const { manifest } = situation;
  const applied = undoneBy(manifest);
  const blocked = blockers(situation, triaged);
  const aboutWork = draft.waves.flatMap(({ nodes, demands, fit }) =>
    findingsOn(situation, demands, fit, manifest.kind === 'drain' ? 'the drained nodes' : names(nodes)),
  );
  const fewer = draft.waves.find((wave) => wave.fewer)?.fewer;
  const bounds = boundsOf(situation, draft.waves, draft.cordon);
  const gaps = new Map(bounds.gaps.map((bound) => [groupKey(bound.job, bound.group), bound]));
  const outages = unpacedOutages(situation, draft.waves);
  const servers = serversIn(
    situation,
    draft.waves.flatMap((wave) => wave.nodes),
  );
  const findings = [
    ...(blocked.length > 0 ? blocked : triaged.failed.map((record) => warning(failureFinding(manifest.name, record)))),
    ...extras.findings,
    ...runFindings(situation, triaged),
    ...(fewer
      ? [
          note({
            code: 'fewer-at-once',
            subject: manifest.name,
            message: `fewer than ${triaged.budget} nodes go at once, since ${fewer}`,
          }),
        ]
      : []),
    ...rebalanceFindings(situation, draft.waves),
    ...unpacedFindings(outages),
    ...systemOutageFindings(situation, draft.waves, triaged.budget),
    ...readerFindings(situation, draft.waves),
    ...firstOfEach([
      ...aboutWork,
      ...drainFloorFindings(situation, draft.waves),
      ...setFindings(situation, manifest.kind === 'drain' ? draft.waves : []),
    ]).map((finding) =>
      finding.code === 'no-room' && extras.roomMayCome
        ? { ...finding, severity: 'warning' as const, remedy: extras.roomMayCome }
        : withRange(finding, gaps, draft.cordon),
    ),
  ];
  findings.push(...changesSinceReview(situation, findings));
  const verdict = findings.some(isRefusal) ? 'refused' : draft.waves.length > 0 ? 'ready' : 'nothing-to-do';
  return {
    version: PLAN_VERSION,
    name: manifest.name,
    kind: manifest.kind,
    job: manifest.kind === 'maintenance' ? situation.digests.job : undefined,
    undoes: applied?.rerunOn === 'change' ? digestsOf(applied).job : undefined,
    ...subjectOf(manifest),
    verdict: blocked.length > 0 ? 'blocked' : verdict,
    reasons: reasonsFor(situation, [...triaged.resumed, ...triaged.queue]),
    matched: situation.matched.length,
    done: triaged.done.length,
    maxUnavailable: triaged.budget,
    cordon: draft.cordon,
    ...labelsOf(manifest.policy),
    drain: manifest.policy.drains ? undefined : false,
    waves: draft.waves.map((wave, i) => wavePlan(situation, wave, i + 1, outages)),
    bounds: draft.waves.length > 0 ? bounds : undefined,
    servers: servers.length > 0 ? servers : undefined,
    content: draft.waves.length > 0 ? contentOf(manifest) : undefined,
    skipped: triaged.skipped,
    findings: [...findings.filter(isRefusal), ...findings.filter((finding) => !isRefusal(finding))],
    settings: settingsOf(manifest),
  };
}

function wavePlan(
  situation: Situation,
  { nodes, topology, demands, fit }: DraftWave,
  number: number,
  outages: Outages,
): WavePlan {
  const roomless = demands.filter(({ key }) => fit.shortfalls.has(key));
  const fits = !roomless.some((demand) => needsRoom(methodOf(situation.manifest.policy, demand, fit)));
  const short = (fits && roomless.length > 0) || undefined;
  const room = { needed: fit.needed, free: fit.free, fits, short, judgedBy: fit.judgedBy };
  const moves = movesOn(situation, nodes, demands, fit).map((move): Move => {
    const allAtOnce = outages.size > 0 && outages.get(groupKey(move.job, move.group)) === 'will';
    return allAtOnce && move.method === 'paced' ? { ...move, method: 'gap' } : move;
  });
  return { number, topology, nodes, moves, room };
}

function firstOfEach(findings: readonly Finding[]): Finding[] {
  return [...groupBy(findings, ({ code, subject }) => `${code} ${subject}`).values()].flatMap(
    (same) => same.find(isRefusal) ?? same.slice(0, 1),
  );
}

function reasonsFor({ progress, digests, manifest, adhoc }: Situation, nodes: readonly NodeRef[]): string[] {
  const last = progress.run;
  const reasonOf = ({ id }: NodeRef): string => {
    const record = progress.nodes.get(id);
    if (isInFlight(record)) return 'resuming';
    if (undoneBy(manifest) && !isUndo(digestsIn(record))) return 'state is undone';
    if (hasFailed(record) || isRetrying(record)) return 'trying again';
    if (manifest.kind === 'drain') return record?.state === 'drained' && !adhoc ? 'reopened' : 'not yet drained';
    const before = digestsIn(record) ?? last?.work;
    if (!before) return 'first run';
    if (isUndo(before)) return isUndo(digestsIn(record)) ? 'undone before' : 'not reached before the undo';
    if (before.revision !== digests.revision) return 'new revision';
    if (!sameJob(before, digests) && manifest.rerunOn === 'change') return 'changed job';
    return last?.status === 'done' ? 'added to the group, or skipped before' : 'left from the last run';
  };
  return [...groupBy(nodes, reasonOf)].map(([reason, each]) => `${reason} (${count(each.length, 'node')})`);
}
