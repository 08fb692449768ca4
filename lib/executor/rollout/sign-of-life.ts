// A process without the lease shows in the journal that it lives, so that `abort` and `drain --monitor` can find it.
import type { Journal } from '../../journal/journal';
import type { Lease } from '../../journal/lease';
import type { RunRecords } from '../../journal/run-records';
import { childController } from '../../model/async';
import type { Clock } from '../../model/clock';
import { canonicalJson } from '../../model/digest';
import type { RunSpec } from '../run-spec';
import type { Waits } from '../waits';
import { abortedProblem } from './journal-watch';

interface Uses {
  readonly spec: RunSpec;
  readonly clock: Clock;
  readonly journal: Journal;
  readonly records: RunRecords;
  readonly lease: Lease;
  readonly waits: Waits;
  readonly leaseMs: number;
}

/** Most waits for the lease are over sooner, and are not worth a write. */
const QUIET_MS = 500;
const POLL_MS = 2000;

export class SignOfLife {
  private queued = false;
  private writing: Promise<void> = Promise.resolve();
  private readonly ended = childController();
  private written = false;

  constructor(private readonly use: Uses) {}

  /** For the wait before anything has begun. An `abort` during it ends the command. */
  async whileQueued(task: () => Promise<void>): Promise<void> {
    const { clock, journal, records, waits } = this.use;
    const before = canonicalJson(records.abort ?? null);
    const checkFlag = (): void => {
      if (records.abort && canonicalJson(records.abort) !== before) throw abortedProblem(records.name);
    };
    const over = childController(waits.signal);
    const watch = async (): Promise<void> => {
      for (await clock.sleep(QUIET_MS, over.signal); !over.signal.aborted; await clock.sleep(POLL_MS, over.signal)) {
        await journal.refresh();
        checkFlag();
        await this.beat();
      }
    };
    this.queued = true;
    const watching = watch().catch(waits.stop);
    try {
      await task();
    } finally {
      over.abort();
      await watching;
      this.queued = false;
    }
    checkFlag();
  }

  /** From now on, whenever it has no lease. */
  keepUp(): void {
    const { clock, lease, leaseMs } = this.use;
    const { signal } = this.ended;
    const loop = async (): Promise<void> => {
      for (; !signal.aborted && !lease.lost; await clock.sleep(Math.min(POLL_MS, leaseMs / 4), signal)) {
        // The run's own writes report a lasting failure.
        await (lease.held ? this.clear() : this.beat()).catch(() => undefined);
      }
    };
    this.writing = loop();
  }

  async end(): Promise<void> {
    this.ended.abort();
    await this.writing;
    if (this.written) await this.clear().catch(() => undefined);
  }

  private async beat(): Promise<void> {
    const { spec, clock, records, leaseMs: ms } = this.use;
    const { digests, scope } = spec;
    const last = this.written ? records.presenceOf(scope) : undefined;
    if (last && Math.abs(clock.date() - last.at) < ms / 4) return;
    this.written = true;
    await records.setPresence(scope, { work: digests, scope, queued: this.queued || undefined, at: clock.date(), ms });
  }

  /** Also that of a process that was killed. One that lives writes it again. */
  private async clear(): Promise<void> {
    const { spec, records } = this.use;
    this.written = false;
    if (records.presenceOf(spec.scope)) await records.setPresence(spec.scope, undefined);
  }
}
