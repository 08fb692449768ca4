import { group as groupBy, sum } from 'd3-array';
import type { VNode } from 'preact';
import type { NodeResult } from '../../model/events';
import { capitalized, count, formatDuration, formatTime } from '../../model/words';
import { resultOf, tookOf, wentWrong } from '../run-summary';
import { STEPS } from '../steps';
import type { Axis } from './axis';
import { BLOCK, blocksOf, markOf, type Member } from './blocks';
import { ProgressChart } from './charts';
import { Fold, Lines, Sentence, shown, type Tone } from './parts';
import { PHASES, type Phase } from './phases';
import { Legend, Rows, type Bar, type Colour } from './rows';
import type { Tail } from './tails';
import type { Timeline, Track } from './timeline';

const OPEN_FAILURES = 3;
/** More failed or busy nodes than this stay folded, or they would push the rest out of sight. */
const FEW = 20;
const OPEN_LINES = 15;

/** In the order in which a reader needs them. */
const KINDS = {
  failed: { colour: 'bad', tone: 'bad' },
  busy: { colour: 'drain', tone: 'busy' },
  held: { colour: 'reboot', tone: 'caution' },
  ended: { colour: 'return', tone: undefined },
  skipped: { colour: 'prepare', tone: 'caution' },
  waiting: { colour: 'prepare', tone: 'faint' },
  earlier: { colour: 'prepare', tone: 'faint' },
} as const satisfies Record<string, { colour: Colour; tone?: Tone }>;
type Kind = keyof typeof KINDS;

interface NodeRow extends Member {
  readonly kind: Kind;
  /** One or two words that a block can count. */
  readonly state: string;
  /** When its turn began. What ran ahead of its turn does not count. */
  readonly turn: number;
}

interface Props {
  readonly timeline: Timeline;
  readonly axis: Axis;
  readonly now: number;
}

export function RunNodes({ timeline, axis, now }: Props): VNode {
  const tracks = [...timeline.tracks.values()];
  const rows = [
    ...tracks.map((track) => rowOf(track, timeline, now)).sort((a, b) => a.turn - b.turn),
    ...(timeline.report?.earlier ?? []).map(earlierRow),
  ];
  const kinds = groupBy(rows, (row) => row.kind);
  const failed = (kinds.get('failed') ?? []).map((row, index) => ({ ...row, open: index < OPEN_FAILURES }));
  kinds.set('failed', failed);
  const used = new Set(tracks.flatMap(({ spans }) => spans.map(({ phase }) => phase)));
  const phases = (Object.entries(PHASES) as [Phase, string][]).filter(([phase]) => used.has(phase));
  const legend = <Legend entries={failed.length > 0 ? [...phases, ['bad', 'failed']] : phases} />;
  if (rows.length <= BLOCK) {
    return (
      <>
        {legend}
        <Rows rows={[...failed, ...rows.filter((row) => row.kind !== 'failed')]} axis={axis} />
      </>
    );
  }
  const blocks = (Object.keys(KINDS) as Kind[]).flatMap((kind) => {
    const { tone } = KINDS[kind];
    const members = kinds.get(kind) ?? [];
    const open = (kind === 'failed' || kind === 'busy') && members.length <= FEW;
    const blocks = blocksOf(members, axis, (block) => ({ note: tallyOf(block), tone }), kind);
    return blocks.map((block) => ({ ...block, open }));
  });
  return (
    <>
      <Overview rows={rows.filter((row) => row.kind !== 'earlier')} axis={axis} />
      {legend}
      <Rows rows={blocks} axis={axis} />
    </>
  );
}

function Overview({ rows, axis }: { rows: readonly NodeRow[]; axis: Axis }): VNode {
  const begun = rows.filter(({ kind }) => kind !== 'waiting' && kind !== 'skipped');
  const ends = (...kinds: Kind[]): number[] =>
    begun.filter(({ kind }) => kinds.includes(kind)).map((row) => markOf(row)?.to ?? axis.to);
  const layers = [
    ['drain', begun.map(({ turn }) => turn)],
    ['bad', ends('ended', 'failed')],
    ['return', ends('ended')],
  ] as const;
  const chart = <ProgressChart layers={layers} total={rows.length} axis={axis} />;
  return (
    <>
      <Legend
        entries={[
          ['return', 'finished'],
          ['bad', 'failed'],
          ['drain', 'in progress or held'],
        ]}
      />
      <Rows rows={[{ label: `All ${count(rows.length, 'node')}`, note: tallyOf(rows), chart }]} axis={axis} />
    </>
  );
}

