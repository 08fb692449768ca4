import type { VNode } from 'preact';
import { isRefusal } from '../../model/finding';
import { clip, count, formatDuration, formatTime } from '../../model/words';
import type { RunState } from '../run-state';
import { stopWord } from '../run-summary';
import { timeAxis } from './axis';
import { Findings, Fold, Lines, Scripts, Sentence } from './parts';
import { RunCopies } from './run-copies';
import { RunNodes } from './run-nodes';
import type { Timeline } from './timeline';

const MOST_NOW = 8;
const MOST_LISTED = 200;

interface Props {
  readonly timeline: Timeline;
  readonly now: number;
  /** Of its headings. */
  readonly level: 'h2' | 'h3';
  /** For a page that is drawn again and again: of a large run, it lists only a part. */
  readonly brief?: boolean;
}

/** A run that is going on, or has ended. */
export function RunView({ timeline, level: Title, brief, ...props }: Props): VNode {
  const { report, tracks, copies, actions, content, cut, findings } = timeline;
  const now = report?.endedAt ?? props.now;
  const axis = timeAxis(timeline.startedAt ?? now, now);
  const stop = stopWord(report);
  return (
    <>
      <Findings of={findings} severity="refusal" stop={stop} />
      <Now state={timeline.state} now={now} />
      {tracks.size + (report?.earlier?.length ?? 0) > 0 && (
        <section>
          <Title>Nodes</Title>
          <RunNodes timeline={timeline} axis={axis} now={now} mostListed={brief ? MOST_LISTED : undefined} />
        </section>
      )}
      {copies.size > 0 && (
        <section>
          <Title>Copies of each moved service</Title>
          <RunCopies all={[...copies.values()]} axis={axis} now={now} brief={brief} />
        </section>
      )}
      {findings.some((finding) => !isRefusal(finding)) && <Title>Warnings and notes</Title>}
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

/** What the run waits for, and the latest word of each node. A page that reloads closes the rows that hold them. */
function Now({ state: { inFlight, waits }, now }: { state: RunState; now: number }): VNode {
  const nodes = [...inFlight.values()];
  const names = new Set(nodes.map(({ node }) => node.name));
  const others = [...waits.values()].filter(({ subject, routine }) => !routine && !names.has(subject));
  const words = nodes.slice(0, MOST_NOW).flatMap(({ node: { name }, step, lastLog }) => {
    const word = (step === 'job' ? lastLog : undefined) ?? waits.get(name)?.reason;
    return word === undefined ? [] : [`${name}: ${clip(word, 200)}`];
  });
  return (
    <>
      {others.slice(0, MOST_NOW).map(({ subject, reason, since }) => (
        <p class="caution">
          <Sentence text={`Waiting ${formatDuration(Math.max(0, now - since))} for ${subject}: ${reason}`} />
        </p>
      ))}
      {others.length > MOST_NOW && <p class="caution">And for {others.length - MOST_NOW} more.</p>}
      {words.length > 0 && <Lines lines={words} />}
    </>
  );
}
