// May this node start now? Each rule answers with nothing, for yes, or with its objection. Pure.
import { groupKey, isBatch, type Job, type NodeRef } from '../../model/cluster';
import { hasBegunEvicting, isComingBack, isInFlight, isOut, type NodeRecord } from '../../model/node-record';
import { hostsServer } from '../../model/quorum';
import { command } from '../../model/shell';
import { count, formatDuration, names } from '../../model/words';
import { isListed } from '../../planner/globs';
import type { Service } from '../../planner/order';
import { inLockStep } from '../../planner/pace';
import { approvalOwed, awaitingApproval, type Pausing } from '../../planner/pauses';
import type { Situation } from '../../planner/situation';
import type { Triage } from '../../planner/triage';
import { canariesOwed, guardedQuorums, inLine } from '../../planner/waves';
import { describeGrace, graceLeft, workOn } from '../../planner/work-left';
import { groupObjection, type GroupFacts } from './group-rules';
import type { Objection } from './objection';

/** All that is known at the moment of one decision. */
export interface Moment extends GroupFacts {
  readonly situation: Situation;
  readonly triaged: Triage;
  readonly now: number;
  /** By the wall clock. */
  readonly date: number;
  /** The time, or a person, forbids any start. */
  readonly pausing?: Pausing;
  readonly failingCheck?: string;
  /** The nodes in line that have yet to run `unless` or `prepare`. */
  readonly unprepared: readonly NodeRef[];
  /** The latest that a node may start, by the wall clock, if its turn is to end before the token does. */
  readonly tokenLastsUntil: number;
  /** Nodes that were done, and have lost something since. */
  readonly harmed: readonly NodeRef[];
  /** The nodes that go alone, each with the system job of which it has an older copy. */
  readonly outdated: ReadonlyMap<string, Job>;
  readonly startedAt: number;
  /** The nodes whose turn is going on, and those of them that still take up a slot. */
  readonly inTurn: readonly NodeRef[];
  readonly inSlot: readonly NodeRef[];
  readonly slotsResting: number;
  /** Every moved service has been seen healthy since the last start. */
  readonly healthConfirmed: boolean;
  readonly canariesConfirmed: boolean;
  /** After a lack of room: how many may start together until a turn ends. */
  readonly roomLimit?: { readonly most: number; readonly reason: string };
  readonly wavesStarted: number;
}

/** One node, and what has been decided for those before it. */
export interface Candidate {
  readonly node: NodeRef;
  readonly record: NodeRecord | undefined;
  readonly services: readonly Service[];
  readonly chosen: readonly NodeRef[];
  /** Slots kept for nodes that have begun, and cannot go on just now. */
  readonly reserved: number;
  /** How many copies of each group the chosen nodes, and those in their turn, have yet to move. */
  readonly claimed: (service: Service) => number;
}

type Rule = (candidate: Candidate, moment: Moment) => Objection | undefined;

const hasHadGrace = (record: NodeRecord | undefined): boolean =>
  record?.state === 'begun' && record.graceUntil !== undefined;

/** A rule for nodes that are not out already. */
const ifFresh =
  (rule: Rule): Rule =>
  (candidate, moment) =>
    isOut(candidate.record) || hasBegunEvicting(candidate.record) ? undefined : rule(candidate, moment);

const wave: Rule = (_, { situation, inSlot }) =>
  situation.manifest.policy.strategy === 'waves' && inSlot.length > 0
    ? { until: 'slot', reason: `the wave of ${names(inSlot, 3)} is not over` }
    : undefined;

const failures = ifFresh((_, { situation, triaged }) =>
  triaged.failed.length > situation.manifest.policy.maxFailedNodes
    ? {
        until: 'slot',
        reason: `${names(triaged.failed, 3)} failed, so the run halts once those in flight have finished`,
      }
    : undefined,
);

const paused: Rule = ({ record }, { pausing }) =>
  pausing && !hasBegunEvicting(record) ? { until: 'resumed', ...pausing } : undefined;

