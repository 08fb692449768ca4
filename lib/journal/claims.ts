// Who has which node or job. A process keeps its claims in its lease, so they end when it does. It writes a claim before
// it looks at those of the others, so of two that race, at least one sees the other.
import { createHash } from 'node:crypto';
import type { Items, Place, Variables } from '../clients/variables';
import type { Batching } from '../model/batching';
import { type Clock, randomId } from '../model/clock';
import type { NodeRef } from '../model/cluster';
import { slug } from '../model/digest';
import type { WorkDigests } from '../model/node-record';
import { Lease, type LeaseTerms, type StoredLease } from './lease';
import { EVERYTHING, KEY_LENGTH, LEASES, type Owner, Owners, type Purpose, PURPOSES } from './owners';

/** Who a process is to the others. */
export interface Identity {
  /** Tells apart the commands that share a name. */
  readonly scope?: string;
  readonly work?: WorkDigests;
  /** It waits for no other process of its name and scope. */
  readonly unqueued?: boolean;
}

interface Settings extends Pick<LeaseTerms, 'run' | 'holder' | 'ms' | 'onLost'> {
  readonly variables: Variables;
  readonly clock: Clock;
  readonly batching: Batching;
}

interface OwnClaim {
  /** How many parts of this process rely on it. */
  users: number;
  readonly written: Promise<void>;
  /** Somebody else had it too when it was written. */
  rival?: Promise<Owner | undefined>;
}

/** So that all fit one variable. */
const MOST_CLAIMS = 12_800;

/** A subject is a node's ID, or a job's key. */
const keyOf = (subject: string): string =>
  createHash('sha256').update(subject).digest('base64url').slice(0, KEY_LENGTH);

const placeOf = (run: string, ...more: (string | false | undefined)[]): Place => ({
  ...LEASES,
  path: `${LEASES.path}/${[slug(run), ...more].filter(Boolean).join('-')}`,
});

export class Claims {
  readonly owners: Owners;
  private lease?: Lease;
  /** Those of dead processes, while this one cleans up after them. */
  private readonly borrowed = new Set<Lease>();
  private readonly own: Record<Purpose, Map<string, OwnClaim>> = {
    turn: new Map(),
    script: new Map(),
    move: new Map(),
  };
  private readonly publish: () => Promise<void>;
  private readonly publishInTime: () => Promise<unknown>;

  constructor(private readonly settings: Settings) {
    const { variables, clock, batching } = settings;
    this.owners = new Owners(variables, clock, batching);
    this.publish = batching.shared(async () => {
      await this.lease?.publish();
      await this.owners.refresh();
    });
    this.publishInTime = batching.shared(async () => this.lease?.renew());
  }

  get held(): boolean {
    return this.lease?.held ?? false;
  }

  /** Nobody can have taken it over yet. It is for a write that should rather be left out than wait at the fence. */
  get surelyHeld(): boolean {
    return this.held && this.lease?.fresh === true;
  }

  get lost(): boolean {
    return this.lease?.lost !== undefined;
  }

  /** A large run that is alone saves requests by holding on to its jobs. The first renewal after that lets them go. */
  get keepsClaims(): boolean {
    return this.settings.batching.manyInFlight && this.owners.alive.length === 0;
  }

  /** Takes this process's lease, or takes it back after `offer`. It gives up once `worthWaitingFor` says no. */
  async acquire(
    { scope, work, unqueued }: Identity,
    signal: AbortSignal,
    worthWaitingFor: (holder: StoredLease) => boolean,
  ): Promise<boolean> {
    const { variables, clock, run } = this.settings;
    if (this.held) return true;
    const place = { ...LEASES, path: this.owners.ownPath ?? placeOf(run, scope, unqueued && randomId(clock)).path };
    const startedAt = String(clock.date());
    const items = (): Items => ({ startedAt, ...work, ...(scope && { scope }), ...this.items() });
    this.lease ??= new Lease(variables, clock, { ...this.settings, place, items });
    if (!(await this.lease.acquire(signal, worthWaitingFor))) return false;
    this.owners.ownPath = place.path;
    return true;
  }

  /** For a long wait, during which another process of the same run may take it up. */
  async offer(): Promise<void> {
    await this.lease?.offer();
  }

