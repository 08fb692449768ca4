import { allOf } from '../../model/async';
import { type Allocation, type Demand, groupOf, writesToNode } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { guardsDisk, acceptRemedy } from '../../planner/local-data';
import { setKeyOf } from '../../planner/sets';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import { haltAtDeadline, haltUnlessForcing } from '../waits';
import type { Bunchings } from './bunchings';
import { type ChoiceUses, type Choice, choose } from './choice';
import type { CopyCounts } from './copy-counts';
import type { Evictions } from './evictions';
import type { GapLimits } from './gap-limits';
import type { HealthTargets } from './health-targets';
import { HEALTH_REMEDY } from './pacing';
import type { Places } from './places';
import type { Stays } from './stays';
import type { Relocation } from './surge';

export interface MoverUses extends ChoiceUses {
  readonly waiting: WaitingNodes;
  readonly evictions: Evictions;
  readonly targets: HealthTargets;
  readonly stays: Stays;
  readonly places: Places;
  readonly gapLimits: GapLimits;
  readonly bunchings: Bunchings;
  readonly copyCounts: CopyCounts;
  /** Closes the nodes on which a replacement would be of no use. */
  readonly beforeStopping: () => Promise<void>;
}

/** How one node wants its copies moved. */
export interface MoveOrder {
  readonly deadline: number;
  readonly surge: boolean;
  /** How many places its copies have elsewhere. With `none`, it may run short. */
  readonly place: 'plenty' | 'scarce' | 'none';
  /** The ID of the one copy to move, if not all. */
  readonly only?: string;
}

interface Request extends MoveOrder {
  readonly demand: Demand;
  readonly nodeId: string;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

const FORCED_STOP_MS = 120_000;
const ASK_AGAIN_MS = 400;
/** A stop is decided on a read of the job that is at most this old, and on the events since. */
const READ_TRUSTED_FOR_MS = 5000;
/** A choice that has waited longer for the waiting nodes to close is made again. */
const CHOICE_TRUSTED_FOR_MS = 20;

/** Moves one task group off any number of nodes. It is the only one to stop that group's copies, so it can pace them. */
export class Mover {
  private queue: Request[] = [];
  private working = false;
  /** Whether it has claimed the job, which keeps other processes from stopping its copies or surging it. */
  private claimed = false;

  constructor(private readonly use: MoverUses) {}

  /** Resolves when no copy on the node is meant to run any more. */
  moveOff(nodeId: string, demand: Demand, order: MoveOrder): Promise<void> {
    return new Promise((resolve, reject) => {
      this.queue.push({ demand, nodeId, resolve, reject, ...order });
      if (!this.working) void this.work();
    });
  }

  /** Nodes that ask while others are being served go together afterwards. */
  private async work(): Promise<void> {
    const { view, targets, surges, bunchings } = this.use;
    this.working = true;
    for (let first = this.queue[0]; first; first = this.queue[0]) {
      let requests: Request[] = [];
      const job = first.demand.job.key;
      try {
        await this.claim(job)
          .then(() => view.confirmAllocationsOf(job))
          .finally(() => (requests = this.queue.splice(0)));
        const relocation = this.relocationOf(first.demand, requests);
        this.use.copyCounts.follow(relocation);
        await allOf(targets.record(relocation, relocation.remaining()), bunchings.note(relocation));
        if (requests.some((request) => request.surge)) {
          // A surge claims the job for its edit alone.
          this.letGo(job);
          await surges.surge(relocation);
        }
        await this.pace(relocation, requests);
        targets.watch({ job: relocation.job.key, group: relocation.group.name }, relocation.deadline);
        for (const request of requests) request.resolve();
      } catch (error) {
        for (const request of requests) request.reject(error);
      } finally {
        this.letGo(job);
        this.use.sets.letGo(first.demand);
      }
    }
    this.working = false;
  }

  /** Gives who has the job instead. */
  private async claim(job: string): Promise<string | undefined> {
    const rival = this.claimed ? undefined : await this.use.claims.take('move', job);
    this.claimed = !rival;
    return rival && `the run ${rival.run} is moving it`;
  }

