// The output of a run's scripts, for as long as Nomad has it.
import { eachAtOnce } from '../../model/async';
import { type Allocation, jobKey, type Node, type NodeRef } from '../../model/cluster';
import { naturalOrder } from '../../model/collections';
import {
  AHEAD_SCRIPTS,
  attemptOf,
  digestsIn,
  hasFailed,
  type NodeRecord,
  sameDigests,
  type Script,
  STAGES,
} from '../../model/node-record';
import { names } from '../../model/words';
import { hideValuesOfParked } from '../node-job/job-values';
import { scriptOf } from '../node-job/parked-job';
import { type LogLimits, TaskLogs } from '../node-job/task-logs';
import type { Services } from '../services';
import { nodesMatching, pickNodes } from './find-nodes';
import { isUnderWay, openRun } from './open-run';
import { partsFor } from './parts';

export interface LogRequest {
  /** A name, an ID or its start. Without it, every node whose output Nomad has. */
  readonly node?: string;
  readonly follow?: boolean;
  readonly onLine: (node: NodeRef, task: string, line: string) => void;
}

/** Nomad starts a new log file at 10 MB. */
const WHOLE: LogLimits = { lineLength: Infinity, bytes: 10 * 1024 * 1024 };
const FOLLOW_MS = 1000;
const ORDER: readonly Script[] = [...AHEAD_SCRIPTS, ...STAGES];

/** Gives why a node, or the run, has nothing to show. */
export async function logs(services: Services, name: string, { node, follow, onLine }: LogRequest): Promise<string[]> {
  const { nomad, clock } = services;
  const parts = partsFor(services, name);
  const { view, journal, records } = parts;
  await openRun(journal, name);
  const chosen = (): NodeRecord[] => {
    const all = [...records.nodes.values()].sort((a, b) => naturalOrder(a.name, b.name));
    return node === undefined ? all : nodesMatching(all, node);
  };
  const isLive = (): Promise<boolean> => isUnderWay(parts);
  // A node that the run has yet to reach has no record.
  if (node !== undefined && chosen().length === 0) {
    const unreached = pickNodes('the cluster', await nomad.nodes(), [node], 'node');
    if (!follow || !(await isLive()))
      return [`${names(unreached)} has no output to show: ${name} has run nothing on it`];
  }

  const readers = new Map<string, TaskLogs>();
  const heard = new Set<string>();
  const read = async (record: NodeRecord, last: boolean): Promise<void> => {
    if (!record.parked) return;
    const job = jobKey(record.parked);
    const run = { name, revision: records.run?.revision };
    if (!readers.has(job) && !(await hideValuesOfParked(nomad, record.parked, run))) return;
    const reader =
      readers.get(job) ??
      new TaskLogs(nomad, (task, line) => (heard.add(record.id), onLine(record, task, line)), WHOLE);
    readers.set(job, reader);
    await view.refreshAllocationsOf(job);
    const rank = ({ group }: Allocation): number => ORDER.indexOf(scriptOf(group));
    for (const allocation of view.allocationsWithEndedOf(job).toSorted((a, b) => rank(a) - rank(b)))
      await reader.read([allocation], last);
  };
  const isOver = (record: NodeRecord): boolean =>
    (hasFailed(record) || record.state === 'done') &&
    (!records.run || sameDigests(digestsIn(record), records.run.work));

  for (let last = false; !last;) {
    const ended = node !== undefined && chosen().length > 0 && chosen().every(isOver);
    last = !follow || ended || !(await isLive());
    for (const record of chosen().filter(mayHaveOutput)) await read(record, last || hasFailed(record));
    if (!last) await clock.sleep(FOLLOW_MS, services.signal).then(journal.refresh);
  }
  const silent = chosen().filter((record) => !heard.has(record.id) && (node !== undefined || hasFailed(record)));
  if (silent.length === 0 && heard.size === 0) return [`no node of ${name} has output in Nomad: ${KEPT}`];
  return eachAtOnce(
    silent,
    async (record) => `${record.name} has no output to show: ${whySilent(record, await view.refreshNode(record.id))}`,
  );
}

const KEPT = "Nomad has a script's output only while the node has its turn, or has failed";

const mayHaveOutput = (record: NodeRecord): boolean => Boolean(attemptOf(record) ?? record.ahead) || hasFailed(record);

function whySilent(record: NodeRecord, node: Node | undefined): string {
  if (record.parked)
    return node?.status === 'ready'
      ? 'its scripts have printed nothing'
      : `it is ${node?.status ?? 'gone'}, and the output is on its disk`;
  return (record.local ?? (hasFailed(record) && attemptOf(record)))
    ? "its scripts have no job in Nomad, as under runOn: 'executor'; see the output or the report of the run"
    : KEPT;
}