const maxDuration: Rule = ({ record }, { situation, now, startedAt, wavesStarted }) => {
  const { maxDuration = Infinity, strategy } = situation.manifest.policy;
  if (hasBegunEvicting(record) || hasHadGrace(record) || now - startedAt < maxDuration) return undefined;
  const after = strategy === 'waves' ? `, after ${wavesStarted} of the waves` : '';
  return { until: 'resumed', reason: `maxDuration (${formatDuration(maxDuration)}) is over${after}` };
};

export const TOKEN_EXPIRES = 'the Nomad token is about to expire';
export const TOKEN_REMEDY = 'run the same command again with a new token';

const token: Rule = ({ record }, { date, tokenLastsUntil }) =>
  date < tokenLastsUntil || hasBegunEvicting(record)
    ? undefined
    : { until: 'resumed', reason: TOKEN_EXPIRES, remedy: TOKEN_REMEDY };

const budget = ifFresh(({ chosen, reserved }, { situation, triaged, inSlot, harmed }) => {
  if (triaged.out.length >= triaged.budget) {
    const reason = `maxUnavailable is used up by ${names(triaged.out.map(({ record }) => record))}`;
    const remedy = `run \`${command('release', situation.manifest.name)}\`, then the same command again`;
    return { until: 'resumed', reason, remedy };
  }
  const used = triaged.out.length + inSlot.length + chosen.length + reserved;
  const reason = `maxUnavailable is ${triaged.budget}, and that many nodes are out`;
  if (used >= triaged.budget) return { until: 'slot', reason };
  return used + harmed.length >= triaged.budget
    ? { until: 'slot', reason: `${names(harmed, 3)} was done, and is not well now` }
    : undefined;
});

const interval: Rule = ({ record, chosen, reserved }, { situation, triaged, inSlot, slotsResting }) => {
  const { strategy, waveInterval } = situation.manifest.policy;
  if (slotsResting === 0 || hasBegunEvicting(record)) return undefined;
  const used = triaged.out.length + inSlot.length + chosen.length + reserved + slotsResting;
  if (strategy === 'continuous' && (used < triaged.budget || isOut(record))) return undefined;
  return { until: 'rested', reason: `waveInterval is ${formatDuration(waveInterval)}` };
};

const canaryNodes = ifFresh(({ chosen, reserved }, { situation, triaged, inTurn, canariesConfirmed }) => {
  if (canariesConfirmed) return undefined;
  const owed = canariesOwed(situation, triaged.turnsPassed);
  const taken = inTurn.length + (situation.manifest.policy.strategy === 'waves' ? 0 : chosen.length + reserved);
  if (taken === 0 && owed === 0)
    return { until: 'healthy', reason: "the canary nodes' work has yet to be seen healthy" };
  const open = situation.manifest.policy.strategy === 'waves' ? taken === 0 : taken < owed;
  return open ? undefined : { until: 'slot', reason: 'the canary nodes finish first' };
});

const topology = ifFresh(({ node, chosen }, { situation, inTurn }) => {
  const { topology: key, strategy } = situation.manifest.policy;
  if (!key || strategy === 'waves') return undefined;
  const valueOf = ({ id }: NodeRef): string => situation.topology.get(id) ?? '';
  const other = [inTurn.at(0), inTurn.at(-1), chosen[0]].find((each) => each && valueOf(each) !== valueOf(node));
  return other && { until: 'slot', reason: `the nodes with ${key} "${valueOf(other)}" finish first` };
});

const health = ifFresh((_, { situation, healthConfirmed }) =>
  inLockStep(situation.manifest.policy) && !healthConfirmed
    ? { until: 'healthy', reason: 'the moved services have yet to be seen healthy' }
    : undefined,
);

const approval = ifFresh((_, { situation, triaged, inTurn }) => {
  const { policy } = situation.manifest;
  if (policy.approval === 'wave' && inTurn.length > 0)
    return { until: 'slot', reason: `the wave of ${names(inTurn, 3)} is not over` };
  const owed = approvalOwed(situation, triaged);
  return owed && { until: 'resumed', ...awaitingApproval(situation.manifest, owed) };
});

