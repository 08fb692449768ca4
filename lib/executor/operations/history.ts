import { group as groupBy } from 'd3-array';
import { unarchivedTurns } from '../../journal/ended-turns';
import { History } from '../../journal/history';
import { eachAtOnce } from '../../model/async';
import { naturalOrder } from '../../model/collections';
import { Problem } from '../../model/finding';
import type { HistoryReport } from '../../model/history';
import { names } from '../../model/words';
import type { Services } from '../services';
import { nodesMatching } from './find-nodes';
import { openRun } from './open-run';
import { partsFor } from './parts';

/** The turns of one run or of all, and of one node or of all. */
export async function history(services: Services, name?: string, node?: string): Promise<HistoryReport> {
  const { journal, records, view } = partsFor(services, name ?? '');
  await (name === undefined ? journal.refresh() : openRun(journal, name));
  const runs = await eachAtOnce(name === undefined ? journal.runs() : [records], async (run) => {
    const all = [...(await new History(services.nomad.variables, run.name).read()), ...unarchivedTurns(run)];
    return [...groupBy(all, ({ id, endedAt, result }) => `${id} ${endedAt} ${result}`).values()]
      .flatMap((copies) => copies.find(({ by }) => by) ?? copies.slice(0, 1))
      .map((turn) => ({ run: run.name, ...turn }));
  });
  const turns = runs.flat().sort((a, b) => a.endedAt - b.endedAt || naturalOrder(a.name, b.name));
  if (node === undefined) return { version: 1, turns };

  await view.loadNodes();
  const known = [...new Map([...turns, ...view.nodes.values()].map((each) => [each.id, each])).values()];
  const ids = new Set(nodesMatching(known, node).map(({ id }) => id));
  if (ids.size > 0) return { version: 1, turns: turns.filter(({ id }) => ids.has(id)) };
  const message = `neither the cluster nor the history has a node named ${node}`;
  throw Problem.of({ code: 'unknown-node', subject: node, message, remedy: `the known nodes are ${names(known, 20)}` });
}
