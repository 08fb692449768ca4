import { foldersOf, hasDisk } from '../hosts/data';
import { isTerminal, NOMAD, type Actor, type Alloc, type Fact, type Job, type Node } from '../state';
import type { World } from '../world';
import { bindsRun, isPinned, metaOf, named, type Order, type RawManifest, type Watch } from './rules';
import { onStopByRun } from './stops';

/** Data whose copy a run has stopped, and that no other copy has yet. */
interface Parted {
  readonly alloc: Alloc;
  readonly by: Actor;
  /** Only Nomad's copying can bring a migrating disk to the next copy, and no run can make that succeed. */
  readonly kind: 'folder' | 'sticky disk' | 'migrating disk';
  /** When its owner deployed the job anew, and so took over where it is placed. */
  deployedAt?: number;
}

interface Report {
  readonly findings: readonly { readonly code: string }[];
}

function acceptsLoss(manifest: RawManifest, alloc: Alloc): boolean {
  const stay = bindsRun(manifest, alloc) ? metaOf(alloc.spec, alloc.group).maintenance_stay : undefined;
  const patterns = (manifest.accept ?? []).flatMap((each) => {
    const [code, jobs = '*'] = each.split(':');
    return code === 'disk-left-behind' ? jobs : [];
  });
  return Boolean(manifest.policy?.force) || /^\s*(f|n|off|0)/i.test(stay ?? '') || named(patterns, alloc);
}

const isSibling = (a: Alloc, b: Alloc): boolean => a.job === b.job && a.group.Name === b.group.Name;
const countOf = ({ job: { versions }, group }: Alloc): number =>
  versions[0]?.Stop ? 0 : (versions[0]?.TaskGroups.find(({ Name }) => Name === group.Name)?.Count ?? 0);
const filesOf = ({ local }: Alloc): string[] =>
  [...local.files].flatMap(([path, size]) => (size === 'socket' ? [] : path));
const placeOf = ({ alloc, kind }: Parted): string => `its ${kind} on ${alloc.node.name}`;

/** Promise 8: no data is left behind unasked. It goes by what the copies have written, and where that is. */
export class DataChecker {
  private readonly parted = new Set<Parted>();
  /** What an owner's deploy has parted from its copy, and when. */
  private readonly dropped = new Map<Parted, number>();
  private readonly started = new Set<Alloc>();
  private readonly editedAt = new Map<Job, { at: number; scaled: boolean }>();
  private readonly editors = new Map<Job, Set<string>>();
  /** The copies whose disks held a socket before each process began. */
  private readonly uncopyable = new Map<Order, Alloc[]>();
  private readonly observeStops = onStopByRun((alloc, by) => this.noteStop(alloc, by));

  constructor(
    private readonly watch: Watch,
    private readonly world: World,
  ) {}

  readonly observe = (fact: Fact): void => {
    this.observeStops(fact);
    if (fact.type === 'workload-start') this.noteStart(fact.alloc);
    else if (fact.type === 'job') this.noteEdit(fact);
    else if (fact.type === 'act-start') this.judgeScript(fact.act.node, this.watch.orderBehind(fact.act.alloc));
    else if (fact.type === 'local-start' && fact.act.stage === 'job')
      this.judgeScript(fact.act.node, this.watch.orderOf(fact.act.by));
  };

  noteOrder(order: Order): void {
    const hasSocket = ({ local }: Alloc): boolean =>
      local.files.size > 0 && [...local.files.values()].includes('socket');
    this.uncopyable.set(order, this.world.store.allocList.filter(hasSocket));
  }

  /** A person has given up the disks on these nodes, or on all, by `retry` or `release`. */
  giveUp(names?: readonly string[]): void {
    for (const each of this.parted)
      if (each.kind === 'migrating disk' && (names?.includes(each.alloc.node.name) ?? true)) this.parted.delete(each);
  }

  /** A process has ended with exit 0. */
  judge(by: Actor, { findings }: Report): void {
    const order = this.watch.orderOf(by);
    if (!order) return;
    const says = (code: string): boolean => findings.some((each) => each.code === code);
    const complain = (promise: 5 | 8, text: string): void =>
      this.watch.report(promise, `${by.name} reports success, though ${text}`);
    for (const each of this.stranded(order))
      if (each.by.run === by.run) complain(8, `the data of ${each.alloc.job.key} is still in ${placeOf(each)}`);
    for (const [each, at] of this.dropped)
      if (each.by === by && at < this.watch.knownUntil(by) && !says('pin-dropped'))
        complain(8, `a deploy has parted ${each.alloc.job.key} from ${placeOf(each)}`);
    for (const [job, runs] of order.manifest.kind === 'maintenance' && !says('still-pinned') ? this.editors : []) {
      const waits = [...this.parted].some(({ alloc }) => alloc.job === job);
      if (runs.size === 1 && runs.has(by.run!) && !waits && isPinned(job.versions[0]))
        complain(5, `${job.key} is still pinned`);
    }
  }

