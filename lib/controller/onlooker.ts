// What the cluster has stored of the controller's runs. It is read only while somebody looks at the page.
import type { Services } from '../executor/services';
import { readLeader } from '../journal/controller-leader';
import { readNamedNote } from '../journal/controller-notes';
import { NOTES } from '../journal/controller-places';
import { liveViewOf } from '../journal/displays';
import { JOURNAL_ROOT } from '../journal/formats';
import { History } from '../journal/history';
import { Journal } from '../journal/journal';
import type { RunRecords } from '../journal/run-records';
import { ofRevision, readServices, turnsOf } from '../journal/story';
import { coalesce, eachAtOnce } from '../model/async';
import { Batching } from '../model/batching';
import { naturalOrder } from '../model/collections';
import type { NodeCounts, Overview, RunOverview } from '../model/controller';
import { slug } from '../model/digest';
import { Problem } from '../model/finding';
import type { PastTurn } from '../model/history';
import type { LiveView } from '../model/live';
import { digestsIn, hasFailed, isUndo, sameDigests } from '../model/node-record';
import type { Story } from '../model/story';

export interface Seen {
  readonly overview: Overview;
  /** By name, for the runs whose present revision has begun. */
  readonly stories: ReadonlyMap<string, { readonly story: Story; readonly live?: LiveView }>;
}

/** A value, and the variables that it was read from. */
type Kept = Map<string, { readonly from: string; readonly value: unknown }>;

const MOST_STORIES = 50;
const FORGET_AFTER_MS = 60_000;

export class Onlooker {
  readonly look = coalesce(() => this.read());
  private kept: Kept = new Map();
  private journal?: Journal;
  private pages: readonly string[] = [];
  private looks = 0;

  constructor(
    private readonly own: Pick<Services, 'nomad' | 'clock' | 'signal'>,
    private readonly controller: { readonly overview: Overview },
  ) {}

  private async read(): Promise<Seen> {
    const { nomad, clock, signal } = this.own;
    const { variables } = nomad;
    const looks = ++this.looks;
    void clock.sleep(FORGET_AFTER_MS, signal).then(() => looks === this.looks && this.forget());
    const listing = await variables.list(JOURNAL_ROOT);
    // A journal does not notice that pages are deleted.
    if (this.pages.some((path) => !listing.has(path))) this.forget();
    this.pages = [...listing.keys()].filter((path) => path.startsWith(`${JOURNAL_ROOT.path}runs/`));
    const journal = (this.journal ??= new Journal(variables, new Batching(clock)));
    const versions = versionsIn(listing);
    const { overview } = this.controller;
    const [noted, leader] = overview.leads
      ? [overview.runs]
      : await Promise.all([this.readNotes(), readLeader(variables, clock.date())]);

    const told = new Set(noted.toSorted((a, b) => isQuiet(a) - isQuiet(b)).slice(0, MOST_STORIES));
    const stories = new Map<string, { story: Story; live?: LiveView }>();
    const runs = await eachAtOnce(noted, async (given) => {
      if (!told.has(given)) return given;
      const { name } = given;
      const anew = <T>(kind: string, read: () => Promise<T>, also?: unknown): Promise<T | undefined> => {
        const key = `${kind}/${slug(name)}`;
        return versions.has(key)
          ? this.cached(key, `${versions.get(key)} ${String(also)}`, read)
          : Promise.resolve(undefined);
      };
      await anew('runs', () => journal.openOnly(name));
      const records = journal.records(name);
      const run = { ...(overview.leads ? given : withRecords(given, records)), pausing: records.pause };
      if (!hasBegun(run, records)) return run;
      const [wanted, beganAt] = [ofRevision(records), records.run?.beganAt];
      const [archived = [], services = { services: [] }, live] = await Promise.all([
        anew('history', (): Promise<PastTurn[]> => new History(variables, name).readLatest(wanted), beganAt),
        anew('health', () => readServices(variables, records), beganAt),
        run.state === 'running' ? anew('live', () => liveViewOf(variables, name).read()) : undefined,
      ]);
      stories.set(name, { story: { startedAt: beganAt, ...turnsOf(records, archived, wanted), ...services }, live });
      return { ...run, nodes: run.nodes ?? countsIn(records), expectedEnd: records.run?.expectedEnd };
    });
    return { overview: { ...overview, runs, leaderPage: leader?.page }, stories };
  }

  private async readNotes(): Promise<RunOverview[]> {
    const { variables } = this.own.nomad;
    const notes = await eachAtOnce(await variables.list(NOTES), ([path, index]) =>
      this.cached(path, String(index), () => readNamedNote(variables, { ...NOTES, path })),
    );
    return notes
      .flatMap((note) => note ?? [])
      .map(({ name, note }) => ({ name, ...note }))
      .sort((a, b) => naturalOrder(a.name, b.name));
  }

  /** What is damaged costs the page only that part. The keeper reports it. */
  private async cached<T>(key: string, from: string, read: () => Promise<T>): Promise<T | undefined> {
    const known = this.kept.get(key);
    if (known?.from === from) return known.value as T;
    const value = await read().catch((error: unknown) => {
      if (error instanceof Problem && error.findings.every(({ code }) => code.startsWith('journal-'))) return undefined;
      throw error;
    });
    this.kept.set(key, { from, value });
    return value;
  }

  private forget(): void {
    this.kept = new Map();
    this.journal = undefined;
  }
}

const isQuiet = ({ state }: RunOverview): number => Number(state === 'done' || state === 'scheduled');

/** By kind and run, as in `history/RUN`: a text that changes with any of its variables. */
function versionsIn(listing: ReadonlyMap<string, number>): Map<string, string> {
  const versions = new Map<string, string>();
  for (const [path, index] of listing) {
    const key = path.slice(JOURNAL_ROOT.path.length).split('/', 2).join('/');
    versions.set(key, `${versions.get(key) ?? ''} ${index}`);
  }
  return versions;
}

/** Whether the records are of the revision that the controller has now, and not of the one before. */
function hasBegun({ revision }: RunOverview, { run, handed }: RunRecords): boolean {
  if (!run || run.revision !== revision) return false;
  return !handed || (handed.scheduled ? handed.work.job === run.work.job : sameDigests(handed.work, run.work));
}

/** What the leader knows from its assignment, and from its look at the cluster. */
function withRecords(noted: RunOverview, records: RunRecords): RunOverview {
  const { run, handed } = records;
  const { revision, work } = (handed?.scheduled ? run : (handed ?? run)) ?? {};
  return { ...noted, revision, undo: isUndo(work) || undefined, by: handed?.source ? undefined : handed?.by };
}

function countsIn({ run, nodes }: RunRecords): NodeCounts {
  const all = [...nodes.values()];
  const failed = all.filter(hasFailed).length;
  const done = all.filter(
    (record) =>
      record.state === 'drained' || (record.state === 'done' && run && sameDigests(digestsIn(record), run.work)),
  ).length;
  const left = run?.status === 'done' ? 0 : Math.max(0, (run?.groupSize ?? 0) - done - failed);
  return { done, failed, left, skipped: 0 };
}
