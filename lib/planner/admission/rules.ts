// May this node start now? Each rule answers with nothing, for yes, or with its objection. Pure.
import { uniq } from 'es-toolkit';
import type { Policy } from '../../manifest/policy';
import { groupKey, isBatch, type NodeRef } from '../../model/cluster';
import {
  exceedsFailures,
  hasBegunEvicting,
  isComingBack,
  isInFlight,
  isOut,
  type NodeRecord,
} from '../../model/node-record';
import { hostsServer } from '../../model/quorum';
import { command } from '../../model/shell';
import { count, formatDuration, names, some } from '../../model/words';
import { canariesOwed, guardedQuorums, type Service } from '../order';
import { mayRunShort } from '../owners';
import { needsPlaces } from '../pace';
import { setKeyOf } from '../sets';
import type { Situation } from '../situation';
import { deploymentInTheWay } from '../versions';
import { describeGrace, graceLeft, workOn } from '../work-left';
import { groupObjection } from './group-rules';
import type { Elsewhere, Moment, Objection } from './moment';

/** One node, and what has been decided for those before it. */
export interface Candidate {
  readonly node: NodeRef;
  readonly record: NodeRecord | undefined;
  readonly services: readonly Service[];
  readonly chosen: readonly NodeRef[];
  /** Slots kept for nodes that have begun, and cannot go on just now. */
  readonly reserved: number;
  /** How many nodes of the group other runs have in their turn. */
  readonly outElsewhere: number;
  /** How many copies of each group, or of its set, the chosen nodes, and those in the turn of any run, have yet to move. */
  readonly claimed: (service: Service) => number;
}

export type Rule = (candidate: Candidate, moment: Moment) => Objection | undefined;

const slot = (reason: string): Objection => ({ until: 'slot', reason });
const alone = (reason: string): Objection => ({ until: 'alone', reason });

/** A rule for nodes that are not out already. */
const ifFresh =
  (rule: Rule): Rule =>
  (candidate, moment) =>
    isOut(candidate.record) || hasBegunEvicting(candidate.record) ? undefined : rule(candidate, moment);

/** A rule that also holds back a node that has failed and is tried again, since that starts anew. */
const unlessUnderWay =
  (rule: Rule): Rule =>
  (candidate, moment) =>
    hasBegunEvicting(candidate.record) ? undefined : rule(candidate, moment);

const refused = unlessUnderWay((_, { refusals: [first] }) => first && slot(first.message));

const failures = ifFresh((_, { situation, triaged }) =>
  exceedsFailures(triaged.failed, situation.manifest.policy.maxFailedNodes)
    ? slot(`${names(triaged.failed, 3)} failed, so the run halts once those in flight have finished`)
    : undefined,
);

const paused = unlessUnderWay(({ record }, { pausing, overtime }) => {
  const hasHadGrace = record?.state === 'begun' && record.graceUntil !== undefined;
  const why = pausing ?? (hasHadGrace ? undefined : overtime);
  return why && { until: 'resumed', ...why };
});

const slotsUsed = ({ chosen, reserved, outElsewhere }: Candidate, { triaged, inSlot }: Moment): number =>
  triaged.out.length + inSlot.length + chosen.length + reserved + outElsewhere;

const budget = ifFresh((candidate, moment) => {
  const { situation, triaged, harmed } = moment;
  if (triaged.out.length >= triaged.budget) {
    const reason = `maxUnavailable is used up by ${names(triaged.out.map(({ record }) => record))}`;
    const remedy = `run \`${command('release', situation.manifest.name)}\`, then the same command again`;
    return { until: 'resumed', reason, remedy };
  }
  const used = slotsUsed(candidate, moment);
  if (used + harmed.length < triaged.budget) return undefined;
  if (used < triaged.budget) return slot(`${names(harmed, 3)} was done, and is not well now`);
  const reason = `maxUnavailable is ${triaged.budget}, and that many nodes are out`;
  if (candidate.outElsewhere === 0) return slot(reason);
  const runs = situation.matched.flatMap(({ id }) => moment.elsewhere.turns.get(id) ?? []);
  return { until: 'others', reason: `${reason}, counting those of ${some(uniq(runs))}` };
});