  private letGo(job: string): void {
    if (this.claimed) this.use.claims.drop('move', [job]);
    this.claimed = false;
  }

  private relocationOf(demand: Demand, requests: readonly Request[]): Relocation {
    const { view } = this.use;
    const nodes = new Set(requests.map((request) => request.nodeId));
    // A copy that lands there later is left for that node's next pass.
    const here = view
      .allocationsOf(demand.job.key)
      .filter(
        (each) =>
          each.group === demand.group.name && nodes.has(each.nodeId) && each.id === (requests[0]?.only ?? each.id),
      );
    const ids = new Set(here.map(({ id }) => id));
    const remaining = (): Allocation[] => {
      const left: Allocation[] = [];
      for (const id of ids) {
        const copy = view.allocation(id);
        // A stop cannot be taken back.
        if (copy?.wanted === false) ids.delete(id);
        else if (copy && view.isOnReadyNode(copy)) left.push(copy);
      }
      return left;
    };
    const deadline = requests.reduce((first, request) => Math.min(first, request.deadline), Infinity);
    const { key, job, group, allocations } = demand;
    return { key, job, group, allocations, deadline, remaining };
  }

  private async pace(relocation: Relocation, requests: readonly Request[]): Promise<void> {
    const { view, clock, batching, claims, policy, health, waits, waiting, evictions, places, sets, stays, consents } =
      this.use;
    const { key, remaining, deadline } = relocation;
    const job = relocation.job.key;
    const { place } = requests.find((request) => request.place !== 'plenty') ?? { place: 'plenty' as const };
    let readAt = this.claimed ? clock.now() : -Infinity;
    let obstacle: string | undefined;
    let inDoubt = false;
    let awaitingHealth: Choice['awaitingHealth'];
    // Most of a move's events cannot let another copy go, and a large wave cannot afford a look at each.
    const wakesFor = ({ id, wanted, clientStatus }: Allocation): boolean =>
      !batching.manyInFlight ||
      (wanted && clientStatus === 'running') ||
      (awaitingHealth?.some((each) => each.id === id) ?? true);
    const wait = {
      subject: key,
      keys: [job],
      wakesFor,
      // No event tells that a claim has ended, or that room has come free.
      everyMs: () =>
        obstacle || relocation.group.terms?.set ? ASK_AGAIN_MS * (1 + clock.random()) : health.pollMs(relocation.group),
      deadline,
      quiet: true,
    };

    const stopSome = async (): Promise<string | undefined> => {
      awaitingHealth = obstacle = undefined;
      inDoubt = false;
      if (remaining().length === 0) return undefined;
      await this.use.beforeStopping();
      if (policy.force) return 'force';
      let choice = await choose(this.use, relocation);
      awaitingHealth = choice.awaitingHealth;
      if (choice.going.length === 0) return choice.why;
      if (!this.claimed) readAt = -Infinity;
      obstacle =
        (place === 'none' ? undefined : await places.lack(relocation, choice.going, place)) ?? (await this.claim(job));
      if (obstacle) return obstacle;
      await this.record(relocation, choice);
      const cleared = this.needsClearance(relocation) ? choice.going : undefined;
      if (cleared) {
        consents.checkWindows(cleared);
        obstacle =
          (await sets.take(relocation)) ??
          (await stays.secure(relocation, cleared)) ??
          (await consents.clear(cleared, deadline));
        if (obstacle) return obstacle;
        // An action may have taken long, so all is read again.
        readAt = -Infinity;
      }
      const chosenAt = clock.now();
      await waiting.whileClosed(async () => {
        if (cleared) [obstacle] = await Promise.all([stays.secure(relocation, cleared), sets.confirm(relocation)]);
        if (obstacle) return;
        const stale = !view.current || clock.now() - readAt > READ_TRUSTED_FOR_MS;
        if (stale) {
          await Promise.all([
            readAt === -Infinity ? view.refreshAllocationsOf(job) : view.confirmAllocationsOf(job),
            view.current || view.refreshDeployment(job),
          ]);
          readAt = clock.now();
        }
        if (stale || clock.now() - chosenAt > CHOICE_TRUSTED_FOR_MS)
          choice = await this.record(relocation, await choose(this.use, relocation));
        awaitingHealth = choice.awaitingHealth;
        const going = cleared ? choice.going.filter(({ id }) => cleared.some((each) => each.id === id)) : choice.going;
        if (cleared && !consents.mayStillStop(going)) return void (obstacle = 'its owner must be asked again');
        if (await evictions.evict(going)) return;
        readAt = -Infinity;
        inDoubt = true;
        awaitingHealth = undefined;
      });
      const left = new Set(remaining().map((allocation) => allocation.nodeId));
      if (left.size === 0) return undefined;
      for (const request of requests) if (!left.has(request.nodeId)) request.resolve();
      return obstacle ?? choice.why;
    };
    const late = await waits.until(wait, async () => {
      const why = await stopSome();
      // Others get their chance while the group recovers, but not while a stop of ours may still be on its way.
      if (!claims.keepsClaims && !inDoubt) this.letGo(job);
      if (!inDoubt) sets.letGo(relocation);
      return why;
    });
    if (!late) return;
    const ofOwner = consents.remedyFor(remaining()) ?? (setKeyOf(policy, relocation) && HEALTH_REMEDY);
    if (ofOwner) haltAtDeadline(policy, key, late, ofOwner);
    haltUnlessForcing(policy, key, late, obstacle ? 'deal with that, and run it again' : HEALTH_REMEDY);
    await this.force(relocation);
  }