const tallyOf = (rows: readonly NodeRow[]): string =>
  [...groupBy(rows, (row) => row.state)].map(([state, same]) => `${same.length} ${state}`).join(', ');

function kindOf({ result, spans }: Track): Kind {
  if (!result) return spans.length > 0 && spans.at(-1)?.to === undefined ? 'busy' : 'waiting';
  if (wentWrong(result)) return 'failed';
  if (result.result === 'not-reached') return 'waiting';
  return result.result === 'held' || result.result === 'skipped' ? result.result : 'ended';
}

function rowOf(track: Track, timeline: Timeline, now: number): NodeRow {
  const { id, name, spans, result } = track;
  const kind = kindOf(track);
  const bars: Bar[] = spans.map(({ phase, from, to = now }) => ({ colour: phase, from, to }));
  const turn = (spans.find(({ phase }) => phase !== 'prepare') ?? spans[0])?.from;
  const flight = timeline.state.inFlight.get(id);
  const idle = timeline.report ? 'not reached' : 'waiting';
  const state = result ? resultOf(result) : kind === 'busy' ? 'in progress' : idle;
  const note = result ? noteOn(result) : flight && `${STEPS[flight.step]}, ${formatDuration(now - flight.since)}`;
  const said = result ? result.message : timeline.state.waits.get(name)?.reason;
  const remark = [said, timeline.whereOutputIs(track)].filter(Boolean).join('. ');
  const tail = timeline.tails.of(id);
  const last = bars.at(-1);
  return {
    name: id,
    label: name,
    note: note ?? state,
    tone: KINDS[kind].tone,
    bars: kind === 'failed' && last ? [...bars.slice(0, -1), { ...last, colour: 'bad' }] : bars,
    detail: last || remark || tail ? () => <Detail track={track} now={now} remark={remark} tail={tail} /> : undefined,
    colour: KINDS[kind].colour,
    kind,
    state,
    turn: (kind === 'waiting' ? undefined : turn) ?? Number.MAX_SAFE_INTEGER,
  };
}

function earlierRow(result: NodeResult): NodeRow {
  const { id, name, log } = result;
  const tail = log && { lines: log, dropped: 0 };
  const remark = result.message ?? 'before this run was resumed';
  const detail = (): VNode => <Detail track={{ id, name, spans: [], result }} now={0} remark={remark} tail={tail} />;
  return {
    name: id,
    label: name,
    note: `${resultOf(result)} before`,
    tone: 'faint',
    colour: 'prepare',
    detail,
    kind: 'earlier',
    state: `${resultOf(result)} before`,
    turn: 0,
  };
}

function noteOn(result: NodeResult): string {
  if (result.needless) return 'done, needed nothing';
  const took = tookOf(result);
  const word = wentWrong(result) ? 'after' : 'in';
  return `${resultOf(result)}${took && ` ${word} ${took}`}${result.rebooted ? ', rebooted' : ''}`;
}

function Detail({ track, now, remark, tail }: { track: Track; now: number; remark?: string; tail?: Tail }): VNode {
  const { id, name, wave, spans, result } = track;
  const startedAt = result?.startedAt ?? spans[0]?.from;
  const facts = [
    `${name} (${id.slice(0, 8)})`,
    wave !== undefined && `wave ${wave}`,
    startedAt !== undefined && `started ${formatTime(startedAt)}`,
    result?.moves !== undefined && count(result.moves, 'move'),
  ];
  const phases = [...groupBy(spans, (span) => span.phase)].map(
    ([phase, same]) => `${PHASES[phase]} ${formatDuration(sum(same, ({ from, to = now }) => to - from))}`,
  );
  return (
    <div class="detail">
      {remark && (
        <p>
          <Sentence text={remark} />
        </p>
      )}
      <p class="faint">
        {shown(facts.filter(Boolean).join(', '))}
        <br />
        {capitalized(phases.join(', '))}
      </p>
      {tail && <Log id={id} {...tail} />}
    </div>
  );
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
