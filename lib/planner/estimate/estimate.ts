// How long a run will take, and whether that fits its windows and its schedule.
import { greatest, least, max } from 'd3-array';
import { scheduleOf } from '../../manifest/kinds';
import { firingAfter } from '../../manifest/schedule';
import { type Estimate, UNKNOWNS } from '../../model/estimate';
import { type Finding, warning } from '../../model/finding';
import type { Plan } from '../../model/plan';
import { formatTime, names, roughly } from '../../model/words';
import { canariesOwed } from '../order';
import { approvalOwed } from '../pauses';
import type { Situation } from '../situation';
import type { Triage } from '../triage';
import { describeWindows, lengthOf, windowsOf } from '../window';
import { Calendar } from './calendar';
import { type Replayed, TimedReplay } from './timed-replay';
import { TurnModel } from './turn-times';

export interface Estimated {
  readonly estimate: Estimate;
  readonly findings: readonly Finding[];
}

/** For a run that is taken up at `date`. Nothing if no node is left, or if one could never start. */
export function estimateOf(situation: Situation, triaged: Triage, plan: Plan, date: number): Estimated | undefined {
  const { policy } = situation.manifest;
  const nodes = [...triaged.resumed, ...triaged.queue];
  if (nodes.length === 0) return undefined;
  const calendar = new Calendar(situation, nodes);
  const model = new TurnModel(situation, date);
  const course = { situation, triaged, plan, calendar, aheadMs: model.aheadMs(triaged.queue) };
  const replayed = new TimedReplay({ ...course, timesOf: (node) => model.timesOf(node) }, date).run();
  const { startsAt, endsAt, pausedMs, windows } = replayed;
  if (endsAt === Infinity) return undefined;

  const duration = Math.round(endsAt - startsAt - pausedMs);
  const asksLater =
    policy.approval === 'wave'
      ? plan.waves.length > 1
      : policy.approval === 'canary' && canariesOwed(situation, triaged.turnsPassed) > 0;
  if (asksLater || approvalOwed(situation, triaged)) model.leftOut.add('approval');
  if (situation.progress.pause || duration / windows > (policy.maxDuration ?? Infinity)) model.leftOut.add('pauses');
  if (policy.rebalance === true) model.leftOut.add('rebalance');
  const estimate: Estimate = {
    duration,
    startsAt: Math.round(startsAt),
    endsAt: Math.round(endsAt),
    windows: calendar.hasWindows || startsAt > date || pausedMs > 0 ? windows : undefined,
    turnsMeasured: model.turns.length,
    leftOut: UNKNOWNS.filter((each) => model.leftOut.has(each)),
  };
  return {
    estimate,
    findings: [...scheduleFindings(situation, estimate, date), ...windowFindings(situation, calendar, replayed)],
  };
}

function scheduleFindings({ manifest }: Situation, { endsAt }: Estimate, date: number): Finding[] {
  const schedule = scheduleOf(manifest);
  const next = schedule && firingAfter(schedule, date);
  if (!next || endsAt <= next) return [];
  return [
    warning({
      code: 'outlasts-schedule',
      subject: manifest.name,
      message: `it should end at about ${formatTime(endsAt)}, which is after its next firing at ${formatTime(next)}`,
      remedy: 'raise maxUnavailable, widen its windows, or have the schedule fire less often',
    }),
  ];
}

function windowFindings({ manifest }: Situation, calendar: Calendar, { turnsMs }: Replayed): Finding[] {
  if (!calendar.hasWindows) return [];
  const tooLong = [...turnsMs].flatMap(([node, ms]) => {
    const binding = [windowsOf(manifest.policy), ...calendar.ownersOf(node)].filter((each) => each.length > 0);
    const shortest = least(binding, (windows) => max(windows, lengthOf));
    return shortest && ms > (max(shortest, lengthOf) ?? Infinity) ? { ...node, ms, shortest } : [];
  });
  const worst = greatest(tooLong, ({ ms }) => ms);
  if (!worst) return [];
  return [
    warning({
      code: 'outlasts-window',
      subject: manifest.name,
      message: `the turn of ${names(tooLong, 3)} takes longer than its window, so it will go on after that has closed`,
      details: [`${worst.name} takes about ${roughly(worst.ms)}, and may start ${describeWindows(worst.shortest)}`],
      remedy: 'widen the window, or move slow work such as downloads into prepare',
    }),
  ];
}
