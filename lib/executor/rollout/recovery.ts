import { ApiError } from '../../clients/http';
import type { Nomad } from '../../clients/nomad';
import type { ConsulView } from '../../cluster/consul-view';
import type { View } from '../../cluster/view';
import type { Journal } from '../../journal/journal';
import type { Lease, LeaseHolder } from '../../journal/lease';
import type { RunRecords } from '../../journal/run-records';
import { eachAtOnce } from '../../model/async';
import type { Clock } from '../../model/clock';
import { warning } from '../../model/finding';
import { command } from '../../model/shell';
import { count } from '../../model/words';
import type { Cordons } from '../cordons/cordons';
import { openAfterOthersMaintenance } from '../cordons/others-maintenance';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { Reporter } from '../reporter';
import type { Waits } from '../waits';
import { restoreJob } from '../workloads/surge-edit';

interface Uses {
  readonly name: string;
  readonly nomad: Nomad;
  readonly view: View;
  readonly consul?: ConsulView;
  readonly clock: Clock;
  readonly journal: Journal;
  readonly lease: Lease;
  readonly reporter: Reporter;
  readonly waits: Waits;
  readonly cordons: Cordons;
  readonly parkedJobs: ParkedJobs;
}

/** Takes over from whoever moved work before. */
export class Recovery {
  constructor(private readonly use: Uses) {}

  /** With `only`, gives `false` at once if a run of another name holds it. */
  async takeLease(only?: string): Promise<boolean> {
    const { lease, reporter, waits } = this.use;
    let waited = false;
    const wait = ({ run, holder }: LeaseHolder): boolean => {
      if (only !== undefined && run !== only) return false;
      const reason = `the run ${run} holds it, on ${holder}; if that has died, it is taken over when it runs out`;
      if (!waited) reporter.emit({ type: 'waiting', subject: 'the lease', reason });
      return (waited = true);
    };
    try {
      return await lease.acquire(waits.signal, wait);
    } finally {
      if (waited) reporter.emit({ type: 'waiting', subject: 'the lease' });
    }
  }

  /**
   * Undoes what must not outlive a run's process: edits to other people's jobs, cordons on nodes that were only
   * waiting, and open gates of tasks that have started. Nodes that it had taken out stay its own.
   */
  async recover(scope?: string): Promise<void> {
    const { name, clock, journal, lease, reporter } = this.use;
    await journal.refresh();
    for (const records of journal.runs()) {
      const orphaned = [...records.surges.values()].filter(({ unleased }) =>
        unleased ? clock.date() > unleased.until || (records.name === name && unleased.scope === scope) : lease.held,
      );
      await eachAtOnce(orphaned, async (surge) => {
        await restoreJob(this.use, records, surge);
        reporter.restored(`restored ${surge.job}, which ${records.name} was surging when it stopped`);
      });
      if (lease.held) await openAfterOthersMaintenance(this.use, records);
      if (lease.held && records.run?.status === 'running') await this.takeOverFrom(records);
    }
    if (lease.held) await eachAtOnce(journal.runs(), (records) => this.closeGatesOf(records));
  }

  /** The job may be in a namespace that is closed to this token, which is no reason to stop. */
  private async closeGatesOf(records: RunRecords): Promise<void> {
    const { reporter, parkedJobs } = this.use;
    await eachAtOnce(records.nodes.values(), async ({ name, state, parked }) => {
      if (state !== 'running' || !parked) return;
      await parkedJobs.closeGatesOfStartedTasks(parked).catch((error: unknown) => {
        if (!(error instanceof ApiError && error.denied)) throw error;
        const message = `this token may not close a gate that ${records.name} may have left open on ${name}, so a reboot there could repeat its task`;
        const remedy = `with that run's token, run it again or \`${command('abort', records.name)}\``;
        reporter.addFinding(warning({ code: 'gate-open', subject: name, message, remedy }));
      });
    });
  }

  private async takeOverFrom(records: RunRecords): Promise<void> {
    const { clock, reporter, cordons } = this.use;
    const waiting = [...records.nodes.values()].filter(
      ({ hold }) => hold?.kind === 'waiting' || hold?.kind === 'releasing',
    );
    await cordons.endAll(waiting, records);
    const opened = waiting.length > 0 ? `, and opened its ${count(waiting.length, 'waiting node')}` : '';
    const took = `took over from ${records.name}, whose process had ended${opened}`;
    if (opened) reporter.restored(took);
    else reporter.say(took);
    const message = 'its process ended in the middle';
    await records.updateRun((run) => ({
      ...run,
      status: 'halted',
      message,
      mayGoOn: true,
      waitingFor: undefined,
      updatedAt: clock.date(),
    }));
  }
}
