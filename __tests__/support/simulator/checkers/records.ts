import type { Alloc, Fact, Node } from '../state';

export const LEASES = 'nomad-maintenance/lease';

const folderOf = (run: string): string => run.replace(/[^\w-]+/g, '-').slice(0, 16);

/** What the runs have written down. A checker asks it whose a node is, which the cluster itself does not show. */
export class Records {
  /** By a run's folder without its digest, and then by path. */
  private readonly pages = new Map<string, Map<string, Record<string, string>>>();
  private readonly leases = new Map<string, { run?: string; own: boolean }>();

  private readonly unknown = new Set<string>();

  readonly observe = (fact: Fact): void => {
    if (fact.type !== 'variable') return;
    const { path, items = {}, by } = fact;
    if (path.startsWith(LEASES) && fact.items && !this.leases.get(by.name)?.own)
      this.leases.set(by.name, { run: by.run, own: path !== LEASES });
    const folder = /\/runs\/([^/]+)-\w{8}\/\d+$/.exec(path)?.[1];
    if (folder) this.pages.set(folder, (this.pages.get(folder) ?? new Map()).set(path, items));
    for (const key in folder ? items : {}) if (items[key]!.includes('"state":"unknown"')) this.unknown.add(key);
  };

  /** Whether an older release has worked on the run. Those share one lease, and have other defaults. */
  isOlder(run: string): boolean {
    return [...this.leases.values()].some((lease) => lease.run === run && !lease.own);
  }

  holds(run: string, node: Node): boolean {
    return this.entry(run, node).includes('"hold":');
  }

  /** Whether any run holds it for more than to steer work past it. */
  isTaken({ id }: Node): boolean {
    const pages = [...this.pages.values()].flatMap((each) => [...each.values()]);
    return pages.some((items) => /"hold":(\{[^}]*"kind":)?"(wave|kept|consul)"/.test(items[`node:${id}`] ?? ''));
  }

  /** Whether a run other than this one has written down that it stops this very copy. */
  isStoppedByAnother(run: string, { id }: Alloc): boolean {
    const pages = [...this.pages].flatMap(([folder, each]) => (folder === folderOf(run) ? [] : [...each.values()]));
    return pages.some((items) =>
      Object.entries(items).some(([key, json]) => key.startsWith('gaps:') && json.includes(`"last":"${id}"`)),
    );
  }

  /** Whether a run could not tell how a task there went, or even whether it began. */
  wasUnknown({ id }: Node): boolean {
    return this.unknown.has(`node:${id}`);
  }

  stateOf(run: string, node: Node): string {
    return /"state":"(\w+)"/.exec(this.entry(run, node))?.[1] ?? '';
  }

  private entry(run: string, { id }: Node): string {
    const pages = this.pages.get(folderOf(run))?.values() ?? [];
    return [...pages].map((items) => items[`node:${id}`]).find(Boolean) ?? '';
  }
}
