import { isPassing } from '../hosts/health';
import { meets } from '../nomad/draft';
import { millis, tasksOf, type GroupSpec, type JobSpec } from '../spec';
import type { Actor, Alloc, Deployment, Fact, Job, Node } from '../state';
import type { World } from '../world';
import { named, type Order, type Watch } from './rules';

/** A client reports in batches. */
const REPORT_MS = 1500;
/** Nomad says nothing of a driver between two looks at it. */
const FINGERPRINT_MS = 32_000;

interface Before {
  readonly at: number;
  readonly docker: boolean;
  readonly systemJobs: Map<Job, JobSpec>;
}

const serves = (node: Node, job: Job): boolean =>
  [...node.host.runs].some((alloc) => alloc.job === job && alloc.desired === 'run' && isPassing(alloc));

/** Promise 6: success means that each returned node has again what it had, and that no version was put into service. */
export class NoWorseChecker {
  /** By run, what each node had when the run first touched it. */
  private readonly before = new Map<string, Map<Node, Before>>();
  /** When each node last lost something, and whether a task of ours was to blame at once. */
  private readonly lost = new Map<Node, Map<unknown, number>>();
  /** When a patch first made each system job crash there. */
  private readonly crashedAt = new Map<Node, Map<Job, number>>();
  private readonly patchedAt = new Map<Node, number>();
  private readonly takenByOthers = new Set<Node>();
  private readonly failedAt = new Map<Deployment, number>();

  constructor(
    private readonly watch: Watch,
    private readonly world: World,
  ) {}

  /** A person has taken these nodes, or all, off the run's hands. */
  release(run: string, names?: readonly string[]): void {
    const nodes = this.before.get(run);
    for (const node of nodes?.keys() ?? []) if (names?.includes(node.name) ?? true) nodes?.delete(node);
  }

  readonly observe = (fact: Fact): void => {
    if (fact.type === 'eviction') this.noteEviction(fact.alloc, fact.by);
    else if (fact.type === 'act-start') this.remember(fact.act.node, this.watch.orderBehind(fact.act.alloc));
    else if (fact.type === 'local-start' && fact.act.stage === 'job')
      this.remember(fact.act.node, this.watch.orderOf(fact.act.by));
    else if (fact.type === 'act-end' || (fact.type === 'local-end' && fact.act.stage === 'job'))
      this.patchedAt.set(fact.act.node, this.watch.now());
    else if (fact.type === 'workload-end') this.noteEnd(fact.alloc);
    else if (fact.type === 'serving' && !isPassing(fact.alloc)) this.noteLoss(fact.alloc.node, fact.alloc.job);
    else if (fact.type === 'loss') this.noteLoss(fact.node, fact.of);
    else if (fact.type === 'drain' && fact.on && fact.by.name === 'operator') this.takenByOthers.add(fact.node);
    else if (fact.type === 'deployment-failed') this.failedAt.set(fact.deployment, this.watch.now());
  };

  /** A process has ended with exit 0. */
  judge(by: Actor): void {
    const { manifest } = this.watch.orderOf(by) ?? {};
    if (manifest?.kind !== 'maintenance' || manifest.policy?.force) return;
    for (const [node, before] of this.before.get(manifest.name) ?? []) {
      const returned = node.eligible && !node.purged && this.world.machines.get(node.name) === node;
      const lack =
        returned && this.patchedAt.has(node) && !this.takenByOthers.has(node) && this.lackOf(node, before, by);
      if (lack) this.watch.report(6, `${by.name} reports success, though ${node.name} ${lack}`);
    }
    this.before.delete(manifest.name);
  }

