// What a report says of the turns and gaps of its whole revision, beyond what its own process did.
import { sum } from 'd3-array';
import { groupKey } from '../model/cluster';
import type { NodeResult, RunReport } from '../model/events';
import type { PastTurn } from '../model/history';
import { downMsOf, gapCountOf, type ServiceStory } from '../model/story';
import { count, formatDuration } from '../model/words';

const keyOf = ({ id, endedAt }: NodeResult): string => `${id} ${endedAt}`;

export function resultOfTurn(turn: PastTurn): NodeResult {
  const { id, name, result, message, startedAt, endedAt, moves, exitCode, rebooted, byHand, undo, outputs } = turn;
  return { id, name, result, message, startedAt, endedAt, moves, exitCode, rebooted, byHand, undo, outputs };
}

/** The report's own nodes, with what the records know of their turns. */
export function ownResultsOf({ nodes, story }: RunReport): NodeResult[] {
  const turns = new Map(story?.turns.map((turn) => [keyOf(turn), turn]));
  const inFlight = new Map(story?.inFlight.map((turn) => [turn.id, turn]));
  return nodes.map((node) => {
    const { startedAt, moves, outputs } = turns.get(keyOf(node)) ?? inFlight.get(node.id) ?? node;
    return { ...node, startedAt: startedAt ?? node.startedAt, moves: moves ?? node.moves, outputs };
  });
}

/** The other turns of the revision, the oldest first, and then the nodes that needed none. */
export function otherResultsOf({ nodes, earlier = [], story }: RunReport): NodeResult[] {
  const own = new Set(nodes.map(keyOf));
  const turns = story?.turns.filter((turn) => !own.has(keyOf(turn))) ?? [];
  const told = new Set(turns.map(({ id }) => id));
  return [...turns.map(resultOfTurn), ...earlier.filter(({ id }) => !told.has(id))];
}

export interface Totals {
  readonly moves: number;
  readonly reboots: number;
  readonly failures: number;
}

export const totalsOf = (turns: readonly (Partial<NodeResult> & { id: string })[]): Totals => ({
  moves: sum(turns, ({ moves }) => moves ?? 0),
  // A turn that only finishes an earlier one still says that the node was rebooted.
  reboots: new Set(turns.filter(({ rebooted }) => rebooted).map(({ id }) => id)).size,
  failures: turns.filter(({ result }) => result === 'failed' || result === 'unknown').length,
});

export function describeGaps(service: ServiceStory, now: number): string {
  const times = gapCountOf(service);
  const bound = service.gaps.some(({ atMost }) => atMost) ? 'up to ' : '';
  const time = `for ${bound}${formatDuration(downMsOf(service, now))}`;
  const [first] = service.points;
  // As when a changed job starts the story afresh, while a failed node is still out.
  const before = first?.healthy === 0 && first.count > 0 ? ', and for an unknown time before that' : '';
  return `${times === 1 ? time : `${count(times, 'time')}, ${time} in all`}${before}`;
}

/** One sentence for each service that was down. */
export function gapsOf({ story, endedAt }: RunReport): string[] {
  return (story?.services ?? [])
    .filter((service) => service.gaps.length > 0)
    .map((service) => {
      const state = service.unjudged ? 'running' : 'healthy';
      const still = service.gaps.at(-1)?.endedAt === undefined ? ', and was last seen so' : '';
      return `${groupKey(service.job, service.group)} had no ${state} copy ${describeGaps(service, story?.seenAt ?? endedAt)}${still}`;
    });
}