/** A node that failed and is tried again starts anew, so it waits too. */
const checks: Rule = ({ record }, { failingCheck }) =>
  failingCheck === undefined || hasBegunEvicting(record) ? undefined : { until: 'checked', reason: failingCheck };

/** All are asked first, so that those that need nothing can take the work of the others. */
const ahead = ifFresh(({ record }, { unprepared }) =>
  unprepared.length > 0 && !isInFlight(record)
    ? { until: 'prepared', reason: `unless or prepare has yet to run on ${names(unprepared, 3)}` }
    : undefined,
);

const room: Rule = ({ record, chosen }, { roomLimit }) =>
  roomLimit && chosen.length >= roomLimit.most && !isComingBack(record) && record?.state !== 'running'
    ? { until: 'slot', reason: roomLimit.reason }
    : undefined;

const grace: Rule = ({ record }, { situation: { snapshot, manifest }, date }) => {
  const left = graceLeft(snapshot, manifest.policy, record, date);
  return left && { until: 'grace', reason: describeGrace(manifest.policy, left.work) };
};

/** A wave is formed with these two in mind, so they are for a continuous run. */
const servers = ifFresh(({ node, record, chosen }, { situation, triaged, inSlot }) => {
  const quorums = guardedQuorums(situation);
  if (situation.manifest.policy.strategy === 'waves' || !hostsServer(quorums, node.id)) return undefined;
  const other = [...inSlot, ...chosen].find(({ id }) => hostsServer(quorums, id));
  if (other) return { until: 'alone', reason: `the server on ${other.name} is having its turn` };
  const next = record?.state === 'begun' ? node : inLine(situation, triaged).find(({ id }) => hostsServer(quorums, id));
  return next && next.id !== node.id ? { until: 'alone', reason: `the server on ${next.name} goes first` } : undefined;
});

const halfDeployed = ifFresh(({ node, chosen }, { situation, inSlot, outdated }) => {
  if (situation.manifest.policy.strategy === 'waves' || outdated.size === 0) return undefined;
  const others = [...inSlot, ...chosen];
  const job = others.length > 0 && [node, ...others].map(({ id }) => outdated.get(id)).find(Boolean);
  return job ? { until: 'alone', reason: `the system job ${job.key} is half deployed` } : undefined;
});

/** A job that may run short must lose one node at a time. */
const oneShort = ifFresh(({ services, claimed }, { situation }) => {
  const { policy } = situation.manifest;
  if (policy.strategy === 'waves' || !policy.drains) return undefined;
  const shared = services.find((each) => isListed(policy.allowUnplaced, each.job) && claimed(each) > 0);
  return (
    shared && { until: 'recovered', reason: `${groupKey(shared.job.key, shared.group.name)} is leaving another node` }
  );
});

const services = ifFresh((candidate, moment) => {
  const { policy } = moment.situation.manifest;
  if (inLockStep(policy) || policy.force || policy.grace === Infinity || !policy.drains) return undefined;
  for (const service of candidate.services) {
    const objection = groupObjection(moment.situation, moment, candidate.node, service, candidate.claimed(service));
    if (objection) return objection;
  }
  return undefined;
});

export const batchWork = ifFresh(({ node, record }, { situation: { snapshot, manifest } }) => {
  if (manifest.policy.strategy === 'waves' || manifest.policy.force || record?.state === 'begun') return undefined;
  const work = workOn(snapshot, manifest.policy, node).filter(isBatch);
  const reason = `it runs ${count(work.length, 'allocation')} of batch work, such as ${work[0]?.job}`;
  return work.length > 0 ? { until: 'finished', reason } : undefined;
});

/** The first objection counts. These keep a promise or carry out the policy, and are never set aside. */
export const FIRM_RULES: readonly Rule[] = [
  wave,
  failures,
  paused,
  maxDuration,
  token,
  budget,
  interval,
  canaryNodes,
  topology,
  health,
  approval,
  checks,
  ahead,
  room,
  grace,
  servers,
  halfDeployed,
  oneShort,
];

/** These only keep a slot from a node that would wait in it. Its own steps still wait for the same things. */
export const ADVISORY_RULES: readonly Rule[] = [services, batchWork];
