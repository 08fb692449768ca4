import { ApiError } from '../clients/http';
import type { Items, Place, Variables } from '../clients/variables';
import { childController, coalesce } from '../model/async';
import { randomId, type Clock } from '../model/clock';
import { Problem } from '../model/finding';
import { checkFormat, inJournal, JOURNAL_FORMAT } from './formats';

export const DEFAULT_LEASE_MS = 30_000;
export const LEASE_PLACE = inJournal('lease');
const UNFENCED = { fenced: false, skipsQueue: true };

export interface LeaseHolder {
  readonly run: string;
  readonly holder: string;
  readonly renewedAt: number;
}

interface Stored extends LeaseHolder {
  readonly id: string;
  readonly ms: number;
  readonly index: number;
}

export async function readLease(variables: Variables, place = LEASE_PLACE): Promise<Stored | undefined> {
  const variable = await variables.read(place, UNFENCED);
  if (!variable) return undefined;
  checkFormat(place, variable.items);
  const { run = '', holder = '', id = '', ms, renewedAt } = variable.items;
  return {
    run,
    holder,
    id,
    ms: Number(ms) || DEFAULT_LEASE_MS,
    renewedAt: Number(renewedAt) || 0,
    index: variable.index,
  };
}

export interface LeaseTerms {
  readonly run: string;
  readonly holder: string;
  readonly ms: number;
  readonly onLost: (problem: Problem) => void;
  /** For a lease other than the one to move work: where it is, how often a successor looks, and what else it holds. */
  readonly variant?: { readonly place: Place; readonly pollMs: number; readonly items: Items };
}

/**
 * The right to move work in a region. No two machines' clocks are compared: a successor takes over once it has itself
 * seen no renewal for a whole lease, and the holder stops changing things after half of one.
 */
export class Lease {
  lost?: Problem;
  private readonly id: string;
  private readonly place: Place;
  private index = 0;
  /** When the latest renewal that is known to be stored was sent, by both clocks. */
  private renewed = { now: -Infinity, date: 0 };
  /** The latest few, of which one may turn out to be stored though its answer was lost. */
  private sent: Lease['renewed'][] = [];
  private renewing?: AbortController;

  constructor(
    private readonly variables: Variables,
    private readonly clock: Clock,
    private readonly terms: LeaseTerms,
  ) {
    this.id = randomId(clock, 16);
    this.place = terms.variant?.place ?? LEASE_PLACE;
  }

  get held(): boolean {
    return this.renewing !== undefined && !this.lost;
  }

  /** Waits its turn. It gives up, with `false`, once `worthWaitingFor` a holder says no. */
  async acquire(signal: AbortSignal, worthWaitingFor: (holder: LeaseHolder) => boolean): Promise<boolean> {
    let seen = { index: 0, at: 0 };
    for (;;) {
      signal.throwIfAborted();
      const current = await readLease(this.variables, this.place);
      if (current && current.index !== seen.index) seen = { index: current.index, at: this.clock.now() };
      const left = current && current.id !== this.id ? seen.at + current.ms - this.clock.now() : 0;
      if (current && left > 0) {
        if (!worthWaitingFor(current)) return false;
        await this.clock.sleep(Math.min(left, this.terms.variant?.pollMs ?? Math.min(current.ms / 8, 2000)), signal);
      } else if (current?.id === this.id) {
        // The answer to our own write was lost.
        this.adopt(current);
        break;
      } else if (await this.write(current?.index ?? 0, {})) break;
    }
    this.renewing = childController();
    void this.keepRenewing(this.renewing.signal);
    return true;
  }

  /** Passes while changes may be made: under a fresh lease, or with none by intent. */
  async fence(): Promise<void> {
    const since = this.clock.now();
    while (this.held && !this.fresh) {
      if (await this.renew()) continue;
      if (!this.variables.patience.lasts(since)) this.lose('Nomad did not answer its renewals');
      else await this.clock.sleep(250);
    }
    if (this.lost) throw this.lost;
  }

  async release(): Promise<void> {
    if (!this.held) return;
    this.renewing?.abort();
    this.renewing = undefined;
    // A renewal may still be on its way, and then changes the index once more.
    for (;;) {
      const current = await readLease(this.variables, this.place);
      if (current?.id !== this.id) return;
      await this.variables.remove(this.place, current.index, UNFENCED);
    }
  }

  /** The steady clock stands still while a machine is suspended, and the wall clock may be set back. */
  private get fresh(): boolean {
    const { now, date } = this.renewed;
    return Math.max(this.clock.now() - now, this.clock.date() - date) < this.terms.ms / 2;
  }

  private async keepRenewing(signal: AbortSignal): Promise<void> {
    for (;;) {
      await this.clock.sleep(this.terms.ms / 5, signal);
      if (signal.aborted) return;
      await this.renew();
    }
  }

  private readonly renew = coalesce(async (): Promise<boolean> => {
    const once = { once: true, timeoutMs: Math.max(1000, this.terms.ms / 4) };
    try {
      if (!this.held || (await this.write(this.index, once))) return true;
      const current = await readLease(this.variables, this.place);
      // It is still ours if the answer to an earlier renewal was lost.
      if (current?.id === this.id) this.adopt(current);
      else if (this.held) this.lose(current ? `${current.holder} has taken it for ${current.run}` : 'it is gone');
    } catch (error) {
      if (!(error instanceof ApiError && error.transient)) this.lose(String(error));
    }
    return false;
  });

  private async write(cas: number, manner: object): Promise<boolean> {
    const { run, holder, ms } = this.terms;
    const sent = { now: this.clock.now(), date: this.clock.date() };
    this.sent = [...this.sent.slice(-3), sent];
    const items = { format: JOURNAL_FORMAT, run, holder, id: this.id, ms: String(ms), renewedAt: String(sent.date) };
    const index = await this.variables.write(this.place, { ...this.terms.variant?.items, ...items }, cas, {
      ...UNFENCED,
      ...manner,
    });
    if (index === undefined) return false;
    this.index = index;
    this.renewed = sent;
    return true;
  }

  private adopt({ index, renewedAt }: Stored): void {
    this.index = index;
    this.renewed = this.sent.find(({ date }) => date === renewedAt) ?? this.renewed;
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
