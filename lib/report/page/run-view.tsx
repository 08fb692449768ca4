import { group as groupBy } from 'd3-array';
import type { VNode } from 'preact';
import { isRefusal, type Finding } from '../../model/finding';
import type { FindingCode } from '../../model/finding-codes';
import { clip, count, formatDuration, formatTime, some } from '../../model/words';
import { isDelay } from '../findings';
import type { RunState } from '../run-state';
import { stopWord } from '../run-summary';
import { timeAxis } from './axis';
import { Delays, Findings, Fold, Lines, Scripts, Sentence } from './parts';
import { RunCopies } from './run-copies';
import { RunNodes } from './run-nodes';
import { outputsOf, RunOutputs } from './run-outputs';
import type { Timeline } from './timeline';

const MOST_NOW = 8;
/** A plan's notes on what is yet to be seen. The run has seen it, and says for itself what it waits for. */
const FORECASTS: readonly FindingCode[] = ['may-need-nothing', 'waits-for-capacity', 'paused'];

interface Props {
  readonly timeline: Timeline;
  readonly now: number;
  /** Of its headings. */
  readonly level: 'h2' | 'h3';
  /** For the controller's page, which has charts for only a few services, and tells of a pause itself. */
  readonly brief?: boolean;
  readonly undo?: boolean;
  /** How many nodes the run has, if the timeline may lack those that have not started. */
  readonly total?: number;
}

/** A run that is going on, or has ended. */
export function RunView({ timeline, level: Title, brief, undo, total, ...props }: Props): VNode {
  const { report, services, servicesLeftOut, servicesSeenAt, actions, content, cut } = timeline;
  const isOver = (finding: Finding): boolean => finding.severity === 'note' && FORECASTS.includes(finding.code);
  const findings = timeline.findings.filter((finding) => !isOver(finding));
  const isPause = ({ code }: Finding): boolean => code === 'paused';
  const cautions = findings.filter(
    (finding) => !isRefusal(finding) && !isPause(finding) && !(report && isDelay(finding)),
  );
  const now = report?.endedAt ?? props.now;
  const tracks = [...timeline.tracks.values()];
  const busy = tracks.flatMap(({ spans, turns }) => [
    ...spans.map(({ from, to = now }) => ({ from, to })),
    ...turns.map(({ steps, startedAt, endedAt }) => ({ from: steps ? endedAt : (startedAt ?? endedAt), to: endedAt })),
  ]);
  const axis = timeAxis(timeline.startedAt ?? now, now, busy);
  const scripts = content?.scripts ?? [];
  const outputs = outputsOf(tracks);
  const stop = stopWord(report);
  return (
    <>
      <Findings of={findings} severity="refusal" stop={stop} />
      {!brief && <Findings of={findings.filter(isPause)} severity="warning" stop={stop} />}
      <Now state={timeline.state} now={now} />
      {tracks.length > 0 && (
        <section>
          <Title>Nodes</Title>
          <RunNodes timeline={timeline} tracks={tracks} axis={axis} now={now} undo={undo} total={total} />
        </section>
      )}
      {services.length > 0 && (
        <section>
          <Title>Copies of each service</Title>
          <RunCopies all={services} axis={axis} now={servicesSeenAt ?? now} brief={brief} />
          {servicesLeftOut > 0 && (
            <p class="faint">Left out: {count(servicesLeftOut, 'task group')}, none of which came off worse.</p>
          )}
        </section>
      )}
      {outputs.length > 0 && (
        <section>
          <Title>Outputs</Title>
          <RunOutputs outputs={outputs} />
        </section>
      )}
      {[false, true].map((planned) => {
        const own = cautions.filter(({ message }) => timeline.forecasts.has(message) === planned);
        const scope = planned ? 'planned-' : '';
        return (
          <>
            {own.length > 0 && <Title>{planned ? 'What the plan said beforehand' : 'Warnings and notes'}</Title>}
            <Delays of={own} />
            <Findings of={own} severity="warning" stop={stop} name={`${scope}warnings`} />
            <Findings of={own} severity="note" stop={stop} name={`${scope}notes`} />
          </>
        );
      })}
      {cut.findings && <p class="faint">More findings of the same kinds are left out.</p>}
      {scripts.length + actions.length > 0 && <Title>Details</Title>}
      {scripts.length > 0 && (
        <Fold name="scripts" title="Scripts and checks">
          <Scripts scripts={scripts} />
        </Fold>
      )}
      {actions.length > 0 && (
        <Fold
          name="actions"
          title={cut.actions ? `The last ${actions.length} actions` : count(actions.length, 'action')}
        >
          <Lines lines={actions.map(({ time, message }) => `${formatTime(time)}  ${message}`)} />
        </Fold>
      )}
    </>
  );
}

/** What the run waits for, and the latest word of each node. */
function Now({ state: { inFlight, waits }, now }: { state: RunState; now: number }): VNode {
  const nodes = [...inFlight.values()];
  const names = new Set(nodes.map(({ node }) => node.name));
  const others = [...waits.values()].filter(({ subject, routine }) => !routine && !names.has(subject));
  const byWord = groupBy(
    nodes,
    ({ node, step, lastLog }) => (step === 'job' ? lastLog : undefined) ?? waits.get(node.name)?.reason,
  );
  const words = [...byWord]
    .flatMap(([word, same]) =>
      word === undefined
        ? []
        : `${some(
            same.map(({ node }) => node.name),
            3,
          )}: ${clip(word, 200)}`,
    )
    .slice(0, MOST_NOW);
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
