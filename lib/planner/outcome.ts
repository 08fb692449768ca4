// The only code that says "done". Pure.
import type { NodeRef } from '../model/cluster';
import type { NodeResult, Outcome } from '../model/events';
import { type Finding, isRefusal, refusal } from '../model/finding';
import { isUndo, holds } from '../model/node-record';
import type { SkippedNode } from '../model/plan';
import { count, names, some } from '../model/words';
import type { Situation } from './situation';
import { triage, type Triage } from './triage';

/** How a command's work stopped. `finished` only says that it found nothing more to do. */
export type Ending = 'finished' | Exclude<Outcome, 'done'>;

export function outcomeOf(ending: Ending, findings: readonly Finding[]): Outcome {
  if (ending === 'refused') return ending;
  if (findings.some(isRefusal)) return 'halted';
  return ending === 'finished' ? 'done' : ending;
}

/** What only the process that did the work knows. */
interface Work {
  /** How its turns ended. One that was skipped, or whose failure a person has cleared since, has left no record. */
  readonly turns?: readonly NodeResult[];
  /** It was only to cordon. */
  readonly detach?: boolean;
}

/** Why a run is not done, as the records and the cluster stand. Every selected node needs evidence, or leave to lack it. */
export function whyNotDone(situation: Situation, { turns = [], detach }: Work = {}): Finding[] {
  const { manifest, matched, progress, snapshot, finishedNodes } = situation;
  const { name: subject, kind } = manifest;
  const triaged = triage(situation);
  const endedAs = (...results: NodeResult['result'][]): NodeResult[] =>
    turns.filter(({ result }) => results.includes(result));
  // A machine that was replaced is gone, whichever job destroyed it.
  const done = [...triaged.done, ...endedAs('done').filter(({ id }) => !snapshot.nodes.has(id))];
  const accountedFor = new Set([...done, ...triaged.joined].map(({ id }) => id));
  const take = <T extends NodeRef>(nodes: readonly T[]): T[] =>
    nodes.filter(({ id }) => !accountedFor.has(id) && accountedFor.add(id));

  const failed = take([...triaged.failed, ...endedAs('failed', 'unknown')]);
  const passedOver = endedAs('skipped').map(({ id, name, message = '' }) => ({ id, name, reason: message }));
  const skipped = take([...passedOver, ...triaged.skipped]);
  const waiting = take([...triaged.resumed, ...triaged.queue]);
  // Somebody has released these since their turn.
  const undone = take(matched.filter(({ id }) => finishedNodes?.has(id) && snapshot.nodes.get(id)?.status === 'ready'));
  const left = [...waiting.filter(({ id }) => !(detach && holds(progress.nodes.get(id)))), ...undone];
  const missed = missedNodes(situation, { ...triaged, done, skipped }, waiting.length + undone.length + failed.length);

  const findings: Finding[] = [];
  const remedy = 'run the same command again';
  if (failed.length > 0)
    findings.push(refusal({ code: 'node-failed', subject, message: `${names(failed)} failed`, remedy }));
  if (left.length > 0) {
    const lack = isUndo(situation.digests) ? 'not undone' : 'still without the revision';
    const message = `${kind === 'drain' ? 'not drained' : lack}: ${names(left)}`;
    findings.push(refusal({ code: 'unfinished', subject, message, remedy }));
  }
  if (missed.length > 0) {
    const message = `it has skipped ${count(missed.length, 'node')}: ${some(missed.map(({ name, reason }) => `${name} (${reason})`))}`;
    findings.push(refusal({ code: 'skipped', subject, message, remedy: skippedRemedy(situation) }));
  }
  return findings;
}

/** The skipped nodes that `onSkipped` does not allow. `others` counts the nodes that are neither skipped nor done. */
export function missedNodes(
  { manifest, matched, snapshot, review, finishedNodes }: Situation,
  { skipped, done, turnsPassed }: Pick<Triage, 'skipped' | 'done' | 'turnsPassed'>,
  others: number,
): SkippedNode[] {
  if (manifest.onSkipped) return manifest.onSkipped === 'fail' ? skipped : [];
  // A destroy goes by the settings of the last deploy, so nothing could let a dead machine be replaced.
  const isForDestroy = manifest.kind === 'drain' && manifest.drainOn === 'destroy';
  const allSkipped = done.length + turnsPassed + others === 0;
  // The rest are only held from an earlier revision.
  const selected = new Set([...matched, ...(review?.nodes ?? [])].map(({ id }) => id));
  return skipped.filter((node) => {
    if (!selected.has(node.id) && !finishedNodes?.has(node.id)) return false;
    const isDown = (snapshot.nodes.get(node.id)?.status ?? 'down') === 'down';
    return !isDown || (!isForDestroy && (allSkipped || isNamed(manifest, node)));
  });
}

/** Whether it was asked for itself, and not by a pattern or by what it is. */
const isNamed = ({ nodes }: Situation['manifest'], { name }: NodeRef): boolean =>
  nodes.ids !== undefined || nodes.names?.includes(name) === true;

export function skippedRemedy({ adhoc, review }: Pick<Situation, 'adhoc' | 'review'>): string {
  const again = review?.nodes ? 'plan and run it again' : 'run it again';
  return `bring them back or leave them out, then ${again}; \`${adhoc ? '--on-skipped warn' : "onSkipped: 'warn'"}\` accepts this`;
}
