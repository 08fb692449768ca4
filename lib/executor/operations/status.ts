import { readLease } from '../../journal/lease';
import { toFlat } from '../../journal/node-format';
import type { RunRecords } from '../../journal/run-records';
import { naturalOrder } from '../../model/collections';
import { sameWork } from '../../model/node-record';
import type { RunStatus, Status } from '../../model/status';
import type { Services } from '../services';
import { partsFor } from './command';
import { openRun } from './named';

export async function status(services: Services, name?: string): Promise<Status> {
  const { journal, records } = partsFor(services, name ?? '');
  const [lease] = await Promise.all([
    readLease(services.nomad.variables),
    name === undefined ? journal.refresh() : openRun(journal, name),
  ]);
  return {
    version: 1,
    lease: lease && { run: lease.run, holder: lease.holder, renewedAt: lease.renewedAt },
    runs: (name === undefined ? journal.runs() : [records]).map(statusOf).sort((a, b) => naturalOrder(a.name, b.name)),
  };
}

/** Whether the apply that was given this ticket got to its end. */
export async function hasFinished(services: Services, name: string, ticket: string): Promise<boolean> {
  const { journal, records } = partsFor(services, name);
  await journal.open(name);
  return records.run?.ticket === ticket && (records.run.status === 'done' || records.run.status === 'released');
}

function statusOf({ name, run, abort, pause, approvals, nodes, surges, presences }: RunRecords): RunStatus {
  return {
    name,
    run,
    aborted: abort !== undefined,
    paused: pause,
    approvals: approvals.size > 0 ? [...approvals.values()].sort((a, b) => a.after - b.after) : undefined,
    nodes: [...nodes.values()]
      .map(toFlat)
      .map((record) => ({ ...record, current: !run || !record.work || sameWork(record.work, run.work) }))
      .sort((a, b) => naturalOrder(a.name, b.name)),
    processes: presences.size > 0 ? [...presences.values()] : undefined,
    surged: [...surges.values()].map((surge) => surge.job),
  };
}
