import { changes, type Change } from '../clients/event-stream';
import { ApiError } from '../clients/http';
import type { Nomad } from '../clients/nomad';
import { Bell } from '../model/async';
import type { Batching } from '../model/batching';
import type { Clock } from '../model/clock';

/** What a follower keeps true. */
export interface Followed {
  readonly take: (change: Change) => void;
  /** Reads everything again from Nomad's lists. */
  readonly reload: () => Promise<void>;
  /** Reads one of the nodes and jobs that are being waited for, and another at the next turn. */
  readonly audit: (turn: number) => Promise<unknown>;
  readonly forgetOld: () => void;
  readonly countAllocations: () => number;
}

interface Uses {
  readonly nomad: Nomad;
  readonly clock: Clock;
  readonly batching: Batching;
  readonly followed: Followed;
}

const STREAM_OPENS_WITHIN_MS = 2000;
const STREAM_QUIET_MS = 200;
const LARGE_WAVE_WAITS_MS = 1000;
const AUDIT_EVERY_MS = 5000;
/** Far longer than any answer can be on its way. */
const FORGET_EVERY_MS = 10 * 60_000;
const DENIED_STREAM_RETRY_MS = 60_000;

/** Hears of the cluster's changes by one event stream, and by lists whenever that is broken. */
export class Follower {
  /** Told once if the token may not have events. */
  onStreamDenied?: (error: ApiError) => void;
  private readonly bell: Bell;
  private heardUpTo = 0;
  private heardAt = 0;
  private streaming = false;
  private streamDenied = false;
  /** A reload makes up for the breaks before it. */
  private breaks = 0;
  private breaksMadeUp = 0;

  constructor(private readonly use: Uses) {
    this.bell = new Bell(use.clock);
  }

  /** Whether every change is being heard of. */
  get current(): boolean {
    return this.streaming && this.breaks === this.breaksMadeUp;
  }

  /** A change may have been missed, so a reload is due. */
  readonly noteBreak = (): void => void this.breaks++;

  /** Resolves after the first load, and goes on until `signal` aborts. */
  async follow(signal: AbortSignal): Promise<void> {
    // The stream opens first, so that no change falls between it and the lists.
    void this.stream(await this.use.nomad.nodesIndex(), signal);
    signal.addEventListener('abort', () => (this.bell.ring(), this.bell.silence()));
    await this.bell.wait(STREAM_OPENS_WITHIN_MS);
    this.bell.silence();
    await this.reload();
    void this.keepAuditing(signal);
  }

  /**
   * Whether the stream has told of every change up to `index`. One small request for a table's index then stands in for
   * a read of each job or node, which a large wave cannot afford. It waits for as long as events keep coming.
   */
  async catchUp(index: number): Promise<boolean> {
    const { clock, batching } = this.use;
    // In a large wave, the reads that follow a miss cost far more than a longer wait.
    const until = batching.manyInFlight ? clock.now() + LARGE_WAVE_WAITS_MS : 0;
    while (this.heardUpTo < index && clock.now() < Math.max(until, this.heardAt + STREAM_QUIET_MS)) {
      await clock.sleep(STREAM_QUIET_MS / 10);
    }
    return this.current && this.heardUpTo >= index;
  }

  private async stream(from: number, signal: AbortSignal): Promise<void> {
    const { nomad, clock, batching, followed } = this.use;
    for (let index = from; !signal.aborted;) {
      let restMs = 1000;
      try {
        for await (const batch of changes(nomad.http, index, signal)) {
          if (!this.streaming) this.streamHasOpened();
          for (const change of batch) {
            followed.take(change);
            index = change.index;
          }
          this.heardUpTo = index;
          this.heardAt = clock.now();
          // Whoever waits then looks once at many changes.
          await batching.gather(STREAM_QUIET_MS / 2);
        }
      } catch (error) {
        // Lists stand in until it is open again.
        if (error instanceof ApiError && error.denied && !nomad.http.renewToken()) {
          if (!this.streamDenied) this.onStreamDenied?.(error);
          this.streamDenied = true;
          restMs = DENIED_STREAM_RETRY_MS;
        }
      }
      this.streaming = false;
      await clock.sleep(restMs, signal);
    }
  }

  private streamHasOpened(): void {
    this.streaming = true;
    this.noteBreak();
    this.bell.ring();
  }

  /** Nomad sends no event for what it deletes, so what is being waited for is also read, slowly and in turn. */
  private async keepAuditing(signal: AbortSignal): Promise<void> {
    const { clock, followed } = this.use;
    for (let turn = 0, forgotAt = clock.now(); !signal.aborted; turn++) {
      if (clock.now() - forgotAt > FORGET_EVERY_MS) {
        followed.forgetOld();
        forgotAt = clock.now();
      }
      // A break is short, but a denial lasts for the whole run.
      const listsEveryMs = (1000 + followed.countAllocations() / 10) * (this.streamDenied ? 3 : 1);
      await this.bell.wait(this.current ? AUDIT_EVERY_MS : listsEveryMs);
      if (signal.aborted) return;
      // The run's own requests report a lasting failure.
      await (this.current ? followed.audit(turn) : this.reload()).catch(this.noteBreak);
    }
  }

  private async reload(): Promise<void> {
    const { breaks } = this;
    await this.use.followed.reload();
    this.breaksMadeUp = breaks;
  }
}
