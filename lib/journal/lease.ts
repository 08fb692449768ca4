import { ApiError } from '../clients/http';
import type { Items, Place, Variables } from '../clients/variables';
import { childController, coalesce } from '../model/async';
import { type Clock, randomId } from '../model/clock';
import { Problem } from '../model/finding';
import { checkFormat, JOURNAL_FORMAT } from './formats';

export const DEFAULT_LEASE_MS = 30_000;
const UNFENCED = { fenced: false, skipsQueue: true };

export interface StoredLease {
  readonly run: string;
  readonly holder: string;
  readonly renewedAt: number;
  readonly id: string;
  readonly ms: number;
  /** Its holder only waits, so a successor may take it at once. */
  readonly offered: boolean;
  readonly index: number;
  readonly items: Items;
}

export async function readLease(variables: Variables, place: Place): Promise<StoredLease | undefined> {
  const variable = await variables.read(place, UNFENCED);
  if (!variable) return undefined;
  const { items, index } = variable;
  checkFormat(place, items);
  const { run = '', holder = '', id = '' } = items;
  const [ms, renewedAt] = [Number(items.ms) || DEFAULT_LEASE_MS, Number(items.renewedAt) || 0];
  return { run, holder, id, ms, renewedAt, offered: items.offered === 'true', index, items };
}

export interface LeaseTerms {
  readonly place: Place;
  readonly run: string;
  readonly holder: string;
  readonly ms: number;
  readonly onLost: (problem: Problem) => void;
  /** What else its variable holds, as of each write. */
  readonly items?: () => Items;
  /** How often a successor looks. */
  readonly pollMs?: number;
}

/**
 * A variable that one process keeps renewing. No two machines' clocks are compared: a successor takes over once it has
 * itself seen no renewal for a whole lease, and the holder stops changing things after half of one.
 */
export class Lease {
  lost?: Problem;
  private readonly id: string;
  private index = 0;
  /** When the latest renewal that is known to be stored was sent, by both clocks. */
  private renewed = { now: -Infinity, date: 0, serial: 0 };
  /** The latest few, of which one may turn out to be stored though its answer was lost. */
  private sent: Lease['renewed'][] = [];
  private renewing?: AbortController;
  private offered = false;

  constructor(
    private readonly variables: Variables,
    private readonly clock: Clock,
    private readonly terms: LeaseTerms,
  ) {
    this.id = randomId(clock, 16);
  }

  /** One that is on offer does not count. */
  get held(): boolean {
    return this.renewing !== undefined && !this.lost && !this.offered;
  }

  /** Waits its turn. It gives up, with `false`, once `worthWaitingFor` a holder says no. */
  async acquire(signal: AbortSignal, worthWaitingFor: (holder: StoredLease) => boolean): Promise<boolean> {
    const { variables, clock, terms } = this;
    await this.stopRenewing();
    this.offered = false;
    for (let seen = { index: 0, at: 0 }; ;) {
      signal.throwIfAborted();
      const current = await readLease(variables, terms.place);
      if (current && current.index !== seen.index) seen = { index: current.index, at: clock.now() };
      const left = current && current.id !== this.id && !current.offered ? seen.at + current.ms - clock.now() : 0;
      if (current && left > 0) {
        if (!worthWaitingFor(current)) return false;
        await clock.sleep(Math.min(left, terms.pollMs ?? Math.min(current.ms / 8, 2000)), signal);
      } else if (current?.id === this.id && !current.offered) {
        // The answer to our own write was lost.
        this.adopt(current);
        break;
      } else if (await this.write(current?.index ?? 0, {})) break;
    }
    this.renewing = childController();
    void this.keepRenewing(this.renewing.signal);
    return true;
  }

  /** Lets a successor take it at once, until it is acquired again. It is taken back whenever it falls free. */
  async offer(): Promise<void> {
    if (this.lost) throw this.lost;
    this.offered = true;
    await this.renew();
  }

