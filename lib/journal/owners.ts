// The processes that are at work in a region. Each has a lease, and is alive for as long as it renews that.
import { clamp } from 'es-toolkit';
import type { Variables } from '../clients/variables';
import { eachAtOnce } from '../model/async';
import type { Batching } from '../model/batching';
import type { Clock } from '../model/clock';
import type { WorkDigests } from '../model/node-record';
import { cannotList, inJournal } from './formats';
import { readLease, type StoredLease } from './lease';

/** Format 3 has a variable under this path for each process. Formats 1 and 2 have one, at the path itself. */
export const LEASES = inJournal('lease');
const CLOCKS_DIFFER_MS = 5000;

/** Why a process has claimed something: a node for its `turn` or for a `script` beside its work, or a job to `move` it. */
export const PURPOSES = ['turn', 'script', 'move'] as const;
export type Purpose = (typeof PURPOSES)[number];
/** In place of more claims than a variable can hold. */
export const EVERYTHING = '*';
/** Claims are stored side by side, each as a digest of this length. */
export const KEY_LENGTH = 5;

export interface Owner extends StoredLease {
  readonly scope?: string;
  readonly work?: WorkDigests;
  /** By its own wall clock. */
  readonly startedAt: number;
  readonly claims: Readonly<Record<Purpose, ReadonlySet<string>>>;
  /** It shares the region with no other process. */
  readonly hasRegion: boolean;
}

interface Sighting {
  readonly owner: Owner;
  /** Since when its lease has been seen unchanged. */
  since: number;
}

export class Owners {
  /** One list, and a read of each lease that has changed. */
  readonly refresh: () => Promise<void>;
  onChange?: () => void;
  /** Set by a process that has a lease itself. It removes those of the dead, who can then never renew them. */
  ownPath?: string;
  private readonly seen = new Map<string, Sighting>();
  private lookedAt = 0;
  private answeredAt = 0;

  constructor(
    private readonly variables: Variables,
    private readonly clock: Clock,
    batching: Batching,
  ) {
    this.refresh = batching.shared(() => this.look());
  }

  /** All but this process that have a lease, dead or alive. */
  get listed(): Owner[] {
    return [...this.seen.values()].map(({ owner }) => owner);
  }

  /** One that has died counts until it has been seen not to renew for a whole lease. */
  get alive(): Owner[] {
    const isAlive = (sighting: Sighting): boolean => this.ownPath !== undefined || !this.isOverdue(sighting);
    return [...this.seen.values()].filter(isAlive).map(({ owner }) => owner);
  }

  /** For a command that looks once and changes nothing, and so can only go by the wall clock. */
  get likelyAlive(): Owner[] {
    if (this.ownPath) return this.alive;
    return this.alive.filter(({ renewedAt, ms }) => this.clock.date() - renewedAt < ms + CLOCKS_DIFFER_MS);
  }

  private isOverdue({ owner, since }: Sighting): boolean {
    return this.lookedAt - since >= owner.ms;
  }

  private async look(): Promise<void> {
    const { variables, clock, seen } = this;
    const askedAt = clock.now();
    const listed = await variables.list(LEASES);
    // A list that the token may not make is empty, which would read as "nobody else is at work".
    if (this.ownPath && listed.size === 0 && (await variables.read({ ...LEASES, path: this.ownPath })))
      if ((await variables.list(LEASES)).size === 0) throw cannotList();
    // Nobody can renew while Nomad is away, so only time in which we could look counts.
    for (const each of seen.values()) {
      const half = each.owner.ms / 2;
      // It then has at least half a lease left, in which to renew.
      if (clock.now() - this.answeredAt > half + 2000)
        each.since = clock.now() - clamp(this.answeredAt - each.since, 0, half);
    }
    this.answeredAt = clock.now();
    this.lookedAt = askedAt;
    let changed = false;
    await eachAtOnce(new Set([...listed.keys(), ...seen.keys()]), async (path) => {
      const [place, known] = [{ ...LEASES, path }, seen.get(path)];
      if (known && known.owner.index === listed.get(path) && path !== this.ownPath) {
        if (!this.ownPath || !this.isOverdue(known)) return;
        await variables.remove(place, known.owner.index);
      }
      const lease = listed.has(path) && path !== this.ownPath ? await readLease(variables, place) : undefined;
      if (lease) seen.set(path, { owner: ownerOf(path, lease), since: clock.now() });
      else seen.delete(path);
      changed ||= Boolean(lease ?? known);
    });
    if (changed) this.onChange?.();
  }
}

function ownerOf(path: string, lease: StoredLease): Owner {
  const { scope, revision, job, turn, script, move } = lease.items;
  const keys = (text = ''): Set<string> => new Set(text.match(new RegExp(`.{1,${KEY_LENGTH}}`, 'g')));
  const claims = { turn: keys(turn), script: keys(script), move: keys(move) };
  const work = revision && job ? { revision, job } : undefined;
  return {
    ...lease,
    startedAt: Number(lease.items.startedAt) || 0,
    scope,
    work,
    claims,
    hasRegion: path === LEASES.path,
  };
}
