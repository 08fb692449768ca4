// Whether a run needs a pass now, and if not, what it waits for.
import { uniqBy } from 'es-toolkit';
import type { Outlook } from '../executor/operations/outlook';
import { isRelease, scheduleOf } from '../manifest/kinds';
import type { ControllerNote, ControllerState } from '../model/controller';
import type { Finding } from '../model/finding';
import { hasBegunEvicting, hasFailed, sameDigests, type WorkDigests } from '../model/node-record';
import { awaitedApproval, reachedItsEnd, takeUpDigest, type RunRecord } from '../model/progress';
import { command } from '../model/shell';
import { describeWho } from '../model/who';
import { formatTime, names } from '../model/words';
import { blockers } from '../planner/blockers';
import { whyNotDone } from '../planner/outcome';
import { awaitingApproval, whyPaused } from '../planner/pauses';
import type { Situation } from '../planner/situation';
import type { Triage } from '../planner/triage';
import { nextOpening, whyNotNow } from '../planner/window';

/** `running` asks for a pass. */
export interface Intent extends ControllerState {
  /** When time alone may change it. */
  readonly until?: number;
  /** It has had every node that it can take, and is not done for those that it cannot. */
  readonly onlySkipped?: boolean;
}

export interface RunFacts extends Outlook {
  readonly triaged: Triage;
  readonly note: ControllerNote;
  readonly date: number;
}

const PASS: Intent = { state: 'running' };
const CATCHES_UP = 'bring them back, and the controller takes them; or leave them out of the group';

export function intentOf(facts: RunFacts): Intent {
  return heldBack(facts) ?? beforeFirstFiring(facts) ?? failed(facts) ?? atRest(facts) ?? whenAllowed(facts);
}

export const stateOf = (state: Intent['state'], { message, remedy }: Finding): Intent => ({
  state,
  why: message,
  remedy,
});

/** Some node has lost work or runs a script, so the run cannot just stop. */
export const isMidTurn = ({ progress }: Situation): boolean => [...progress.nodes.values()].some(hasBegunEvicting);

export function pauseOf(situation: Situation, date: number): Intent | undefined {
  const pausing = situation.progress.pause && whyPaused(situation, date);
  return pausing && { state: 'paused', why: pausing.reason, remedy: pausing.remedy };
}

/** By what a person has done since the run was given to the controller. */
function heldBack({ situation: { progress, digests, manifest }, actor, note }: RunFacts): Intent | undefined {
  const { run, abort } = progress;
  if (abort) {
    const remedy = `run \`${command('retry', manifest.name)}\` to let it go on`;
    return { state: 'halted', why: 'it was aborted, and waits for a person', remedy };
  }
  if (!run || sameDigests(run.work, digests) || actor?.by.controller || takeUpDigest(run, actor) === note.found)
    return undefined;
  return {
    state: 'halted',
    why: `${actor ? describeWho(actor.by) : 'somebody'} has run another revision since, which the controller's would undo`,
    remedy: 'give the controller the revision that you want, by a deploy or by changing its source',
  };
}

function beforeFirstFiring({ situation, note, triaged, date }: RunFacts): Intent | undefined {
  const { manifest, progress } = situation;
  if (!scheduleOf(manifest) || note.firing !== undefined) return undefined;
  const out = [...[...progress.nodes.values()].filter(hasFailed), ...triaged.resumed];
  if (out.length === 0) return pauseOf(situation, date) ?? { state: 'scheduled' };
  return {
    state: 'halted',
    why: `an earlier revision has failed on, or left out, ${names(uniqBy(out, ({ id }) => id))}`,
    remedy: `see \`${command('status', manifest.name)}\`, and return them with \`${command('release', manifest.name)}\``,
  };
}

/** The halt of a process that died before it could finish its nodes in flight. */
export const haltingIn = ({ progress: { run }, digests }: Situation): string | undefined =>
  run && sameDigests(run.work, digests) ? run.halting : undefined;

/** Whether the first pass has had every node of the review. One that no longer matches must not bind it for ever. */
export function isReviewSpent(
  { situation: { progress, digests }, triaged }: RunFacts,
  { state, onlySkipped }: Intent,
): boolean {
  const { run } = progress;
  const wasRetried = state === 'running' && run?.status === 'halted' && sameDigests(run.work, digests);
  return (
    state === 'done' || onlySkipped === true || (wasRetried && triaged.resumed.length + triaged.queue.length === 0)
  );
}

export const waitsForPerson = (run: RunRecord | undefined, digests: WorkDigests): boolean =>
  run?.status === 'halted' && !run.mayGoOn && sameDigests(run.work, digests);

function failed({ situation, triaged }: RunFacts): Intent | undefined {
  const { progress, digests, manifest } = situation;
  const [blocker] = blockers(situation, triaged);
  if (blocker) return stateOf(blocker.code === 'budget-spent' ? 'paused' : 'halted', blocker);
  const { run } = progress;
  if (!waitsForPerson(run, digests)) return undefined;
  return { state: 'halted', why: run?.message, remedy: `mend that, then run \`${command('retry', manifest.name)}\`` };
}

/** With nothing to do, one pass still has to judge the run and record its end. */
function atRest({ idle, situation, triaged }: RunFacts): Intent | undefined {
  if (!idle) return undefined;
  const { manifest, progress, digests } = situation;
  const { run } = progress;
  if (isRelease(manifest)) return { state: 'done' };
  if (!reachedItsEnd(run) || !sameDigests(run?.work, digests)) return PASS;
  const [left] = whyNotDone(situation);
  if (left) return { state: 'waiting', why: left.message, remedy: CATCHES_UP, onlySkipped: true };
  if (run?.status !== 'done') return PASS;
  const [first] = triaged.skipped;
  return { state: 'done', why: first && `it has skipped ${names(triaged.skipped)} (${first.name}: ${first.reason})` };
}

function whenAllowed({ situation, triaged, note: { notBefore = 0 }, date }: RunFacts): Intent {
  const { manifest, progress } = situation;
  const { run } = progress;
  // What a dead process has left is seen to at once. The pass then minds pauses and windows itself.
  const isLeftOver =
    run?.status === 'running' || run?.status === 'grace' || isMidTurn(situation) || haltingIn(situation);
  if (isRelease(manifest) || isLeftOver) return PASS;
  const paused = pauseOf(situation, date);
  if (paused) return paused;

  const isOwn = run !== undefined && sameDigests(run.work, situation.digests);
  const awaited = isOwn && triaged.queue.length > 0 && awaitedApproval([...(progress.approvals?.values() ?? [])], run);
  if (awaited) {
    const { reason, remedy } = awaitingApproval(manifest, awaited);
    return { state: 'paused', why: reason, remedy };
  }
  if (triaged.resumed.length === 0 && triaged.queue.length > 0 && triaged.out.length >= triaged.budget) {
    const why = `maxUnavailable is ${triaged.budget}, and it keeps ${names(triaged.out.map(({ record }) => record))} out`;
    return { state: 'paused', why, remedy: `return them with \`${command('release', manifest.name)}\`` };
  }
  const closed = whyNotNow(manifest.policy, date);
  const until = closed ? nextOpening(manifest.policy, date) : notBefore;
  const reason = closed ?? (notBefore > date ? 'maxDuration is spent' : undefined);
  if (!reason) return PASS;
  return { state: 'waiting', why: until ? `${reason}; it goes on at ${formatTime(until)}` : reason, until };
}
