import type { VNode } from 'preact';
import { count, formatDuration, formatTime } from '../../model/words';
import { timeAxis } from './axis';
import { Findings, Fold, Lines, Scripts, Sentence } from './parts';
import { RunCopies } from './run-copies';
import { RunNodes } from './run-nodes';
import type { Timeline } from './timeline';

const MOST_WAITS = 8;

interface Props {
  readonly timeline: Timeline;
  readonly now: number;
  /** Of its headings. */
  readonly level: 'h2' | 'h3';
  readonly mostBlocks?: number;
}

/** A run that is going on, or has ended. */
export function RunView({ timeline, level: Title, mostBlocks, ...props }: Props): VNode {
  const { report, tracks, copies, actions, content, cut, findings } = timeline;
  const now = report?.endedAt ?? props.now;
  const axis = timeAxis(timeline.startedAt ?? now, now);
  const stop = !report || report.outcome === 'done' ? 'error' : report.outcome;
  const waits = [...timeline.state.waits.values()].filter(({ routine }) => !routine);
  return (
    <>
      <Findings of={findings} severity="refusal" stop={stop} />
      {waits.slice(0, MOST_WAITS).map(({ subject, reason, since }) => (
        <p class="caution">
          <Sentence text={`Waiting ${formatDuration(Math.max(0, now - since))} for ${subject}: ${reason}`} />
        </p>
      ))}
      {waits.length > MOST_WAITS && <p class="caution">And for {waits.length - MOST_WAITS} more.</p>}
      {tracks.size + (report?.earlier?.length ?? 0) > 0 && (
        <section>
          <Title>Nodes</Title>
          <RunNodes timeline={timeline} axis={axis} now={now} mostBlocks={mostBlocks} />
        </section>
      )}
      {copies.size > 0 && (
        <section>
          <Title>Copies of each moved service</Title>
          <RunCopies all={[...copies.values()]} axis={axis} now={now} />
        </section>
      )}
      <Findings of={findings} severity="warning" stop={stop} />
      <Findings of={findings} severity="note" stop={stop} />
      {cut.findings && <p class="faint">More findings of the same kinds are left out.</p>}
      {content && content.scripts.length > 0 && (
        <Fold title="Scripts and checks">
          <Scripts scripts={content.scripts} />
        </Fold>
      )}
      {actions.length > 0 && (
        <Fold title={cut.actions ? `The last ${actions.length} actions` : count(actions.length, 'action')}>
          <Lines lines={actions.map(({ time, message }) => `${formatTime(time)}  ${message}`)} />
        </Fold>
      )}
    </>
  );
}
