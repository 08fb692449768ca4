import { satisfies } from '../manifest/identity';
import type { Policy } from '../manifest/policy';
import { isDeadTwin, isReady, type Node, type NodeRef } from '../model/cluster';
import { naturalOrder } from '../model/collections';
import {
  closedByOthers,
  type FailedRecord,
  hasFailed,
  holds,
  isHarmed,
  isHeldForItsTurn,
  isInFlight,
  isOut,
  type NodeRecord,
  sameDigests,
  type WorkDigests,
} from '../model/node-record';
import type { SkippedNode } from '../model/plan';
import { type OtherHold, reachedItsEnd } from '../model/progress';
import type { Situation } from './situation';
import { concernOf, isPutBack } from './undo';
import { workOn } from './work-left';

/** Each node is in at most one list, except that `out` overlaps the others. */
export interface Triage {
  /** Begun by an earlier wave or attempt, so they go first. */
  readonly resumed: NodeRef[];
  readonly queue: NodeRef[];
  readonly done: NodeRef[];
  /** They wait for a person. */
  readonly failed: FailedRecord[];
  readonly skipped: SkippedNode[];
  /** They have come to match since the reviewed plan, so they are no part of this run. */
  readonly joined: NodeRef[];
  /** Nodes that use up the budget and that no wave of this run will return, with the run that holds each. */
  readonly out: { readonly run: string; readonly record: NodeRecord }[];
  /** How many nodes have passed this work in a turn of their own, matching or not. The first of them are the canaries. */
  readonly turnsPassed: number;
  /** Those, and the nodes that failed in their turn. */
  readonly turnsEnded: number;
  readonly groupSize: number;
  readonly budget: number;
}

const BACK = 'it was replaced, but is running again; remove it, or give a new revision';
const NOT_REVIEWED = 'the reviewed plan does not take it';

export function triage(situation: Situation): Triage {
  const { manifest, matched, progress, review, snapshot, finishedNodes } = situation;
  const groupSize = groupSizeOf(situation);
  const budget = resolveBudget(manifest.policy, groupSize);
  const result: Omit<Triage, 'turnsPassed' | 'turnsEnded'> = {
    resumed: [],
    queue: [],
    done: [],
    failed: [],
    skipped: [],
    joined: [],
    out: [],
    groupSize,
    budget,
  };
  const matching = new Set(matched.map((node) => node.id));
  const reviewed = review?.nodes && new Set(review.nodes.map((node) => node.id));
  const anyIsReady = matched.some(({ id }) => isReady(snapshot.nodes.get(id)));
  const isOfRun = ({ id }: NodeRef): boolean => matching.has(id) || progress.nodes.has(id);
  const isMaintained = (node: NodeRef): boolean => manifest.kind === 'maintenance' && isOfRun(node);
  const isOldId = ({ id, name }: NodeRef): boolean => {
    const [node, namesakes] = [snapshot.nodes.get(id), snapshot.nodesNamed(name)];
    // A disconnected node may be another machine, which will come back with its work.
    if (node?.status === 'disconnected') return isDeadTwin(node, namesakes.filter(isMaintained));
    // A namesake that the run leaves alone cannot stand for all that was asked for.
    return isDeadTwin(node, manifest.nodes.ids || !anyIsReady ? namesakes.filter(isOfRun) : namesakes);
  };
  const leftOutByReview = new Set(review?.skipped);
  const hasJoined = (node: NodeRef): boolean =>
    !leftOutByReview.has(node.id) && progress.nodes.get(node.id)?.state !== 'drained';
  const concerns = concernOf(situation);

  for (const { id, name } of candidates(situation, matching)) {
    const ref = { id, name };
    const node = snapshot.nodes.get(id);
    const record = progress.nodes.get(id);
    const begun = isInFlight(record) || (record?.hold?.kind === 'wave' && record.state !== 'drained');
    if (!concerns(record)) {
      if (isPutBack(record) && !finishedNodes) continue;
    } else if (record && hasFailed(record) && !mayRetry(situation, record)) result.failed.push(record);
    else if (survivedReplacement(situation, record, node)) result.skipped.push({ ...ref, reason: BACK });
    else if (isDone(situation, record, node)) result.done.push(ref);
    else if (begun && (node || isInFlight(record)) && !finishedNodes?.has(id)) {
      result.resumed.push(ref);
      continue;
    } else if (reviewed && !reviewed.has(id)) {
      const reason = obstacle(situation, node, record) ?? (hasJoined(ref) ? undefined : NOT_REVIEWED);
      if (reason && !isOldId(ref)) result.skipped.push({ ...ref, reason });
      else if (!reason) result.joined.push(ref);
    } else {
      const reason = matching.has(id) || begun || !node ? obstacle(situation, node, record) : 'it no longer matches';
      if (reason && !isOldId(ref)) result.skipped.push({ ...ref, reason });
      // A node that an earlier revision or another run has left out is the cheapest to do next, and counts already.
      else if (!reason && !finishedNodes?.has(id))
        (isOut(record) || leftOutByOthers(situation, id) ? result.resumed : result.queue).push(ref);
      if (!reason && !finishedNodes?.has(id)) continue;
    }
    if (situation.outOfTurn || !node) continue;
    // Without a drain nothing holds a failed node, but its job may still be at work.
    const mayBeAtWork = !manifest.policy.drains && record?.parked !== undefined && hasFailed(record);
    const own = { run: manifest.name, record };
    const holder = mayBeAtWork || isOut(record) ? own : leftOutByOthers(situation, id);
    if (holder?.record) result.out.push({ run: holder.run, record: holder.record });
  }
  const turnsPassed = manifest.kind === 'drain' ? result.done.length : countTurnsPassed(situation);
  return {
    ...result,
    turnsPassed,
    turnsEnded: turnsPassed + result.failed.filter((each) => isHeldForItsTurn(each) || each.attempt).length,
  };
}

