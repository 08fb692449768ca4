import { changes, type Change } from '../clients/event-stream';
import { ApiError } from '../clients/http';
import type { Nomad } from '../clients/nomad';
import { Bell, childController } from '../model/async';
import type { Batching } from '../model/batching';
import type { Clock } from '../model/clock';
import { messageOf } from '../model/words';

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
const AUDITS_PER_LOOK_AT_NAMESPACES = 3;
/** Far longer than any answer can be on its way. */
const FORGET_EVERY_MS = 10 * 60_000;
const REFUSED_STREAM_RETRY_MS = 60_000;
/** From 1.11.2 Nomad denies a stream by a 200 and then silence, so this many in a row count as a refusal. */
const MOST_SILENT_STREAMS = 3;
/** A stream that is served starts with a heartbeat. */
const FIRST_LINE_MS = 10_000;

/** Hears of the cluster's changes by one event stream, and by lists whenever that is broken. */
export class Follower {
  /** Told once if no events are to be had. */
  onNoEvents?: (why: string) => void;
  private readonly bell: Bell;
  private resumeAt = 0;
  private heardUpTo = 0;
  private heardAt = 0;
  private streaming = false;
  private refused = false;
  /** Ends the present stream. */
  private closer?: AbortController;
  /** From 1.9.6 a stream tells only of the namespaces that there were when it opened. */
  private namespacesIndex?: number;
  /** A reload makes up for the breaks before it. */
  private breaks = 0;
  private breaksMadeUp = 0;

  constructor(private readonly use: Uses) {
    this.bell = new Bell(use.clock);
  }

  /** Whether every change is being heard of. */
  get current(): boolean {
    return this.streaming && !this.closer?.signal.aborted && this.breaks === this.breaksMadeUp;
  }

  /** A change may have been missed, so a reload is due. */
  readonly noteBreak = (): void => void this.breaks++;

  /** Resolves after the first load, and goes on until `signal` aborts. */
  async follow(signal: AbortSignal): Promise<void> {
    // The stream opens first, so that no change falls between it and the lists.
    this.resumeAt = await this.use.nomad.nodesIndex();
    void this.keepStreaming(signal);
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

  /** Whether the stream tells of every namespace that there is now. If one has come since, it is opened again. */
  async coversNamespaces(): Promise<boolean> {
    const { closer, namespacesIndex: known } = this;
    if (known === undefined) return false;
    const index = await this.use.nomad.namespacesIndex();
    if (index !== undefined && index > known) closer?.abort();
    return index !== undefined && index <= known;
  }

  private async keepStreaming(signal: AbortSignal): Promise<void> {
    const { nomad, clock } = this.use;
    for (let silent = 0, isFirst = true; !signal.aborted; isFirst = false) {
      const closer = childController(signal);
      const { reached, error } = await this.stream(closer);
      const isOurDoing = closer.signal.aborted;
      silent = this.streaming ? 0 : silent + Number(reached);
      this.streaming = false;
      closer.abort();
      if (isOurDoing) continue;
      // Lists stand in until it is open again.
      if (isFirst) this.bell.ring();
      // A line that is too long would come again at once.
      const isPlain = reached && error instanceof ApiError && (error.denied || error.status === 200);
      const isRefused = (isPlain || silent >= MOST_SILENT_STREAMS) && !nomad.http.renewToken();
      if (isRefused) {
        this.onNoEvents?.(error instanceof ApiError ? error.text : error ? messageOf(error) : 'it stays empty');
        this.onNoEvents = undefined;
        this.refused = true;
      }
      await clock.sleep(isRefused ? REFUSED_STREAM_RETRY_MS : 1000, signal);
    }
  }

  /** Takes in one stream, to its end. `reached` is whether Nomad answered just before, so that no outage is to blame. */
  private async stream(closer: AbortController): Promise<{ reached: boolean; error?: unknown }> {
    const { nomad, clock, batching, followed } = this.use;
    const attempt = childController(closer.signal);
    const { signal } = attempt;
    const stopTimer = clock.after(FIRST_LINE_MS, () => attempt.abort(new Error('it stays empty')));
    let reached = false;
    try {
      // Stale, since the stream's server goes by what it knows itself.
      this.namespacesIndex = await nomad.namespacesIndex({ stale: true, once: true, signal });
      this.closer = closer;
      reached = true;
      for await (const batch of changes(nomad.http, this.resumeAt, signal)) {
        stopTimer();
        if (!this.streaming) this.streamHasOpened();
        for (const change of batch) {
          followed.take(change);
          this.resumeAt = change.index;
        }
        this.heardUpTo = this.resumeAt;
        this.heardAt = clock.now();
        // Whoever waits then looks once at many changes.
        await batching.gather(STREAM_QUIET_MS / 2);
      }
      return { reached };
    } catch (error) {
      return { reached, error };
    } finally {
      stopTimer();
    }
  }

  private streamHasOpened(): void {
    this.streaming = true;
    this.refused = false;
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
      // A break is short, but a refusal may last for the whole run.
      const listsEveryMs = (1000 + followed.countAllocations() / 10) * (this.refused ? 3 : 1);
      await this.bell.wait(this.current ? AUDIT_EVERY_MS : listsEveryMs);
      if (signal.aborted) return;
      // The run's own requests report a lasting failure.
      await (this.current ? this.audit(turn) : this.reload()).catch(this.noteBreak);
    }
  }

  private async audit(turn: number): Promise<void> {
    await this.use.followed.audit(turn);
    if (turn % AUDITS_PER_LOOK_AT_NAMESPACES === 0) await this.coversNamespaces();
  }

  private async reload(): Promise<void> {
    const { breaks } = this;
    await this.use.followed.reload();
    this.breaksMadeUp = breaks;
  }
}
