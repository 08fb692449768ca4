import type { Ledger } from '../journal/ledger';
import { eachAtOnce } from '../model/async';
import { isReady } from '../model/cluster';
import { count } from '../model/words';
import { reopen } from './holds';
import type { Run } from './run';
import type { Session } from './session';
import { restoreJob } from './surge-edit';

/** Waits for the lease, and then mends what a dead holder left. */
export async function takeTurn(run: Run): Promise<void> {
  if (run.leased) await run.takeLease();
  await run.journal.refresh();
  await recover(run, run.scope);
}

/**
 * Undoes what must not outlive a run's process: edits to other people's jobs, and cordons on nodes that were only
 * waiting. Nodes that it had taken out stay its own.
 */
export async function recover(session: Session, scope?: string): Promise<void> {
  const { lease, clock } = session;
  for (const ledger of session.journal.ledgers()) {
    const orphaned = [...ledger.surges.values()].filter(({ unleased }) =>
      unleased ? clock.now() > unleased.until || (ledger === session.ledger && unleased.scope === scope) : lease.held,
    );
    await eachAtOnce(orphaned, async (surge) => {
      await restoreJob(session, surge, ledger);
      session.say(`restored ${surge.job}, which ${ledger.name} was surging when it stopped`);
    });
    if (lease.held) await openAfterConsul(session, ledger);
    if (lease.held && ledger.run?.status === 'running') await openWaitingNodes(session, ledger);
  }
}

/** A node that any run closed for its Consul maintenance is opened by the first to see that end. */
export async function openAfterConsul(session: Session, ledger: Ledger): Promise<void> {
  const closed = [...ledger.nodes.values()].filter(
    ({ id, hold }) => hold === 'consul' && isReady(session.view.nodes.get(id)),
  );
  const inMaintenance = closed.length > 0 ? await session.consul?.foreignMaintenance() : undefined;
  await eachAtOnce(
    closed.filter(({ id }) => inMaintenance?.has(id) === false),
    (record) => reopen(session, record, ledger),
  );
}

async function openWaitingNodes(session: Session, ledger: Ledger): Promise<void> {
  const waiting = [...ledger.nodes.values()].filter(({ hold }) => hold === 'waiting' || hold === 'releasing');
  await eachAtOnce(waiting, (record) => reopen(session, record, ledger));
  const opened = waiting.length > 0 ? `, and opened its ${count(waiting.length, 'waiting node')}` : '';
  session.say(`took over from ${ledger.name}, whose process had ended${opened}`);
  const message = 'its process ended in the middle';
  if (ledger.run) await ledger.setRun({ ...ledger.run, status: 'halted', message, updatedAt: session.clock.now() });
}