const interval = unlessUnderWay((candidate, moment) => {
  const { situation, triaged, slotsResting } = moment;
  if (slotsResting === 0 || isOut(candidate.record)) return undefined;
  const reason = `waveInterval is ${formatDuration(situation.manifest.policy.waveInterval)}`;
  return slotsUsed(candidate, moment) + slotsResting < triaged.budget ? undefined : { until: 'rested', reason };
});

/** One more node may be emptied while the last canary proves itself, unless a person or a check must judge that first. */
const canaries = ifFresh(({ chosen, reserved }, { situation, triaged, inTurn, inSlot, canariesProved }) => {
  if (canariesProved) return undefined;
  const spare = canariesOwed(situation, triaged.turnsPassed) - inTurn.length - chosen.length - reserved;
  const { approval, checks } = situation.manifest.policy;
  const onlyProving = inTurn.length > 0 && inSlot.length === 0 && approval === 'none' && checks.length === 0;
  return spare > 0 || (spare === 0 && onlyProving) ? undefined : slot('the canary nodes finish first');
});

const topology = ifFresh(({ node, chosen }, { situation, inTurn }) => {
  const { topology: key } = situation.manifest.policy;
  if (!key) return undefined;
  const valueOf = ({ id }: NodeRef): string => situation.topology.get(id) ?? '';
  const other = [inTurn.at(0), inTurn.at(-1), chosen[0]].find((each) => each && valueOf(each) !== valueOf(node));
  return other && slot(`the nodes with ${key} "${valueOf(other)}" finish first`);
});

const approval = ifFresh((_, { situation, inTurn, approvalOwed }) => {
  if (situation.manifest.policy.approval === 'wave' && inTurn.length > 0)
    return slot(`the wave of ${names(inTurn, 3)} is not over`);
  return approvalOwed && { until: 'resumed', ...approvalOwed };
});

const checks = unlessUnderWay((_, { failingCheck: reason }) =>
  reason === undefined ? undefined : { until: 'checked', reason },
);

/** All are asked first, so that those that need nothing can take the work of the others. */
const ahead = ifFresh(({ record }, { unprepared }) =>
  unprepared.length > 0 && !isInFlight(record)
    ? { until: 'prepared', reason: `unless or prepare has yet to run on ${names(unprepared, 3)}` }
    : undefined,
);

const room: Rule = ({ record, chosen }, { roomLimit }) =>
  roomLimit && chosen.length >= roomLimit.most && !isComingBack(record) && record?.state !== 'running'
    ? slot(roomLimit.reason)
    : undefined;

/** A node has one turn at a time, over all runs. */
const claimed: Rule = ({ node }, { situation, elsewhere }) => {
  const run = runAtWorkOn(situation, elsewhere, node);
  return run === undefined ? undefined : alone(`the run ${run} is at work on it`);
};

/** One that is in its grace has no claim on the node. It keeps a maintenance from it all the same. */
export function runAtWorkOn(
  { manifest, progress, holdsOn }: Situation,
  elsewhere: Elsewhere,
  node: NodeRef,
): string | undefined {
  const mayShare = isInFlight(progress.nodes.get(node.id)) || manifest.kind === 'drain';
  return elsewhere.holderOf(node) ?? (mayShare ? undefined : holdsOn(node.id).find(({ inTurn }) => inTurn)?.run);
}

const grace: Rule = ({ record }, { situation: { snapshot, manifest }, date }) => {
  const left = graceLeft(snapshot, manifest.policy, record, date);
  return left && { until: 'grace', reason: describeGrace(manifest.policy, left.work) };
};

const servers: Rule = ({ node, record, chosen }, { situation, line, inSlot, elsewhere }) => {
  const quorums = guardedQuorums(situation);
  if (!hostsServer(quorums, node.id) || record?.state === 'running' || isComingBack(record)) return undefined;
  const underWay = isOut(record) || hasBegunEvicting(record);
  // Two runs that resume, each with a server emptied, would wait for each other. The first to claim its node goes on.
  const onlyWaits = (id: string): boolean =>
    situation.holdsOn(id).some((hold) => hold.record.state === 'out' && !elsewhere.holderOf(hold.record));
  const [, run] = [...elsewhere.turns].find(([id]) => hostsServer(quorums, id) && !(underWay && onlyWaits(id))) ?? [];
  if (run) return alone(`a server is having its turn in the run ${run}`);
  if (underWay) return undefined;
  const other = [...inSlot, ...chosen].find(({ id }) => hostsServer(quorums, id));
  if (other) return alone(`the server on ${other.name} is having its turn`);
  const next = record?.state === 'begun' ? node : line.find(({ id }) => hostsServer(quorums, id));
  return next && next.id !== node.id ? alone(`the server on ${next.name} goes first`) : undefined;
};