  private noteStop(alloc: Alloc, by: Actor): void {
    const order = this.watch.orderOf(by);
    const { group, node, job } = alloc;
    if (!order || alloc.spec.Type !== 'service' || acceptsLoss(order.manifest, alloc)) return;
    const kinds: Parted['kind'][] = [];
    if (foldersOf(group).some((folder) => node.host.volumes.get(folder)?.has(alloc))) kinds.push('folder');
    if (hasDisk(group) && filesOf(alloc).length > 0)
      kinds.push(group.EphemeralDisk?.Migrate ? 'migrating disk' : 'sticky disk');
    const edit = this.editedAt.get(job);
    const unseen = edit && edit.at > this.watch.knownUntil(by) ? edit : undefined;
    if (unseen?.scaled) return;
    // A promoted surge has started the next copy already.
    const state = job.deployment?.groups.get(group.Name);
    const canary = (state?.promoted ? state.placedCanaries : []).find(
      (each) => each.slot === alloc.slot && each.serial > alloc.serial && !isTerminal(each),
    );
    for (const kind of kinds) {
      const parted = { alloc, by, kind, deployedAt: unseen?.at };
      if (canary) this.complainOf(parted, canary);
      else this.parted.add(parted);
    }
    if (kinds.includes('migrating disk') && this.uncopyable.get(order)?.includes(alloc) && this.mayLook(node))
      this.watch.report(8, `${by.name} stops ${job.key} on ${node.name}, whose disk Nomad cannot copy`);
  }

  private noteStart(copy: Alloc): void {
    if (this.started.has(copy) || this.parted.size === 0) return void this.started.add(copy);
    this.started.add(copy);
    for (const kind of ['folder', 'sticky disk'] as const) {
      const open = [...this.parted].filter(
        (each) => each.kind === kind && isSibling(each.alloc, copy) && each.alloc !== copy,
      );
      const found = open.find(({ alloc }) =>
        kind === 'folder' ? alloc.node === copy.node : filesOf(alloc).every((path) => copy.local.files.has(path)),
      );
      // A copy that had to wait has no link to the one before. It has taken that one's place if no other is left.
      const placed = [...copy.job.allocs].filter(
        (each) =>
          isSibling(each, copy) &&
          !isTerminal(each) &&
          !each.migrate &&
          !open.some(({ alloc }) => kind === 'folder' && alloc.node === each.node),
      );
      const displaced =
        open.find(({ alloc }) => alloc === copy.previous) ??
        (placed.length + open.length > countOf(copy) && !copy.canary ? open[0] : undefined);
      // No constraint tells a group's copies apart, so one that waits may take the node and the data of one that has failed.
      const inherits =
        kind === 'folder' &&
        isPinned(copy.spec) &&
        [...copy.node.allocs].some((each) => isSibling(each, copy) && each.status === 'failed');
      const settled = found ?? (inherits ? undefined : displaced);
      if (!settled) continue;
      this.parted.delete(settled);
      if (found) continue;
      if (settled.deployedAt === undefined) this.complainOf(settled, copy);
      else if (kind === 'folder') this.dropped.set(settled, this.watch.now());
    }
  }

  private complainOf(parted: Parted, { job, node }: Alloc): void {
    this.watch.report(
      8,
      `${job.key} starts on ${node.name} without ${placeOf(parted)}, where ${parted.by.name} stopped it`,
    );
  }

  private noteEdit({ job, by, how }: Extract<Fact, { type: 'job' }>): void {
    if (by.run && isPinned(job.versions[0])) this.editors.set(job, new Set(this.editors.get(job)).add(by.run));
    // Nomad's own revert is no word of the owner's.
    if (by.run || by === NOMAD) return;
    const scaled = how !== 'register' && how !== 'revert';
    if (job.allocs.size > 0) this.editedAt.set(job, { at: this.watch.now(), scaled });
    for (const each of this.parted) {
      if (each.alloc.job !== job) continue;
      if (countOf(each.alloc) < each.alloc.group.Count) this.parted.delete(each);
      else if (!scaled) each.deployedAt ??= this.watch.now();
    }
  }

  private judgeScript(node: Node, order: Order | undefined): void {
    if (!order || order.manifest.drain === false) return;
    const isAwaited = (old: Alloc): boolean => {
      const { next, followUp, desired } = old;
      if (!old.group.EphemeralDisk?.Migrate || filesOf(old).length === 0 || countOf(old) === 0) return false;
      return next
        ? !isTerminal(next) && !next.local.disk && next.node !== node
        : Boolean(followUp) && desired === 'run';
    };
    const awaited = [...node.allocs].filter((old) => isAwaited(old) && !acceptsLoss(order.manifest, old));
    const old = this.stranded(order).find(({ alloc }) => alloc.node === node)?.alloc ?? awaited[0];
    if (old)
      this.watch.report(
        8,
        `a script of ${order.manifest.name} runs on ${node.name}, which has the only disk of ${old.job.key}`,
      );
  }

  /** The disks that have not arrived, and that a run could still see where they are. */
  private stranded(order: Order): Parted[] {
    return [...this.parted].filter((each) => {
      const { alloc, kind } = each;
      if (kind !== 'migrating disk' || alloc.collected || acceptsLoss(order.manifest, alloc)) return false;
      if (alloc.next?.local.disk === 'copied') return !this.parted.delete(each);
      return !this.world.denied.has('read-fs');
    });
  }

  private mayLook({ host }: Node): boolean {
    return !this.world.denied.has('read-fs') && host.agent === 'up' && host.startedAt === 0;
  }
}
