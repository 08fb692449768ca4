import { union, uniq } from 'es-toolkit';
import { distinctTurns, unarchivedTurns } from '../../journal/ended-turns';
import { History } from '../../journal/history';
import { eachAtOnce } from '../../model/async';
import { naturalOrder } from '../../model/collections';
import { Problem } from '../../model/finding';
import type { HistoryReport } from '../../model/history';
import { names, some } from '../../model/words';
import type { Services } from '../services';
import { nodesMatching } from './find-nodes';
import { openRun } from './open-run';
import { type Parts, partsFor } from './parts';

type Turns = HistoryReport['turns'];

/** The turns of one run or of all, forgotten ones too. `node` and `revision` narrow them down. */
export async function history(
  services: Services,
  name?: string,
  node?: string,
  revision?: string,
): Promise<HistoryReport> {
  const { variables } = services.nomad;
  const parts = partsFor(services, name ?? '');
  const { journal } = parts;
  const kept = await History.keptNames(variables);
  await (name === undefined || kept.includes(name) ? journal.refresh() : openRun(journal, name));
  const recorded = journal.runs().map((run) => run.name);
  const runs = await eachAtOnce(name === undefined ? union(recorded, kept) : [name], async (run) => {
    const all = [...(await new History(variables, run).read()), ...unarchivedTurns(journal.records(run))];
    return distinctTurns(all).map((turn) => ({ run, ...turn }));
  });
  const turns = runs.flat().sort((a, b) => a.endedAt - b.endedAt || naturalOrder(a.name, b.name));
  const ids = node === undefined ? undefined : await idsOf(parts, turns, node);
  const chosen = revision === undefined ? turns : ofRevision(turns, revision);
  return { version: 1, turns: chosen.filter(({ id }) => ids?.has(id) ?? true) };
}

async function idsOf({ view }: Parts, turns: Turns, node: string): Promise<Set<string>> {
  await view.loadNodes();
  const known = [...new Map([...turns, ...view.nodes.values()].map((each) => [each.id, each])).values()];
  const ids = new Set(nodesMatching(known, node).map(({ id }) => id));
  if (ids.size > 0) return ids;
  const message = `neither the cluster nor the history has a node named ${node}`;
  throw Problem.of({ code: 'unknown-node', subject: node, message, remedy: `the known nodes are ${names(known, 20)}` });
}

/** An empty list for a slip of the pen would read as "it ran nowhere". */
function ofRevision(turns: Turns, revision: string): Turns {
  const found = turns.filter((turn) => turn.revision === revision);
  if (found.length > 0) return found;
  const latestFirst = uniq(turns.flatMap((turn) => turn.revision ?? []).reverse());
  const message = `the history has no turn of the revision ${revision}`;
  const remedy = `it has ${some(latestFirst, 20) || 'no revision yet'}`;
  throw Problem.of({ code: 'no-match', subject: '--revision', message, remedy });
}
