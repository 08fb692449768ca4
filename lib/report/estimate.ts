// The words for how long a run will take.
import type { Estimate, ExpectedEnd, Unknown } from '../model/estimate';
import type { RunStatus } from '../model/status';
import { count, formatTime, roughly } from '../model/words';

const LEFT_OUT: Readonly<Record<Unknown, string>> = {
  script: "the script's time is not yet known",
  reboot: 'the time of a reboot or a replacement is not yet known',
  hooks: "the hooks' time is not yet known",
  batch: 'the wait for batch work is left out',
  grace: 'the wait for work to leave by itself is left out',
  approval: "a person's time to approve is left out",
  pauses: 'the time for which it is paused is left out',
  rebalance: 'rebalancing is left out',
};

const caveatsOf = ({ leftOut }: ExpectedEnd): string[] => leftOut.map((each) => LEFT_OUT[each]);

export function describeEstimate(estimate: Estimate): string {
  const { duration, windows, endsAt, turnsMeasured, leftOut } = estimate;
  const when = windows === undefined ? '' : ` in ${count(windows, 'window')}, until ${formatTime(endsAt)}`;
  const steps = turnsMeasured > 0 ? ` and the steps of ${count(turnsMeasured, 'earlier turn')}` : '';
  const time = `${leftOut.length > 0 ? 'at least' : 'about'} ${roughly(duration)}${when}`;
  return [`${time}, by the jobs' own timings${steps}`, ...caveatsOf(estimate)].join('; ');
}

/** When a run should end, if it is going on or only waits for a window. */
export function endFactOf(
  { run, underWay, paused }: Pick<RunStatus, 'run' | 'underWay' | 'paused'>,
  now: number,
): string | undefined {
  const end = run?.expectedEnd;
  if (!end || paused) return undefined;
  const goesOn =
    run.status === 'paused'
      ? end.endsAt > now && !end.leftOut.includes('approval')
      : underWay && (run.status === 'running' || run.status === 'grace');
  return goesOn ? describeEnd(end, now) : undefined;
}

export function describeEnd(end: ExpectedEnd, now: number): string {
  const { endsAt, leftOut } = end;
  const when =
    endsAt > now
      ? `it should end ${leftOut.length > 0 ? 'no sooner than' : 'at about'} ${formatTime(endsAt)}, in ${roughly(endsAt - now)}`
      : `it is past its estimated end, ${formatTime(endsAt)}`;
  return [when, ...caveatsOf(end)].join('; ');
}
