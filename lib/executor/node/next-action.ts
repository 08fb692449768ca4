// What to do next for one node. Pure: its record and what is seen of it go in, and a handler carries out the answer.
import { attemptOf, type NodeRecord, type RecordIn, type Stage } from '../../model/node-record';

export interface Observation {
  /** It has a job to run, and comes back. A drain's nodes stay out. */
  readonly returns: boolean;
  /** Why it is not ready, if it is not. */
  readonly lost?: string;
  /** Why it is somebody else's, if it is. */
  readonly taken?: string;
  /** Its grace or its hook is not over, so the rollout decides when it goes on. */
  readonly waits: boolean;
  readonly empty: boolean;
  /** Asked only of an empty node. */
  readonly needsParking: () => boolean;
  /** It has yet to run `unless` or `prepare`, for which it had no room before. */
  readonly aheadLeft: boolean;
  readonly stagesLeft: readonly Stage[];
}

export type Action =
  | { readonly do: 'skip' | 'fail'; readonly reason: string }
  | { readonly do: 'startStage' | 'followStage'; readonly stage: Stage }
  | {
      readonly do: 'postpone' | 'empty' | 'runAhead' | 'park' | 'drain' | 'pass' | 'reopen' | 'replace' | 'prove';
    };

/** Gives nothing once the node's turn is over. */
export function nextAction(record: NodeRecord, seen: Observation): Action | undefined {
  const [stage] = seen.stagesLeft;
  switch (record.state) {
    case 'begun':
    case 'out':
      return untilEmpty(record, seen) ?? onceEmpty(seen);
    case 'running':
      if (!stage) return { do: 'pass' };
      return { do: record.attempt.stage === stage ? 'followStage' : 'startStage', stage };
    case 'returning':
      return { do: record.attempt.joinedAfter === undefined ? 'reopen' : 'replace' };
    case 'proving':
      return { do: 'prove' };
    default:
      return undefined;
  }
}

function untilEmpty(record: RecordIn<'begun' | 'out'>, seen: Observation): Action | undefined {
  // A node that a task has touched cannot go back as it was.
  const untouched = attemptOf(record) === undefined;
  if (seen.lost && record.attempt?.joinedAfter !== undefined) return { do: 'pass' };
  if (seen.lost) return { do: record.state === 'begun' && untouched ? 'skip' : 'fail', reason: seen.lost };
  if (seen.taken && untouched && seen.returns) return { do: 'skip', reason: seen.taken };
  if (record.state === 'begun' || seen.waits) return { do: 'postpone' };
  return seen.empty ? undefined : { do: 'empty' };
}

function onceEmpty({ returns, aheadLeft, needsParking, stagesLeft: [stage] }: Observation): Action {
  if (aheadLeft) return { do: 'runAhead' };
  if (needsParking()) return { do: 'park' };
  if (!returns) return { do: 'drain' };
  return stage ? { do: 'startStage', stage } : { do: 'pass' };
}