  private lackOf(node: Node, before: Before, by: Actor): string | undefined {
    const known = this.watch.knownUntil(by);
    const since = (what: unknown): number => this.lost.get(node)?.get(what) ?? -Infinity;
    if (!node.host.powered) return since('power') < known ? 'is off' : undefined;
    // What the patch broke at once must be found. What broke later may have fallen between two looks.
    const byPatch = since('docker') <= (this.patchedAt.get(node) ?? 0);
    if (before.docker && !node.host.docker && (byPatch || since('docker') < known - FINGERPRINT_MS))
      return 'has lost Docker';
    const { ignoreUnhealthy } = this.watch.orderOf(by)?.manifest.policy ?? {};
    for (const [job, spec] of before.systemJobs) {
      const excused = job.versions[0] !== spec || named(ignoreUnhealthy, { job, spec });
      if (excused || node.host.agent !== 'up') continue;
      if (!serves(node, job) && Math.max(since(job), since('power')) < known - REPORT_MS) return `has lost ${job.key}`;
      const lasts = node.host.systemJobsLastMs ?? Infinity;
      // The patch harms only a copy that starts after it.
      if (since(job) >= before.at && lasts + REPORT_MS < millis(spec.TaskGroups[0]?.Update?.MinHealthyTime))
        return `cannot keep ${job.key} running`;
      const crashedAt = this.crashedAt.get(node)?.get(job) ?? Infinity;
      if (lasts < Infinity && crashedAt >= before.at && crashedAt < known - REPORT_MS)
        return `has been seen to make ${job.key} crash`;
    }
    return undefined;
  }

  private noteEnd({ node, job, local }: Alloc): void {
    this.noteLoss(node, job);
    const ranMs = this.watch.now() - (local.tasks[0]?.startedAt ?? 0);
    if (Math.abs(ranMs - (node.host.systemJobsLastMs ?? Infinity)) > 1) return;
    const known = this.crashedAt.get(node) ?? new Map<Job, number>();
    if (!known.has(job)) this.crashedAt.set(node, known.set(job, this.watch.now()));
  }

  private noteLoss(node: Node, what: unknown): void {
    this.lost.set(node, (this.lost.get(node) ?? new Map<unknown, number>()).set(what, this.watch.now()));
  }

  private noteEviction(alloc: Alloc, by: Actor): void {
    const order = this.watch.orderOf(by);
    if (!order) return;
    this.remember(alloc.node, order);
    // A run that stops a system job answers for it, in place of one that has had the node before.
    for (const [run, nodes] of this.before) if (run !== by.run) nodes.get(alloc.node)?.systemJobs.delete(alloc.job);
    const { policy = {}, kind } = order.manifest;
    const failure = [...this.failedAt].find(([{ job, spec }]) => job === alloc.job && isOwnersNewest(job, spec));
    const startedAnew = alloc.spec.Type === 'service' || (alloc.spec.Type === 'system' && kind === 'maintenance');
    if (
      !failure ||
      !startedAnew ||
      policy.force ||
      policy.onDeadline === 'force' ||
      named(policy.ignoreUnhealthy, alloc)
    )
      return;
    // A node that is half empty cannot keep its system jobs.
    const knownBy = alloc.spec.Type === 'system' ? (this.watch.orders[0]?.at ?? 0) : this.watch.knownUntil(by);
    if (failure[1] <= knownBy && alloc.spec.Version < failure[0].spec.Version) {
      this.watch.report(6, `${by.name} stops a good copy of ${alloc.job.key}, whose newest version has failed`);
    }
  }

  private remember(node: Node, order: Order | undefined): void {
    if (order?.manifest.kind !== 'maintenance') return;
    const nodes = this.before.get(order.manifest.name) ?? new Map<Node, Before>();
    this.before.set(order.manifest.name, nodes);
    if (nodes.has(node)) return;
    const steady = (alloc: Alloc): boolean =>
      alloc.spec.Type === 'system' &&
      alloc.status === 'running' &&
      (alloc.group.Constraints ?? []).every((each) => meets(each, node)) &&
      !this.crashedAt.get(node)?.has(alloc.job) &&
      isPassing(alloc) &&
      alloc.spec === alloc.job.versions[0];
    const systemJobs = new Map([...node.host.runs].filter(steady).map(({ job, spec }) => [job, spec]));
    nodes.set(node, { at: this.watch.now(), docker: Boolean(node.host.docker && node.docker), systemJobs });
  }
}

/** A surge registers the same tasks again, which is no new version of the owner's. */
function isOwnersNewest({ versions: [newest] }: Job, spec: JobSpec): boolean {
  const tasks = (job: JobSpec): string => job.TaskGroups.map((group) => tasksOf(group, job)).join();
  return newest !== undefined && !newest.Stop && tasks(newest) === tasks(spec) && !spec.TaskGroups.some(isSurge);
}

const isSurge = ({ Constraints }: GroupSpec): boolean =>
  (Constraints ?? []).some(({ RTarget }) => RTarget?.startsWith('nomad-maintenance-surge'));