  /** Passes while changes may be made: under a fresh lease, or with none by intent. */
  fence(): Promise<void> {
    return this.renewUntil(() => this.fresh);
  }

  /** Resolves once Nomad has its items as they are now. */
  publish(): Promise<void> {
    const asked = this.sent.at(-1)?.serial ?? 0;
    return this.renewUntil(() => this.renewed.serial > asked);
  }

  async release(): Promise<void> {
    if (this.lost || this.sent.length === 0) return;
    await this.stopRenewing();
    // A renewal whose answer was lost may still be on its way, and then changes the index once more.
    for (let tries = 0; tries < 5; tries++) {
      const current = await readLease(this.variables, this.terms.place);
      if (current?.id !== this.id) return;
      await this.variables.remove(this.terms.place, current.index, UNFENCED);
    }
  }

  /** One try, which never throws. Gives whether this process has the lease. */
  readonly renew = coalesce(async (): Promise<boolean> => {
    const once = { once: true, timeoutMs: Math.max(1000, this.terms.ms / 4) };
    try {
      if (!this.renewing || this.lost) return false;
      if (await this.write(this.index, once)) return true;
      const current = await readLease(this.variables, this.terms.place);
      // It is still ours if the answer to an earlier renewal was lost.
      if (current?.id === this.id) this.adopt(current);
      else if (this.offered) this.index = 0;
      else if (this.held) this.lose(current ? `${current.holder} has taken it` : 'another run took it for dead');
    } catch (error) {
      if (!(error instanceof ApiError && error.transient)) this.lose(String(error));
    }
    return false;
  });

  /** The steady clock stands still while a machine is suspended, and the wall clock may be set back. */
  get fresh(): boolean {
    const { now, date } = this.renewed;
    return Math.max(this.clock.now() - now, this.clock.date() - date) < this.terms.ms / 2;
  }

  private async renewUntil(enough: () => boolean): Promise<void> {
    const since = this.clock.now();
    while (this.held && !enough() && !(await this.renew())) {
      if (!this.variables.patience.lasts(since)) this.lose('Nomad did not answer its renewals');
      else await this.clock.sleep(250);
    }
    if (this.lost) throw this.lost;
  }

  private async keepRenewing(signal: AbortSignal): Promise<void> {
    for (;;) {
      await this.clock.sleep(this.terms.ms / 5, signal);
      if (signal.aborted) return;
      await this.renew();
    }
  }

  /** Resolves when no renewal is under way. */
  private async stopRenewing(): Promise<void> {
    this.renewing?.abort();
    this.renewing = undefined;
    await this.renew();
  }

  private async write(cas: number, manner: object): Promise<boolean> {
    const { place, run, holder, ms } = this.terms;
    const sent = { now: this.clock.now(), date: this.clock.date(), serial: (this.sent.at(-1)?.serial ?? 0) + 1 };
    this.sent = [...this.sent.slice(-3), sent];
    const items = {
      ...this.terms.items?.(),
      ...{ format: JOURNAL_FORMAT, run, holder, id: this.id, ms: String(ms), renewedAt: String(sent.date) },
      serial: String(sent.serial),
      ...(this.offered && { offered: 'true' }),
    };
    const index = await this.variables.write(place, items, cas, { ...UNFENCED, ...manner });
    if (index === undefined) return false;
    this.index = index;
    this.renewed = sent;
    return true;
  }

  private adopt({ index, items }: StoredLease): void {
    this.index = index;
    this.renewed = this.sent.find(({ serial }) => String(serial) === items.serial) ?? this.renewed;
  }

  private lose(why: string): void {
    this.renewing?.abort();
    this.lost ??= Problem.of({
      code: 'lease-lost',
      subject: this.terms.run,
      message: `this process has lost the lease, and changes nothing more: ${why}`,
      remedy: 'run the same command again to resume',
    });
    this.terms.onLost(this.lost);
  }
}