/** A drain out of turn keeps to no budget, but its node is out all the same, for as long as the machine is there. */
const leftOutByOthers = ({ holdsOn, snapshot }: Situation, id: string): OtherHold | undefined =>
  holdsOn(id).find(
    ({ inTurn, record }) => !inTurn && (isOut(record) || (record.state === 'out' && isReady(snapshot.nodes.get(id)))),
  );

export function countTurnsPassed({ manifest, progress, digests }: Situation): number {
  let passed = 0;
  for (const record of progress.nodes.values()) {
    if (passedInTurn(record, manifest, digests)) passed++;
    // A node whose successor has failed has proved nothing.
    else if (record.replaces && record.state !== 'done' && progress.nodes.get(record.replaces)?.state === 'done')
      passed--;
  }
  return Math.max(0, passed);
}

const passedInTurn = (record: NodeRecord, manifest: Situation['manifest'], digests: WorkDigests): boolean =>
  record.state === 'done' && !record.ahead?.needless && !record.replaces && satisfies(record.passed, manifest, digests);

/** Such a node is what a replacement brings, or was started after the others were found wanting. */
function joinedSinceRevisionBegan(
  { manifest, progress: { beginning }, digests }: Situation,
  node: Node | undefined,
): boolean {
  if (manifest.kind === 'drain' || !manifest.job.replacedBy || beginning?.revision !== digests.revision) return false;
  return node !== undefined && node.createIndex > beginning.index;
}

/** A machine that had only gone off when it was taken for destroyed. Its script has run, and is not run twice. */
function survivedReplacement(situation: Situation, record: NodeRecord | undefined, node: Node | undefined): boolean {
  const { manifest, digests, finishedNodes } = situation;
  if (manifest.kind === 'drain' || !manifest.job.replacedBy || !isReady(node)) return false;
  return record !== undefined && !finishedNodes?.has(record.id) && passedInTurn(record, manifest, digests);
}

export function mayRetry(
  { manifest, digests, adhoc, finishedNodes, snapshot }: Situation,
  last: FailedRecord | { readonly work?: WorkDigests },
): boolean {
  if (finishedNodes) return false;
  // It would only be skipped, and what brought it down would go on to the next node.
  if ('state' in last && isHarmed(last) && !isReady(snapshot.nodes.get(last.id))) return false;
  return adhoc || !sameDigests(last.work, digests) || (manifest.kind === 'maintenance' && manifest.retryFailed);
}

function candidates({ matched, progress, review, adhoc }: Situation, matching: ReadonlySet<string>): NodeRef[] {
  const others = new Map<string, NodeRef>();
  for (const node of review?.nodes ?? []) others.set(node.id, node);
  for (const record of adhoc ? [] : progress.nodes.values()) {
    if (isInFlight(record) || hasFailed(record) || isOut(record)) others.set(record.id, record);
  }
  const unmatched = [...others.values()].filter((node) => !matching.has(node.id));
  return [...matched, ...unmatched.sort((a, b) => naturalOrder(a.name, b.name))];
}

function groupSizeOf({ progress: { run }, digests, matched, adhoc }: Situation): number {
  const unfinished =
    run &&
    !adhoc &&
    sameDigests(run.work, digests) &&
    !reachedItsEnd(run) &&
    !['aborted', 'released'].includes(run.status);
  return unfinished ? run.groupSize : matched.length;
}

function isDone(situation: Situation, record: NodeRecord | undefined, node: Node | undefined): boolean {
  const { manifest, digests, adhoc, finishedNodes } = situation;
  if (joinedSinceRevisionBegan(situation, node) && !isInFlight(record) && !hasFailed(record)) return true;
  if (!record) return false;
  if (manifest.kind === 'maintenance') return record.state === 'done' && satisfies(record.passed, manifest, digests);
  if (record.state !== 'drained' || !holds(record)) return false;
  // A drain command looks again, since it may have other flags than the last one.
  if (finishedNodes?.has(record.id)) return true;
  return !adhoc && !node?.eligible && workOn(situation.snapshot, manifest.policy, record).length === 0;
}

/** Why a node cannot be taken now. */
function obstacle(situation: Situation, node: Node | undefined, record: NodeRecord | undefined): string | undefined {
  if (!node) return 'it has vanished';
  const others = situation.holdsOn(node.id);
  // Another run may be rebooting it.
  if (others.some((each) => each.inTurn && each.temporary)) return undefined;
  if (node.status !== 'ready') return `it is ${node.status}`;
  if (situation.manifest.kind === 'drain') return undefined;
  const other = others.find((each) => !each.temporary);
  if (other) return `the run ${other.run} holds it`;
  if (node.eligible) return undefined;
  const ours = record?.hold ?? others[0]?.record.hold;
  if (!ours || closedByOthers(ours, node)) {
    return node.draining ? 'somebody else is draining it' : 'somebody else has cordoned it';
  }
  // Parking would have to open it.
  return situation.inConsulMaintenance.has(node.id) && !record?.parked
    ? 'it is closed for Consul maintenance'
    : undefined;
}

function resolveBudget({ maxUnavailable }: Policy, groupSize: number): number {
  if (typeof maxUnavailable === 'number') return maxUnavailable;
  const share = maxUnavailable === 'all' ? 100 : parseFloat(maxUnavailable);
  return Math.max(1, Math.floor((groupSize * share) / 100));
}
