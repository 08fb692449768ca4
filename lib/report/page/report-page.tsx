import type { RunReport } from '../../model/events';
import { describeWho } from '../../model/who';
import { formatTime, roughly } from '../../model/words';
import { describeOutcome, doneOrUndone, summaryOf } from '../run-summary';
import { documentOf } from './document';
import { Facts, Heading } from './parts';
import { RunView } from './run-view';
import type { Timeline } from './timeline';

const TONES = { done: 'good', paused: 'caution', halted: 'bad', refused: 'bad' } as const;

/** `timeline` has had the run's events, up to the one that brought `report`. */
export function reportPage(report: RunReport, timeline: Timeline): string {
  const { name, outcome, revision, by, startedAt, endedAt } = report;
  // Such a command has succeeded, which says nothing of the run.
  const summary = summaryOf(report);
  const began = report.story?.startedAt ?? startedAt;
  const { estimate } = timeline;
  const isResumed = began < startedAt;
  return documentOf(
    `${name}: ${summary?.split(/[,;]/)[0] ?? doneOrUndone(outcome, report.undo)}`,
    <>
      <Heading
        level="h1"
        name={name}
        verdict={describeOutcome(report)}
        tone={summary || (report.undo && outcome === 'done') ? undefined : TONES[outcome]}
      />
      <Facts
        facts={[
          ['revision', revision],
          ['by', by && describeWho(by)],
          ['begun', isResumed && formatTime(began)],
          [isResumed ? 'last process' : 'time', `${formatTime(startedAt)} to ${formatTime(endedAt)}`],
          [
            'estimated',
            estimate && `${estimate.leftOut.length > 0 ? 'at least' : 'about'} ${roughly(estimate.duration)}`,
          ],
        ]}
      />
      <RunView timeline={timeline} now={endedAt} level="h2" undo={report.undo} />
    </>,
  );
}
