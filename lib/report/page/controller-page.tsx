import { createHash } from 'node:crypto';
import type { VNode } from 'preact';
import { naturalOrder } from '../../model/collections';
import type { NodeCounts, Overview, RunOverview } from '../../model/controller';
import { command } from '../../model/shell';
import { describeWho } from '../../model/who';
import { count, formatDuration, formatTime } from '../../model/words';
import { describeEnd } from '../estimate';
import { describeOutcome, doneOrUndone } from '../run-summary';
import { documentOf } from './document';
import { Facts, Fold, Heading, Sentence, shown, Table, type Tone } from './parts';
import { RunView } from './run-view';
import { LiveScope } from './scope';
import { REFRESH_MS } from './script';
import type { Timeline } from './timeline';

/** In the order in which a reader needs them. */
const TONES: Readonly<Record<RunOverview['state'], Tone>> = {
  halted: 'bad',
  invalid: 'bad',
  refused: 'bad',
  running: 'busy',
  paused: 'caution',
  waiting: 'faint',
  scheduled: 'faint',
  done: 'good',
};

/** `timelines` has, by a run's name, the pass that is running or that ran last. */
export function controllerPage(
  overview: Overview,
  timelines: ReadonlyMap<string, Timeline>,
  { now, opened = new Set() }: { now: number; opened?: ReadonlySet<string> },
): string {
  const { leads, leader, leaderPage, lastContact, trouble } = overview;
  const rank = ({ state }: RunOverview): number => Object.keys(TONES).indexOf(state);
  const runs = overview.runs.toSorted((a, b) => rank(a) - rank(b) || naturalOrder(a.name, b.name));
  const role = leads ? 'leading' : `on standby${leader ? `; ${leader} leads` : ''}`;
  const stuck = runs.filter(({ state }) => TONES[state] === 'bad').length;
  const verdict = stuck > 0 ? `${role}; ${count(stuck, 'run')} cannot go on` : role;
  const tone = trouble || stuck > 0 ? 'bad' : leads ? 'good' : 'faint';
  const worst = trouble ? 'cannot read Nomad' : runs[0] && `${runs[0].name} ${stateOf(runs[0])}`;
  return documentOf(
    `${worst ?? role} - maintenance controller`,
    <>
      <Heading level="h1" name="Maintenance controller" verdict={verdict} tone={tone} />
      {!leads && leaderPage && /^https?:\/\//.test(leaderPage) && (
        <p>
          The leader's page, which has the logs too: <a href={leaderPage}>{shown(leaderPage)}</a>
        </p>
      )}
      {trouble && (
        <div class="finding bad">
          <p>
            <b>Nomad cannot be read, so this page may be out of date:</b> <Sentence text={trouble} />
          </p>
        </div>
      )}
      <Facts
        facts={[
          ['as of', `${formatTime(now)}; updated every ${formatDuration(REFRESH_MS)}`],
          ['last heard from Nomad', lastContact === undefined ? 'never' : moment(lastContact, now)],
        ]}
      />
      {runs.length === 0 && leads && !trouble && <p>It has no runs.</p>}
      {runs.length > 0 && <Contents runs={runs} now={now} />}
      {runs.map((run) => (
        <article id={anchorOf(run.name)}>
          <LiveScope.Provider value={{ prefix: anchorOf(run.name), opened }}>
            <Run run={run} timeline={timelines.get(run.name)} now={now} />
          </LiveScope.Provider>
        </article>
      ))}
    </>,
    { live: true },
  );
}

/** By name, so that a link still leads to its run when the order has changed. */
const anchorOf = (name: string): string => `run-${createHash('sha256').update(name).digest('hex').slice(0, 8)}`;

const isPausing = ({ state, pausing }: RunOverview): boolean => state === 'running' && pausing !== undefined;

const stateOf = (run: RunOverview): string => (isPausing(run) ? 'pausing' : doneOrUndone(run.state, run.undo));

function toneOf(run: RunOverview): Tone | undefined {
  if (isPausing(run)) return 'caution';
  return run.undo && run.state === 'done' ? undefined : TONES[run.state];
}

function Contents({ runs, now }: { runs: readonly RunOverview[]; now: number }): VNode {
  const rows = runs.map((run) => [
    <a href={`#${anchorOf(run.name)}`}>{shown(run.name)}</a>,
    <span class={toneOf(run)}>{stateOf(run)}</span>,
    run.revision ?? '',
    run.nodes ? tallyOf(run.nodes, run.undo) : '',
    run.nextFiring === undefined ? '' : moment(run.nextFiring, now),
  ]);
  return <Table head={['Run', 'State', 'Revision', 'Nodes', 'Next firing']} rows={rows} />;
}

function Run({ run, timeline, now }: { run: RunOverview; timeline?: Timeline; now: number }): VNode {
  const {
    name,
    state,
    why,
    remedy,
    revision,
    by,
    nodes,
    nextFiring,
    skipped,
    notBefore,
    doneAt,
    pausing,
    expectedEnd,
  } = run;
  const wave = timeline?.state.wave;
  const report = timeline?.report;
  const verdict = stateOf(run) + (wave && state === 'running' ? `, in wave ${wave.number} of ${wave.of}` : '');
  const total = nodes && nodes.done + nodes.left + nodes.failed + nodes.skipped;
  const view = timeline && <RunView timeline={timeline} now={now} level="h3" undo={run.undo} total={total} brief />;
  const inARow = skipped && skipped.inARow > 1 ? `; ${skipped.inARow} in a row` : '';
  return (
    <>
      <Heading level="h2" name={name} verdict={verdict} tone={toneOf(run)} />
      <Facts
        facts={[
          ['why', why],
          ['remedy', remedy],
          [
            'paused',
            pausing &&
              state !== 'paused' &&
              `by ${describeWho(pausing.by)} at ${formatTime(pausing.at)}; no further node starts until \`${command('resume', name)}\``,
          ],
          [
            'end',
            expectedEnd &&
              !pausing &&
              (state === 'running' || (state === 'waiting' && expectedEnd.endsAt > now)) &&
              describeEnd(expectedEnd, now),
          ],
          ['revision', revision],
          ['by', by && describeWho(by)],
          ['nodes', nodes && tallyOf(nodes, run.undo)],
          ['not before', notBefore !== undefined && notBefore > now && moment(notBefore, now)],
          ['last done', doneAt !== undefined && moment(doneAt, now)],
          ['next firing', nextFiring !== undefined && moment(nextFiring, now)],
          ['skipped firing', skipped && `${formatTime(skipped.at)}: ${skipped.why}${inARow}`],
        ]}
      />
      {report ? (
        <Fold
          name="pass"
          title={`Last pass: ${describeOutcome(report)}`}
          open={state === 'halted' || state === 'paused'}
        >
          {view}
        </Fold>
      ) : (
        view
      )}
    </>
  );
}

const tallyOf = ({ done, left, failed, skipped }: NodeCounts, undo?: boolean): string =>
  [
    failed && `${failed} failed`,
    `${done} ${doneOrUndone('done', undo)}`,
    `${left} left`,
    skipped && `${skipped} skipped`,
  ]
    .filter(Boolean)
    .join(', ');

function moment(time: number, now: number): string {
  const ms = Math.abs(time - now);
  const unit = ms < 600_000 ? 1000 : 60_000;
  const distance =
    ms > 172_800_000 ? `${Math.round(ms / 86_400_000)} days` : formatDuration(Math.round(ms / unit) * unit);
  return `${formatTime(time)} (${time > now ? `in ${distance}` : `${distance} ago`})`;
}
