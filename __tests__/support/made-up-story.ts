import { fitServices } from '../../lib/journal/story';
import type { RunEvent } from '../../lib/model/events';
import { HealthSeries } from '../../lib/model/health-series';
import type { PastTurn, TurnSoFar } from '../../lib/model/history';
import { type StepMark, timesOf } from '../../lib/model/steps';
import type { Story } from '../../lib/model/story';

/** What the records would tell of a run with these made-up events. */
export function storyOf(events: readonly RunEvent[]): Story {
  const open = new Map<string, TurnSoFar & { marks: StepMark[] }>();
  const series = new Map<string, HealthSeries>();
  const turns: PastTurn[] = [];
  for (const event of events) {
    const { time } = event;
    if (event.type === 'step' || event.type === 'rest') {
      for (const node of event.type === 'step' ? event.nodes : [event.node]) {
        const turn = open.get(node.id) ?? { ...node, marks: [] };
        turn.marks.push([time, event.type === 'step' ? event.step : undefined]);
        open.set(node.id, turn);
      }
    } else if (event.type === 'node' && (event.node.result === 'done' || event.node.result === 'failed')) {
      const { id, result, endedAt = time } = event.node;
      turns.push({ ...event.node, result, endedAt, steps: timesOf(open.get(id)?.marks ?? [], endedAt) });
      open.delete(id);
    } else if (event.type === 'copies') {
      if (!series.has(event.job)) series.set(event.job, new HealthSeries({ job: event.job, group: event.group }));
      series.get(event.job)?.add(event);
    }
  }
  const latest = new Map(turns.map((turn) => [turn.id, turn.result]));
  return {
    turns,
    inFlight: [...open.values()].map(({ marks, ...node }) => ({ ...node, steps: timesOf(marks) })),
    failed: [...latest].flatMap(([id, result]) => (result === 'failed' ? id : [])),
    ...fitServices([...series.values()], events.at(-1)?.time ?? 0),
  };
}
