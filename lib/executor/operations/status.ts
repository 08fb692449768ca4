import { readLease } from '../../journal/lease';
import type { Ledger } from '../../journal/ledger';
import { naturalOrder } from '../../model/collections';
import { sameWork } from '../../model/progress';
import type { RunStatus, Status } from '../../model/status';
import type { Services } from '../services';
import { Session } from '../session';
import { openRun } from './named';

export async function status(services: Services, name?: string): Promise<Status> {
  const session = new Session(services, name ?? '');
  const [lease] = await Promise.all([
    readLease(services.nomad.variables),
    name === undefined ? session.journal.refresh() : openRun(session),
  ]);
  const ledgers = name === undefined ? session.journal.ledgers() : [session.ledger];
  return {
    version: 1,
    lease: lease && { run: lease.run, holder: lease.holder, renewedAt: lease.renewedAt },
    runs: ledgers.map(statusOf).sort((a, b) => naturalOrder(a.name, b.name)),
  };
}

/** Whether the apply that was given this ticket got to its end. */
export async function hasFinished(services: Services, name: string, ticket: string): Promise<boolean> {
  const { journal, ledger } = new Session(services, name);
  await journal.open(name);
  return ledger.run?.ticket === ticket && (ledger.run.status === 'done' || ledger.run.status === 'released');
}

function statusOf({ name, run, abort, nodes, surges }: Ledger): RunStatus {
  return {
    name,
    run,
    aborted: abort !== undefined,
    nodes: [...nodes.values()]
      .map((record) => ({ ...record, current: !run || !record.work || sameWork(record.work, run.work) }))
      .sort((a, b) => naturalOrder(a.name, b.name)),
    surged: [...surges.values()].map((surge) => surge.job),
  };
}
