// One node's row, with every turn that it has had in the revision.
import { group as groupBy, sum } from 'd3-array';
import type { VNode } from 'preact';
import type { NodeResult } from '../../model/events';
import type { Outputs, PastTurn } from '../../model/history';
import { describeWho } from '../../model/who';
import { capitalized, count, formatDuration, formatTime } from '../../model/words';
import { resultOf, tookOf, wentWrong } from '../run-summary';
import { describeStep } from '../steps';
import type { Member } from './blocks';
import { Fold, Lines, Sentence, type Tone } from './parts';
import { PHASES } from './phases';
import type { Bar, Colour } from './rows';
import type { Tail } from './tails';
import type { Span, Timeline, Track } from './timeline';

const OPEN_LINES = 15;

/** In the order in which a reader needs them. */
export const KINDS = {
  failed: { colour: 'bad', tone: 'bad' },
  busy: { colour: 'drain', tone: 'busy' },
  held: { colour: 'reboot', tone: 'caution' },
  byHand: { colour: 'hand', tone: 'caution' },
  released: { colour: 'prepare', tone: 'caution' },
  retried: { colour: 'return', tone: 'caution' },
  undone: { colour: 'undo', tone: undefined },
  ended: { colour: 'return', tone: undefined },
  skipped: { colour: 'prepare', tone: 'caution' },
  waiting: { colour: 'prepare', tone: 'faint' },
} as const satisfies Record<string, { colour: Colour; tone?: Tone }>;
export type Kind = keyof typeof KINDS;

export interface NodeRow extends Member {
  readonly kind: Kind;
  /** A few words that a block can count. */
  readonly state: string;
  /** When its first turn began. What ran ahead of that does not count. */
  readonly turn: number;
}

/** How a node stands: its result, unless a turn is still to come, and the turns before that. */
interface Standing {
  readonly latest?: NodeResult & Partial<Pick<PastTurn, 'by' | 'job'>>;
  readonly before: readonly PastTurn[];
}

export function standingOf({ result, turns }: Track): Standing {
  const last = turns.at(-1);
  if (!result || last?.result !== result.result) return { latest: result, before: turns };
  return { latest: { ...result, ...last, message: result.message ?? last.message }, before: turns.slice(0, -1) };
}

function kindOf({ spans }: Track, { latest, before }: Standing): Kind {
  if (!latest) return spans.length > 0 && spans.at(-1)?.to === undefined ? 'busy' : 'waiting';
  if (wentWrong(latest)) return 'failed';
  if (latest.result === 'not-reached') return 'waiting';
  if (latest.result === 'held' || latest.result === 'skipped' || latest.result === 'released') return latest.result;
  if (latest.byHand) return 'byHand';
  return latest.undo ? 'undone' : before.some(wentWrong) ? 'retried' : 'ended';
}

const stateOf = (turn: NonNullable<Standing['latest']>): string => (turn.byHand ? 'mended by hand' : resultOf(turn));

function noteOn(turn: NonNullable<Standing['latest']>): string {
  if (turn.needless) return 'done, needed nothing';
  if (turn.byHand) return stateOf(turn);
  const took = tookOf(turn);
  return `${stateOf(turn)}${took && ` ${wentWrong(turn) ? 'after' : 'in'} ${took}`}${turn.rebooted ? ', rebooted' : ''}`;
}

export function rowOf(track: Track, timeline: Timeline, now: number, undo = false): NodeRow {
  const { id, name, spans, result } = track;
  const standing = standingOf(track);
  const { latest, before } = standing;
  const kind = kindOf(track, standing);
  const bars = barsOf(spans, latest ? [...before, latest] : before, now, undo);
  const flight = timeline.state.inFlight.get(id);
  const idle = timeline.report && !timeline.report.summary ? 'not reached' : 'waiting';
  const state = latest ? stateOf(latest) : kind === 'busy' ? 'in progress' : idle;
  const note = latest
    ? noteOn(latest)
    : flight && `${describeStep(flight.step, undo)}, ${formatDuration(now - flight.since)}`;
  const failures = before.filter(wentWrong).length;
  const said = result ? latest?.message : timeline.state.waits.get(name)?.reason;
  const remark = [said, timeline.whereOutputIs(track)].filter(Boolean).join('. ');
  const tail = timeline.tails.of(id);
  const detail = (): VNode => <Detail track={track} now={now} remark={remark} tail={tail} />;
  const began = (spans.find(({ phase }) => phase !== 'prepare') ?? bars[0])?.from;
  return {
    name: id,
    label: name,
    note: (note ?? state) + (failures > 0 ? `; failed ${failures === 1 ? 'once' : `${failures} times`} before` : ''),
    tone: failures > 0 && kind === 'waiting' ? 'caution' : KINDS[kind].tone,
    bars,
    detail: bars.length + track.turns.length > 0 || remark || tail ? detail : undefined,
    colour: KINDS[kind].colour,
    kind,
    state: failures > 0 && (kind === 'retried' || kind === 'waiting') ? `${state} after a failure` : state,
    turn: (kind === 'waiting' && failures === 0 ? undefined : began) ?? Number.MAX_SAFE_INTEGER,
  };
}

