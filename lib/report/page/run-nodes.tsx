import { group as groupBy } from 'd3-array';
import type { VNode } from 'preact';
import { count } from '../../model/words';
import type { Axis } from './axis';
import { BLOCK, blocksOf, markOf } from './blocks';
import { ProgressChart } from './charts';
import { KINDS, rowOf, type Kind, type NodeRow } from './node-row';
import { PHASES } from './phases';
import { Legend, Rows, type Colour, type Row } from './rows';
import type { Timeline, Track } from './timeline';

const OPEN_FAILURES = 3;
/** More failed or busy nodes than this stay folded, or they would push the rest out of sight. */
const FEW = 20;

const MEANINGS = { ...PHASES, undo: 'run undo', hand: 'mended by hand', bad: 'failed' };

interface Props {
  readonly timeline: Timeline;
  readonly tracks: readonly Track[];
  readonly axis: Axis;
  readonly now: number;
  readonly undo?: boolean;
  readonly total?: number;
}

export function RunNodes({ timeline, tracks, axis, now, undo, total = 0 }: Props): VNode {
  const rows = tracks.map((track) => rowOf(track, timeline, now, undo)).sort((a, b) => a.turn - b.turn);
  const kinds = groupBy(rows, (row) => row.kind);
  const failed = (kinds.get('failed') ?? []).map((row, index) => ({ ...row, open: index < OPEN_FAILURES }));
  kinds.set('failed', failed);
  const used = new Set(rows.flatMap(({ bars = [] }) => bars.map(({ colour }) => colour)));
  const entries = (Object.entries(MEANINGS) as [Colour, string][]).filter(([colour]) => used.has(colour));
  const legend = (
    <Legend entries={entries} remark={axis.cuts.length > 0 ? 'shaded: idle time, drawn short' : undefined} />
  );
  // The records name only the nodes that have begun.
  const unnamed = Math.max(0, total - rows.length);
  const rest: Row[] =
    unnamed > 0 ? [{ label: count(unnamed, 'more node'), note: 'no turn so far', tone: 'faint' }] : [];
  if (rows.length <= BLOCK) {
    return (
      <>
        {legend}
        <Rows rows={[...failed, ...rows.filter((row) => row.kind !== 'failed'), ...rest]} axis={axis} />
      </>
    );
  }
  const blocks = (Object.keys(KINDS) as Kind[]).flatMap((kind) => {
    const { tone } = KINDS[kind];
    const members = kinds.get(kind) ?? [];
    const blocks = blocksOf(members, axis, (block) => ({ note: tallyOf(block), tone }), kind);
    const open = (kind === 'failed' || kind === 'busy') && members.length <= FEW;
    return blocks.map((block) =>
      open ? { ...block, label: kind === 'busy' ? 'In progress' : 'Failed', open } : block,
    );
  });
  return (
    <>
      <Overview rows={rows} unnamed={unnamed} axis={axis} />
      {legend}
      <Rows rows={[...blocks, ...rest]} axis={axis} />
    </>
  );
}

function Overview({ rows, unnamed, axis }: { rows: readonly NodeRow[]; unnamed: number; axis: Axis }): VNode {
  const begun = rows.filter(({ kind }) => !['waiting', 'skipped', 'released'].includes(kind));
  const ends = (...kinds: Kind[]): number[] =>
    begun.filter(({ kind }) => kinds.includes(kind)).map((row) => markOf(row)?.to ?? axis.to);
  const [failed, undone] = [ends('failed'), ends('undone')];
  const total = rows.length + unnamed;
  const note = tallyOf(rows) + (unnamed > 0 ? `, ${unnamed} with no turn` : '');
  const finished = ends('ended', 'retried', 'byHand');
  const layers = [
    ['drain', begun.map(({ turn }) => turn), 'in progress or held'],
    ['bad', failed.length > 0 ? [...failed, ...undone, ...finished] : [], 'failed'],
    ['undo', undone.length > 0 ? [...undone, ...finished] : [], 'undone'],
    ['return', finished, 'finished'],
  ] as const;
  const drawn = layers.filter(([, moments]) => moments.length > 0);
  const chart = (
    <ProgressChart layers={drawn.map(([colour, moments]) => [colour, moments])} total={total} axis={axis} />
  );
  return (
    <>
      <Legend entries={drawn.map(([colour, , meaning]) => [colour, meaning] as const).reverse()} />
      <Rows rows={[{ label: `All ${count(total, 'node')}`, note, chart }]} axis={axis} />
    </>
  );
}

const tallyOf = (rows: readonly NodeRow[]): string =>
  [...groupBy(rows, (row) => row.state)].map(([state, same]) => `${same.length} ${state}`).join(', ');