  /** Whether it has data or terms, as its job is now. */
  private needsClearance({ job, group: { name } }: Relocation): boolean {
    const group = groupOf(this.use.view.job(job.key), name);
    return (
      group !== undefined &&
      !this.use.policy.force &&
      (group.terms !== undefined || group.disk === 'sticky' || writesToNode(group))
    );
  }

  private async force(relocation: Relocation): Promise<void> {
    const { terms, policy, view, clock, waits, waiting, evictions, places, stays, consents } = this.use;
    const { key, job, remaining } = relocation;
    if (guardsDisk(terms.manifest, relocation)) {
      const receiving = remaining().some(({ clientStatus }) => clientStatus === 'pending');
      const why = receiving ? 'its disk is being copied' : await places.lack(relocation, remaining(), 'scarce');
      if (why)
        haltAtDeadline(policy, key, why, `run it again once its disk can move; or, ${acceptRemedy(job, terms.adhoc)}`);
    }
    let unsafe: string | undefined;
    const wait = {
      subject: key,
      everyMs: () => (unsafe ? ASK_AGAIN_MS : 0),
      deadline: clock.now() + FORCED_STOP_MS,
      quiet: true,
    };
    const late = await waits.until(wait, async () => {
      if (this.needsClearance(relocation)) {
        if ((unsafe = (await this.claim(job.key)) ?? (await stays.secure(relocation, remaining())))) return unsafe;
        const refused = await consents.clear(remaining(), clock.now());
        if (refused) haltAtDeadline(policy, key, refused, consents.remedyFor(remaining()) ?? HEALTH_REMEDY);
        if ((unsafe = await stays.secure(relocation, remaining()))) return unsafe;
      }
      const stop = async (): Promise<boolean> => consents.mayStillStop(remaining()) && evictions.force(remaining());
      if (await waiting.whileClosed(stop)) return undefined;
      await view.refreshAllocationsOf(job.key);
      return 'Nomad has not taken its stop';
    });
    const remedy = "see the Nomad servers' logs, then run it again";
    if (late)
      throw Problem.of({ code: 'not-empty', subject: key, message: `${key} cannot be stopped: ${late}`, remedy });
  }

  private async record(relocation: Relocation, choice: Choice): Promise<Choice> {
    if (choice.owed) await this.use.targets.raise(relocation, choice.owed);
    if (choice.last) await this.use.gapLimits.take(choice.last);
    return choice;
  }
}