/** A failed turn ends in red, an undo's script has a colour of its own, and so has the moment at which a person spoke. */
function barsOf(
  spans: readonly Span[],
  turns: readonly NonNullable<Standing['latest']>[],
  now: number,
  undo: boolean,
): Bar[] {
  const bars: Bar[] = spans.map(({ phase, from, to = now }) => ({
    colour: undo && phase === 'job' ? 'undo' : phase,
    from,
    to,
  }));
  const marks: Bar[] = [];
  let since = -Infinity;
  for (const turn of turns) {
    const { startedAt, endedAt = Infinity } = turn;
    const last = bars.findLast(({ from }) => from >= since && from < endedAt);
    if (turn.byHand) marks.push({ colour: 'hand', from: endedAt, to: endedAt });
    else if (last && wentWrong(turn)) bars.splice(bars.indexOf(last), 1, { ...last, colour: 'bad' });
    // Earlier releases kept no steps.
    else if (!last && startedAt !== undefined && endedAt !== Infinity)
      marks.push({ colour: wentWrong(turn) ? 'bad' : 'prepare', from: startedAt, to: endedAt });
    since = endedAt;
  }
  return [...bars, ...marks].sort((a, b) => Number(a.colour === 'bad') - Number(b.colour === 'bad'));
}

function Detail({ track, now, remark, tail }: { track: Track; now: number; remark?: string; tail?: Tail }): VNode {
  const { id, wave } = track;
  const { latest, before } = standingOf(track);
  const spans = track.spans.filter(({ from }) => from >= (before.at(-1)?.endedAt ?? -Infinity));
  const startedAt = latest?.startedAt ?? spans[0]?.from;
  const facts = [
    `node ${id.slice(0, 8)}`,
    wave !== undefined && `wave ${wave}`,
    startedAt !== undefined && `started ${formatTime(startedAt)}`,
    latest?.moves !== undefined && count(latest.moves, 'move'),
    latest?.job && `job ${latest.job}`,
    latest?.by && `by ${describeWho(latest.by)}`,
  ];
  const phases = [...groupBy(spans, (span) => span.phase)].map(
    ([phase, same]) => `${PHASES[phase]} ${formatDuration(sum(same, ({ from, to = now }) => to - from))}`,
  );
  return (
    <div class="detail">
      {before.map((turn) => (
        <>
          <p class={wentWrong(turn) ? 'bad' : 'faint'}>
            <Sentence text={`${formatTime(turn.endedAt)}: ${noteOn(turn)}${turn.message ? `: ${turn.message}` : ''}`} />
          </p>
          <OutputLines outputs={turn.outputs} />
        </>
      ))}
      {remark && (
        <p>
          <Sentence text={remark} />
        </p>
      )}
      <p class="faint">
        <Sentence text={capitalized(facts.filter(Boolean).join(', '))} />
        <br />
        {capitalized(phases.join(', '))}
      </p>
      <OutputLines outputs={latest?.outputs} />
      {tail && <Log id={id} {...tail} />}
    </div>
  );
}

function OutputLines({ outputs = {} }: { outputs?: Outputs }): VNode | null {
  const lines = Object.entries(outputs).map(([key, value]) => `${key}=${value}`);
  return lines.length > 0 ? <Lines lines={lines} /> : null;
}

function Log({ id, lines, dropped }: Tail & { id: string }): VNode {
  const earlier = lines.slice(0, -OPEN_LINES);
  return (
    <>
      {dropped > 0 && <p class="faint">Left out: the first {count(dropped, 'line')} of its log.</p>}
      {earlier.length > 0 && (
        <Fold name={`${id}-log`} title={count(earlier.length, 'earlier line')}>
          <Lines lines={earlier} />
        </Fold>
      )}
      {lines.length > 0 && <Lines lines={lines.slice(-OPEN_LINES)} />}
    </>
  );
}
