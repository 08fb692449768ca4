// Starts the nodes that were admitted together: check, park, cordon, and then a turn for each.
import { partition } from 'es-toolkit';
import { satisfies } from '../../manifest/identity';
import { allOf, eachAtOnce } from '../../model/async';
import type { NodeRef } from '../../model/cluster';
import type { Finding } from '../../model/finding';
import { AHEAD_SCRIPTS, attemptOf, holds, isComingBack, isOut } from '../../model/node-record';
import type { Cordons } from '../cordons/cordons';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import type { RunKit } from '../kit';
import type { NodeJob } from '../node-job/node-job';
import type { TasksAtWork } from '../node-job/tasks-at-work';
import type { Park } from '../node/emptied';
import { begin, supersede } from '../node/life';
import type { Outcomes } from '../node/outcomes';
import type { PutBack } from '../node/put-back';
import type { HealthTargets } from '../workloads/health-targets';
import { NOTHING_MOVES } from '../workloads/movers';
import type { RoomCheck, StartRequest } from './room-check';
import type { Slots } from './slots';

interface Uses extends RunKit {
  readonly cordons: Cordons;
  readonly waiting: WaitingNodes;
  readonly putBack: PutBack;
  readonly outcomes: Outcomes;
  readonly park: Park;
  /** A drain has none. */
  readonly job?: NodeJob;
  readonly tasks: TasksAtWork;
  readonly targets: HealthTargets;
  readonly roomCheck: RoomCheck;
  readonly slots: Slots;
}

export class Starter {
  /** The nodes that this process has cordoned for their turn. */
  readonly cordoned = new Map<string, NodeRef>();

  constructor(private readonly use: Uses) {}

  /** Gives why the nodes may not start, if they may not. `announce` is called before anything is changed. */
  async start(request: StartRequest, announce: () => void): Promise<readonly Finding[]> {
    const { batching, records, reporter, outcomes, park, targets, roomCheck, waiting, slots } = this.use;
    const goesOn = (node: NodeRef): boolean =>
      isComingBack(records.of(node)) || (records.of(node)?.state === 'running' && !this.hasEarlierTask(node));
    const [going, nodes] = partition(request.nodes, goesOn);
    slots.start(going, NOTHING_MOVES, new Set(going));
    if (nodes.length === 0) return [];
    return batching.countingInFlight(nodes.length, async () => {
      reporter.step('check', nodes);
      const { refusals, moving } = await roomCheck.check({ ...request, nodes });
      if (refusals.length > 0) return refusals;
      announce();
      const left = (): NodeRef[] => nodes.filter(({ id }) => !outcomes.finished.has(id));
      // A node that is drained out of turn counts in no budget, so its state is asked too.
      const resumed = new Set(nodes.filter((node) => isOut(records.of(node)) || records.of(node)?.state === 'out'));
      await allOf(
        targets.adopt(nodes),
        eachAtOnce(nodes, (node) => this.outwaitEarlierTask(node)),
      );
      await park(left());
      await this.cordon([...left(), ...(await waiting.takenButOpen())]);
      slots.start(left(), moving, resumed);
      return [];
    });
  }

  /** All of them or none. */
  cordon(nodes: readonly NodeRef[]): Promise<void> {
    const { terms, clock, records, reporter, cordons, waiting, putBack } = this.use;
    const hold = { kind: 'wave', outOfTurn: terms.outOfTurn || undefined, scope: terms.scope } as const;
    return waiting.exclusively(async () => {
      if (!terms.policy.drains)
        return void (await eachAtOnce(nodes, (node) => records.update(node, begin(clock.date()))));
      const fresh = nodes.filter((node) => !holds(records.of(node)) || records.of(node)?.hold?.kind === 'waiting');
      reporter.step('cordon', nodes);
      try {
        await cordons.take(nodes, hold, { also: begin(clock.date()) });
      } catch (error) {
        const begun = fresh.filter((node) => records.of(node)?.state === 'begun');
        await eachAtOnce(begun, (node) => putBack.withdraw(node)).catch((another: unknown) => reporter.fail(another));
        throw error;
      }
      for (const node of nodes) this.cordoned.set(node.id, node);
    });
  }

  /** Whether a task of another revision, or one that timed out, may still be at work. Parking anew would kill it. */
  private hasEarlierTask(node: NodeRef): boolean {
    const { terms, records, job } = this.use;
    const record = records.of(node);
    if (!job || !record) return false;
    if (record.state === 'running') return !satisfies(record.attempt.work, terms.manifest, terms.digests);
    const isCurrent = AHEAD_SCRIPTS.some((script) => record.parked?.jobId.startsWith(job.idPrefix(node, script)));
    return record.parked !== undefined && (attemptOf(record) ?? (isCurrent ? undefined : record.ahead)) !== undefined;
  }

  private async outwaitEarlierTask(node: NodeRef): Promise<void> {
    const { view, records, waits, job, tasks, outcomes } = this.use;
    if (!job || !this.hasEarlierTask(node)) return;
    await view.confirmAllocationsOn(node);
    const late = await tasks.outwait(node, waits, job.timeoutOf('job'));
    if (late) await outcomes.fail(node, { message: late, atWork: true });
    else if (records.of(node)?.state === 'running') await records.update(node, supersede);
  }
}
