import { group as groupBy } from 'd3-array';
import type { VNode } from 'preact';
import { naturalOrder } from '../../model/collections';
import { count, some } from '../../model/words';
import { standingOf } from './node-row';
import { More, Table } from './parts';
import type { Track } from './timeline';

const MOST = { keys: 20, values: 5, names: 3 };

interface Output {
  readonly key: string;
  readonly value: string;
  readonly node: string;
}

/** Those of each node's last turn. */
export const outputsOf = (tracks: readonly Track[]): Output[] =>
  tracks.flatMap((track) =>
    Object.entries(standingOf(track).latest?.outputs ?? {}).map(([key, value]) => ({ key, value, node: track.name })),
  );

/** Nodes with the same value share a row, so that one with another kernel stands out. */
export function RunOutputs({ outputs }: { outputs: readonly Output[] }): VNode {
  const keys = [...groupBy(outputs, ({ key }) => key)];
  const rows = keys.slice(0, MOST.keys).flatMap(([key, all]) => {
    const values = [...groupBy(all, ({ value }) => value)].sort(([, a], [, b]) => b.length - a.length);
    const rest = values.slice(MOST.values).flatMap(([, same]) => same);
    const listed = values.slice(0, MOST.values);
    if (rest.length > 0) listed.push([`(${count(values.length - MOST.values, 'other value')})`, rest]);
    return listed.map(([value, same]) => [
      key,
      value,
      some(same.map(({ node }) => node).sort(naturalOrder), MOST.names),
    ]);
  });
  return (
    <>
      <Table head={['Output', 'Value', 'Nodes']} rows={rows} />
      <More left={keys.length - MOST.keys} />
    </>
  );
}
