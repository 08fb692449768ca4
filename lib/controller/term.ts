// What a controller does while it leads: it watches the cluster, and has a keeper for each run.
import type { Place } from '../clients/variables';
import { HANDOVERS } from '../journal/controller-places';
import { inJournal } from '../journal/formats';
import type { Lease } from '../journal/lease';
import { folderOf } from '../journal/run-records';
import { allOf } from '../model/async';
import { naturalOrder } from '../model/collections';
import type { RunOverview } from '../model/controller';
import { digest } from '../model/digest';
import type { MaybeAssignment } from './assignment';
import { Assignments } from './assignments';
import type { Contact } from './contact';
import { paceOf, type Host } from './host';
import { Keeper } from './keeper';

interface Uses {
  readonly host: Host;
  readonly lease: Lease;
  readonly contact: Contact;
  /** Ends the term. */
  readonly signal: AbortSignal;
}

type Listing = ReadonlyMap<string, number>;

export class Term {
  private readonly keepers = new Map<string, Keeper>();
  private readonly keeping = new Set<Promise<void>>();
  private readonly assignments: Assignments;
  private journal: Listing = new Map();

  constructor(private readonly use: Uses) {
    this.assignments = new Assignments(use.host, (byName) => this.assign(byName));
  }

  get runs(): RunOverview[] {
    return [...this.keepers.values()].map(({ overview }) => overview).sort((a, b) => naturalOrder(a.name, b.name));
  }

  /** Until the signal aborts, and every pass has wound down. */
  async serve(): Promise<void> {
    await allOf(
      this.watch(HANDOVERS, this.assignments.refresh),
      this.watch(inJournal('runs/'), (listing) => this.takeJournal(listing)),
      this.watchNodes(),
    );
    await Promise.all(this.keeping);
  }

  private assign(byName: ReadonlyMap<string, MaybeAssignment>): void {
    for (const [name, keeper] of this.keepers) keeper.assign(byName.get(name));
    for (const [name, given] of byName) if (!this.keepers.has(name)) this.startKeeper(name, given);
  }

  private startKeeper(name: string, given: MaybeAssignment): void {
    const { host, signal, lease } = this.use;
    const keeper = new Keeper({ host, signal, confirm: () => allOf(lease.fence(), this.assignments.refresh()) }, name);
    this.keepers.set(name, keeper);
    keeper.assign(given);
    const keeping = keeper.keep(() => this.keepers.delete(name)).finally(() => this.keeping.delete(keeping));
    this.keeping.add(keeping);
  }

  /** So that `resume` and `retry` take effect at once. */
  private takeJournal(listing: Listing): void {
    for (const [name, keeper] of this.keepers) {
      const { path: folder } = inJournal(`${folderOf(name)}/`);
      const pagesIn = (all: Listing): string => String([...all].filter(([path]) => path.startsWith(folder)));
      if (pagesIn(listing) !== pagesIn(this.journal)) keeper.poke();
    }
    this.journal = listing;
  }

  private watch(place: Place, onChange: (listing: Listing) => unknown): Promise<void> {
    const { host, signal } = this.use;
    const pace = paceOf(host.own);
    let seen = { index: 0, listing: '' };
    return this.repeat(pace.rest, async () => {
      const { index, variables } = await host.own.nomad.variables.awaitChange(place, {
        index: seen.index,
        ms: pace.watch,
        signal,
      });
      const listing = digest([...variables]);
      if (listing !== seen.listing) await onChange(variables);
      seen = { index, listing };
    });
  }

  /** A node may have joined or returned, or another run may have let go of one. */
  private watchNodes(): Promise<void> {
    const { own } = this.use.host;
    let seen: string | undefined;
    return this.repeat(paceOf(own).election, async () => {
      const now = digest([await own.nomad.nodesIndex(), [...this.journal]]);
      if (now !== seen) for (const keeper of this.keepers.values()) keeper.poke();
      seen = now;
    });
  }

  private async repeat(restMs: number, task: () => Promise<void>): Promise<void> {
    const { host, signal, contact } = this.use;
    while (!signal.aborted) {
      const worked = await task().then(
        () => true,
        (error: unknown) => void (signal.aborted || contact.failed(error)),
      );
      if (worked) contact.made();
      await host.own.clock.sleep(worked ? restMs : paceOf(host.own).standby, signal);
    }
  }
}