const halfDeployed = ifFresh(({ node, chosen }, { inSlot, outdated }) => {
  if (outdated.size === 0) return undefined;
  const others = [...inSlot, ...chosen];
  const job = others.length > 0 && [node, ...others].map(({ id }) => outdated.get(id)).find(Boolean);
  return job ? alone(`the system job ${job.key} is half deployed`) : undefined;
});

/** A group that may run short must lose one node at a time, and so must a set. */
const oneShort = ifFresh(({ services, claimed }, { situation }) => {
  const { policy } = situation.manifest;
  const shared = services.find(
    (each) => (mayRunShort(policy, each.job, each.group) || setKeyOf(policy, each)) && claimed(each) > 0,
  );
  return (
    shared &&
    alone(
      `${setKeyOf(policy, shared) ? 'the set of ' : ''}${groupKey(shared.job.key, shared.group.name)} is leaving another node`,
    )
  );
});

/** It comes last, so that a node which it holds back has no other firm objection. */
const owners = unlessUnderWay(({ node }, { ownersObjection }) => ownersObjection(node));

/** No node starts until the last cohort is done. One whose grace is over only goes on. */
const wave = ifFresh(({ record, reserved, chosen, services }, moment) => {
  const { overlap, waveInterval } = moment.situation.manifest.policy;
  const last = moment.canariesProved ? moment.inSlot : moment.inTurn;
  if (record?.state === 'begun') return undefined;
  if (last.length + reserved > 0) return slot(`the wave ${last.length > 0 ? `of ${names(last, 3)} ` : ''}is not over`);
  if (moment.slotsResting > 0) return { until: 'rested', reason: `waveInterval is ${formatDuration(waveInterval)}` };
  const recovering = chosen.length === 0 && services.find(moment.isRecovering);
  if (recovering) return slot(`${groupKey(recovering.job.key, recovering.group.name)} is still recovering`);
  return overlap || moment.healthConfirmed
    ? undefined
    : { until: 'healthy', reason: 'the moved services have yet to be seen healthy' };
});

const services = ifFresh((candidate, moment) => {
  const { snapshot, manifest } = moment.situation;
  if (!needsPlaces(manifest.policy)) return undefined;
  for (const service of candidate.services) {
    const objection = groupObjection(moment.situation, moment, candidate.node, service, candidate.claimed(service));
    // The node beside the canary has time to wait in its own steps, so it had best be the one with most to move. That is
    // often where the canary's work has landed, which then moves on before it has cost a wait for its health.
    const hasTime = !moment.canariesProved && moment.inTurn.length > moment.inSlot.length;
    const waitsItOut =
      hasTime && objection?.until === 'recovered' && !deploymentInTheWay(snapshot, manifest.policy, service.job.key);
    if (objection && !waitsItOut) return objection;
  }
  return undefined;
});

export const batchWork = ifFresh(({ node, record }, { situation: { snapshot, manifest } }) => {
  if (manifest.policy.force || record?.state === 'begun') return undefined;
  const work = workOn(snapshot, manifest.policy, node).filter(isBatch);
  if (work.length === 0) return undefined;
  return {
    until: 'finished',
    reason: `it runs ${count(work.length, 'allocation')} of batch work, such as ${work[0]?.job}`,
  };
});

export interface Rules {
  /** These keep a promise or carry out the policy, and are never set aside. The first objection counts. */
  readonly firm: readonly Rule[];
  /** These only keep a slot from a node that would wait in it. Its own steps still wait for the same things. */
  readonly advisory: readonly Rule[];
}

const FOR_THE_RUN = [refused, failures, paused, budget, interval, checks, canaries, topology];
const FOR_A_NODE = [approval, ahead, room, claimed, grace, servers, halfDeployed, oneShort, owners];

/** A wave takes its nodes as they come, since a slot that it left empty would stay so. */
export const rulesOf = ({ strategy }: Policy): Rules =>
  strategy === 'waves'
    ? { firm: [...FOR_THE_RUN, wave, ...FOR_A_NODE], advisory: [] }
    : { firm: [...FOR_THE_RUN, ...FOR_A_NODE], advisory: [services, batchWork] };