  /** During an offer: whether nobody has taken it up. */
  async isStillOurs(): Promise<boolean> {
    return this.held || ((await this.lease?.renew()) ?? false);
  }

  async release(): Promise<void> {
    await this.lease?.release();
  }

  /** Awaited before each change to the cluster. */
  async fence(): Promise<void> {
    await this.lease?.fence();
    for (const lease of this.borrowed) await lease.fence();
  }

  /** Does a task under the lease of a run that has no process, so that none starts meanwhile. */
  async inPlaceOf(
    run: string,
    scope: string | undefined,
    signal: AbortSignal,
    task: () => Promise<void>,
  ): Promise<void> {
    const { variables, clock } = this.settings;
    const terms = { ...this.settings, run, place: placeOf(run, scope), items: (): Items => (scope ? { scope } : {}) };
    const lease = new Lease(variables, clock, terms);
    if (!(await lease.acquire(signal, () => false))) return;
    this.borrowed.add(lease);
    try {
      await task();
    } finally {
      this.borrowed.delete(lease);
      await lease.release();
      await this.owners.refresh();
    }
  }

  /** Another process that has claimed it, as of the last look. A node's turn and its scripts exclude each other. */
  holderOf(purpose: Purpose, subject: string): Owner | undefined {
    const others = this.owners.alive;
    if (others.length === 0) return undefined;
    const key = keyOf(subject);
    const has = (keys: ReadonlySet<string>): boolean => keys.has(key) || keys.has(EVERYTHING);
    return others.find(({ claims }) =>
      purpose === 'move' ? has(claims.move) : has(claims.turn) || has(claims.script),
    );
  }

  /** The run of another process in whose turn a node is. */
  turnOn({ id }: NodeRef): string | undefined {
    const key = keyOf(id);
    return this.owners.alive.find(({ claims }) => claims.turn.has(key) || claims.turn.has(EVERYTHING))?.run;
  }

  /** Writes the claims, and then reads those of the others. The caller must look whether it has a rival. */
  async stake(purpose: Purpose, subjects: readonly string[]): Promise<void> {
    await Promise.all(new Set(subjects.map((subject) => this.add(purpose, subject).written)));
  }

  /** For another part of this process that relies on claims which it has already. Each part drops its own. */
  share(purpose: Purpose, subjects: readonly string[]): void {
    for (const subject of subjects) this.add(purpose, subject);
  }

  /** Gives who has it instead, if it is not ours now. */
  async take(purpose: Purpose, subject: string): Promise<Owner | undefined> {
    const isNew = (): boolean => !this.own[purpose].has(keyOf(subject));
    if (isNew() && this.holderOf(purpose, subject)) await this.owners.refresh();
    const known = isNew() && this.holderOf(purpose, subject);
    if (known) return known;
    const claim = this.add(purpose, subject);
    const rival = await (claim.rival ??= claim.written.then(() => this.holderOf(purpose, subject)));
    if (rival) this.drop(purpose, [subject]);
    return rival;
  }

  drop(purpose: Purpose, subjects: readonly string[]): void {
    const claims = this.own[purpose];
    const { size } = claims;
    for (const key of subjects.map((subject) => keyOf(subject))) {
      const claim = claims.get(key);
      if (claim && --claim.users === 0 && !(purpose === 'move' && this.keepsClaims)) claims.delete(key);
    }
    if (claims.size < size && !this.keepsClaims) void this.publishInTime();
  }

  private add(purpose: Purpose, subject: string): OwnClaim {
    const key = keyOf(subject);
    const claim = this.own[purpose].get(key) ?? { users: 0, written: this.publish() };
    claim.users++;
    this.own[purpose].set(key, claim);
    return claim;
  }

  private items(): Items {
    if (!this.keepsClaims) for (const [key, { users }] of this.own.move) if (users === 0) this.own.move.delete(key);
    let room = MOST_CLAIMS;
    const text = (keys: ReadonlyMap<string, unknown>): string =>
      (room -= keys.size) < 0 ? EVERYTHING : [...keys.keys()].join('');
    return Object.fromEntries(
      PURPOSES.flatMap((each) => (this.own[each].size > 0 ? [[each, text(this.own[each])]] : [])),
    );
  }
}
