// Undoes what must not outlive a process: edits to other people's jobs, cordons on nodes that were only waiting, and open
// gates of tasks that have started. Nodes that it had taken out stay its run's.
import { ApiError } from '../../clients/http';
import type { Identity } from '../../journal/claims';
import type { StoredLease } from '../../journal/lease';
import type { Owner } from '../../journal/owners';
import type { RunRecords } from '../../journal/run-records';
import { allOf, eachAtOnce } from '../../model/async';
import { isInterruption, Problem, warning } from '../../model/finding';
import { isEmptying, type NodeRecord, onlySteers } from '../../model/node-record';
import { command } from '../../model/shell';
import { count } from '../../model/words';
import type { Cordons } from '../cordons/cordons';
import { openAfterOthersMaintenance } from '../cordons/others-maintenance';
import type { Kit } from '../kit';
import type { LeftCommands } from '../node-job/left-commands';
import type { ParkedJobs } from '../node-job/parked-jobs';
import { restoreJob } from '../workloads/surge-edit';

interface Uses extends Kit {
  readonly cordons: Cordons;
  readonly parkedJobs: ParkedJobs;
  readonly leftCommands: LeftCommands;
}

const POLL_MS = 1000;

export class Recovery {
  private identity?: Identity;
  /** Those after which this token may not clean up. */
  private readonly beyondUs = new Set<string>();

  constructor(private readonly use: Uses) {}

  /** Unless it is `unqueued`, it waits for any process of the same name and scope, and for one that shares the region with none. */
  async takeLease(identity: Identity): Promise<void> {
    const { claims, reporter, waits } = this.use;
    let waited = false;
    const wait = (owner: StoredLease): true => {
      if (!waited) reporter.emit({ type: 'waiting', subject: 'the lease', reason: describeHolder(owner) });
      return (waited = true);
    };
    try {
      await claims.acquire((this.identity = identity), waits.signal, wait);
    } finally {
      if (waited) reporter.emit({ type: 'waiting', subject: 'the lease' });
    }
    if (!identity.unqueued) await this.outwait(({ hasRegion }) => hasRegion);
  }

  /** Until those processes have ended, or have been found dead. */
  async outwait(which: (owner: Owner) => boolean): Promise<void> {
    const { claims, waits } = this.use;
    await waits.until({ subject: 'the lease', everyMs: POLL_MS }, async () => {
      await claims.owners.refresh();
      const owner = claims.owners.alive.find(which);
      return owner && describeHolder(owner);
    });
  }

  /** For a process that has just taken its lease: after the one that had it before, and after any other that is dead. */
  async afterAll(): Promise<void> {
    const { journal, records } = this.use;
    await journal.refresh();
    const { scope } = this.identity ?? {};
    if (!this.isAlive(records, scope)) await this.undo(records, scope);
    await this.afterOthers();
    await eachAtOnce(journal.runs(), (run) => openAfterOthersMaintenance(this.use, run));
  }

  /** Reads the journal and the leases anew. */
  async afterOthers(): Promise<void> {
    const { journal, records, claims, waits } = this.use;
    // In this order, since a process has its lease before it writes anything.
    await journal.refresh();
    const isOwn = (run: RunRecords, scope?: string): boolean => run === records && scope === this.identity?.scope;
    const left = journal
      .runs()
      .flatMap((run) => [...scopesWithLeftovers(run)].flatMap((scope) => (isOwn(run, scope) ? [] : [{ run, scope }])));
    // A newcomer may be waiting for a claim that we only hold on to.
    const isMoving = (run: RunRecords): boolean =>
      [...run.nodes.values()].some((record) => isEmptying(record) && !isOwn(run, record.hold?.scope));
    if (left.length + claims.owners.alive.length > 0 || journal.runs().some(isMoving)) await claims.owners.refresh();
    for (const { run, scope } of left) {
      if (this.isAlive(run, scope) || this.beyondUs.has(`${run.name} ${scope}`)) continue;
      await claims.inPlaceOf(run.name, scope, waits.signal, async () => {
        await journal.refresh();
        await this.undo(run, scope).catch((error: unknown) => this.giveUp(run, scope, error));
      });
    }
    await this.use.leftCommands.remove();
  }

  private isAlive({ name }: RunRecords, scope: string | undefined): boolean {
    return this.use.claims.owners.alive.some((owner) => owner.run === name && owner.scope === scope);
  }

  private async undo(records: RunRecords, scope: string | undefined): Promise<void> {
    const { clock, reporter, cordons } = this.use;
    await eachAtOnce(
      [...records.surges.values()].filter((surge) => surge.scope === scope),
      async (surge) => {
        await restoreJob(this.use, records, surge);
        reporter.restored(`restored ${surge.job}, which ${records.name} was surging when it stopped`);
      },
    );
    const nodes = [...records.nodes.values()];
    const waiting = nodes.filter(({ hold }) => hold && onlySteers(hold) && hold.scope === scope);
    await allOf(
      cordons.endAll(waiting, records),
      eachAtOnce(nodes, (record) => this.closeGates(records, record)),
    );
    const opened = waiting.length > 0 ? `, and opened its ${count(waiting.length, 'waiting node')}` : '';
    const took = `took over from ${records.name}, whose process had ended${opened}`;
    if (opened) reporter.restored(took);
    if (!isRunning(records, scope)) return;
    if (!opened) reporter.say(took);
    const ended = { message: 'its process ended in the middle', waitingFor: undefined, updatedAt: clock.date() };
    await records.updateRun((run) => ({ ...run, ...ended, status: 'halted', mayGoOn: true }));
  }

  /** The job may be in a namespace that is closed to this token, which is no reason to stop. */
  private async closeGates(records: RunRecords, { name, state, parked }: NodeRecord): Promise<void> {
    const { reporter, parkedJobs } = this.use;
    if (state !== 'running' || !parked) return;
    await parkedJobs.closeGatesOfStartedTasks(parked).catch((error: unknown) => {
      if (!(error instanceof ApiError && error.denied)) throw error;
      const message = `this token may not close a gate that ${records.name} may have left open on ${name}, so a reboot there could repeat its task`;
      reporter.addFinding(warning({ code: 'gate-open', subject: name, message, remedy: withItsToken(records) }));
    });
  }

  /** Another run's trouble is no reason to stop this one. */
  private giveUp(records: RunRecords, scope: string | undefined, error: unknown): void {
    if (!(error instanceof Problem) || error.findings.some(isInterruption)) throw error;
    this.beyondUs.add(`${records.name} ${scope}`);
    const message = `could not clean up after ${records.name}, whose process has ended: ${error.findings[0]?.message}`;
    this.use.reporter.addFinding(
      warning({ code: 'not-restored', subject: records.name, message, remedy: withItsToken(records) }),
    );
  }
}

const describeHolder = ({ run, holder }: StoredLease): string =>
  `the run ${run} holds it, on ${holder}; if that has died, it is taken over when it runs out`;

const withItsToken = ({ name }: RunRecords): string =>
  `with that run's token, run it again or \`${command('abort', name)}\``;

const isRunning = ({ run }: RunRecords, scope: string | undefined): boolean =>
  run?.status === 'running' && run.scope === scope;

function scopesWithLeftovers(records: RunRecords): Set<string | undefined> {
  const { run, surges, nodes } = records;
  const scopes = new Set([...surges.values()].map(({ scope }) => scope));
  if (run?.status === 'running') scopes.add(run.scope);
  for (const { hold } of nodes.values()) if (hold && onlySteers(hold)) scopes.add(hold.scope);
  return scopes;
}
