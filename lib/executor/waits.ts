import type { Mirror } from '../cluster/mirror';
import type { Policy } from '../manifest/policy';
import { Bell, childController, eachAtOnce } from '../model/async';
import type { Batching } from '../model/batching';
import type { Clock } from '../model/clock';
import type { Allocation } from '../model/cluster';
import { Problem } from '../model/finding';
import { formatDuration } from '../model/words';
import type { Reporter } from './reporter';

export interface Wait {
  /** What is being waited for, in a few words. */
  readonly subject: string;
  /** The nodes and jobs whose changes may end it. */
  readonly keys?: readonly string[];
  /** Whether a change to one of their allocations is worth a look. Without it, each is. */
  readonly wakesFor?: (allocation: Allocation) => boolean;
  /** For what no event announces. */
  readonly everyMs?: number | (() => number);
  readonly deadline?: number | (() => number);
  /** It is usually over in a moment, so it is announced only if it is not. */
  readonly quiet?: boolean;
}

/** Gives what is still missing, or nothing once the wait is over. */
export type Missing = () => string | undefined | Promise<string | undefined>;

interface Uses {
  readonly clock: Clock;
  readonly batching: Batching;
  readonly view: Pick<Mirror, 'listen'>;
  readonly reporter: Pick<Reporter, 'emit'>;
}

const LONGEST_SLEEP_MS = 60_000;
const QUIET_MS = 2000;

const valueOf = (value: number | (() => number)): number => (typeof value === 'number' ? value : value());

/** Waits that say what they wait for, and that can all be ended at once. */
export class Waits {
  /** One listener on the signal serves them all, since adding one takes longer the more there are. */
  private readonly bells = new Set<Bell>();
  private going: AbortController;

  constructor(
    private readonly use: Uses,
    parent?: AbortSignal,
  ) {
    this.going = this.newController(parent);
  }

  /** Aborts, with the reason, when no more work may start. Every wait then throws that reason. */
  get signal(): AbortSignal {
    return this.going.signal;
  }

  readonly stop = (reason: unknown): void => this.going.abort(reason);

  /** Lets waits work again after a stop, for cleaning up. */
  carryOn(): void {
    this.going = this.newController();
  }

  /** Waits that end with these, or earlier. */
  part(): Waits {
    return new Waits(this.use, this.signal);
  }

  /** Gives what was still missing at the deadline, or nothing if the wait ended in time. */
  async until(wait: Wait, check: Missing): Promise<string | undefined> {
    const { subject, keys = [], wakesFor, everyMs = Infinity, deadline = Infinity } = wait;
    const { clock, batching, view, reporter } = this.use;
    const { signal } = this;
    const quietUntil = wait.quiet ? clock.now() + QUIET_MS : 0;
    const bell = new Bell(clock);
    const stopListening = view.listen(keys, (allocation) => {
      if (!allocation || !wakesFor || wakesFor(allocation)) batching.stagger(bell.ring);
    });
    let said: string | undefined;
    this.bells.add(bell);
    try {
      for (;;) {
        signal.throwIfAborted();
        const reason = await check();
        const [now, end] = [clock.now(), valueOf(deadline)];
        if (reason === undefined || now >= end) return reason;
        if (reason !== said && now >= quietUntil)
          reporter.emit({ type: 'waiting', subject, reason: (said = reason), usual: wait.quiet });
        const next = now < quietUntil ? Math.min(quietUntil, end) : end;
        await bell.wait(Math.min(valueOf(everyMs), next - now, LONGEST_SLEEP_MS));
      }
    } finally {
      this.bells.delete(bell);
      bell.silence();
      stopListening();
      if (said !== undefined) reporter.emit({ type: 'waiting', subject });
    }
  }

  /** Does a task for each item at once. When one fails, the others start nothing more. */
  async together<T>(items: Iterable<T>, task: (item: T) => Promise<unknown>): Promise<void> {
    await eachAtOnce(items, (item) =>
      task(item).catch((error: unknown) => {
        this.stop(error);
        throw error;
      }),
    );
  }

  private newController(parent?: AbortSignal): AbortController {
    const controller = childController(parent);
    controller.signal.addEventListener('abort', () => this.bells.forEach((bell) => bell.ring()));
    return controller;
  }
}

/** For a wait that has reached the policy's deadline. */
export function haltUnlessForcing(policy: Policy, subject: string, reason: string, remedy: string): void {
  if (policy.onDeadline !== 'force') haltAtDeadline(policy, subject, reason, remedy);
}

/** No deadline parts a copy from its data, or overrules its owner. */
export function haltAtDeadline(policy: Policy, subject: string, reason: string, remedy: string): never {
  const message = `the deadline of ${formatDuration(policy.deadline)} passed while waiting for ${subject}`;
  throw Problem.of({ code: 'deadline', subject, message, details: [reason], remedy });
}
