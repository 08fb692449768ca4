// Puts a node's sysbatch job on it.
import { ignoring } from '../../clients/http';
import type { Nomad } from '../../clients/nomad';
import type { View } from '../../cluster/view';
import type { RunRecords } from '../../journal/run-records';
import { eachAtOnce } from '../../model/async';
import { type Clock, randomId } from '../../model/clock';
import {
  isMaintenanceWork,
  isReady,
  jobKey,
  type JobRef,
  type Node,
  type NodeRef,
  type PlacementFailure,
} from '../../model/cluster';
import { Problem } from '../../model/finding';
import { attemptOf } from '../../model/node-record';
import { cannotPark } from '../../planner/run-findings';
import type { Cordons } from '../cordons/cordons';
import { awaitEvaluation } from '../evaluations';
import type { Waits } from '../waits';
import { gatesOf } from './gates';
import type { NodeJob } from './node-job';
import { submit } from './parked-job';
import type { ParkedJobs } from './parked-jobs';
import type { TaskStates } from './task-states';

interface Uses {
  readonly nomad: Nomad;
  readonly view: View;
  readonly clock: Clock;
  readonly records: RunRecords;
  readonly waits: Waits;
  readonly cordons: Cordons;
  readonly job: NodeJob;
  readonly parkedJobs: ParkedJobs;
  readonly taskStates: TaskStates;
  /** Runs a task while no replacement is being placed, and nothing else opens or closes a node. */
  readonly undisturbed: <T>(task: () => Promise<T>) => Promise<T>;
}

/** `closed`: somebody else keeps the node cordoned, or it is not ready. */
type Placement = 'parked' | 'full' | 'closed';

interface Opening {
  readonly nodes: Map<string, NodeRef>;
  readonly placements: Promise<ReadonlyMap<string, Promise<Placement>>>;
}

export class Parking {
  private opening?: Opening;

  constructor(private readonly use: Uses) {}

  /** Whether all that the node has left to run waits on it, untouched. */
  isParked(ref: NodeRef): boolean {
    const { records, view, job, parkedJobs, taskStates } = this.use;
    const record = records.of(ref);
    const stages = job.stagesLeft(record);
    const node = view.nodes.get(ref.id);
    if (stages.length === 0) return true;
    if (!node || !record?.parked?.jobId.startsWith(job.idPrefix(ref))) return false;
    const { parked } = record;
    const known = parkedJobs.knownGates(parked)?.filter((gate) => stages.includes(gate.stage));
    const whole = known && stages.every((stage) => known.some((gate) => gate.stage === stage));
    return taskStates.isGated(parked, whole ? known : gatesOf(parked, job.document(parked, node, stages)));
  }

  /** Gives the nodes that may not be opened for it. A full node is left for when it has been emptied. */
  async park(nodes: readonly NodeRef[]): Promise<NodeRef[]> {
    if (nodes.length === 0) return [];
    const opening = (this.opening ??= this.nextOpening());
    for (const node of nodes) opening.nodes.set(node.id, node);
    const started = await opening.placements;
    const placements = await eachAtOnce(nodes, async ({ id }) => started.get(id));
    return nodes.filter((_, i) => placements[i] === 'closed');
  }

  /** Each opening holds up all moves, so the nodes that ask before it has begun share it. */
  private nextOpening(): Opening {
    const nodes = new Map<string, NodeRef>();
    const placements = this.use.undisturbed(async () => {
      this.opening = undefined;
      const started = new Map([...nodes].map(([id, node]) => [id, this.parkOn(node)]));
      await Promise.allSettled(started.values());
      return started;
    });
    return { nodes, placements };
  }

  /** Prepares nodes whose turn is near. Whatever goes wrong with that shows again in their own turn. */
  async parkAhead(nodes: readonly NodeRef[]): Promise<void> {
    const untouched = nodes.filter((node) => !attemptOf(this.use.records.of(node)) && !this.isParked(node));
    await this.park(untouched).catch((error: unknown) => {
      if (!(error instanceof Problem)) throw error;
    });
  }

  /** Nomad places nothing on a cordoned node, so one of ours is opened for just as long as that takes. */
  async parkOn(ref: NodeRef): Promise<Placement> {
    const { view, records, clock, cordons, job, parkedJobs } = this.use;
    // Another caller may have done it while this one waited.
    if (this.isParked(ref)) return 'parked';
    await parkedJobs.unpark(ref);
    for (let tries = 2; ; tries--) {
      const node = await view.confirmNode(ref);
      if (!isReady(node) || !(await cordons.mayOpen(node))) return 'closed';
      const parked = { namespace: job.namespace, jobId: job.idPrefix(node) + randomId(clock, 5) };
      await records.update(ref, (record) => ({ ...record, parked }));
      const before = new Set(view.allocationsOn(node.id).map(({ id }) => id));
      const placing = cordons.openFor(node, () => this.place(parked, node));
      const failure = await (node.eligible ? placing : placing.finally(() => this.stopIntruders(node, before)));
      if (!failure) return 'parked';
      await parkedJobs.unpark(ref);
      if (failure.kind !== 'unsuited') return 'full';
      if (tries <= 1) throw new Problem([cannotPark(ref, failure.why)]);
    }
  }

  /** What Nomad placed on an emptied node while it was open has not served yet, and must not: it may be half patched. */
  private async stopIntruders(node: NodeRef, before: ReadonlySet<string>): Promise<void> {
    const { nomad, view, records } = this.use;
    if (!attemptOf(records.of(node))) return;
    const intruders = (await view.confirmAllocationsOn(node)).filter(
      (each) => each.wanted && !before.has(each.id) && !isMaintenanceWork(each),
    );
    await eachAtOnce(intruders, (each) =>
      nomad.stopAllocation(each).then(
        () => view.markLeaving(each.id),
        ignoring((error) => error.transient),
      ),
    );
  }

  /** Gives why it was not placed, if it was not. */
  private async place(parked: JobRef, node: Node): Promise<PlacementFailure | undefined> {
    const { nomad, view, records, job, parkedJobs, taskStates } = this.use;
    const document = job.document(parked, node, job.stagesLeft(records.of(node)));
    const gates = parkedJobs.remember(parked, document);
    const placed = (): boolean => taskStates.isGated(parked, gates);
    const evaluationId = await submit(document, (each) => nomad.register(each));
    const evaluation = await awaitEvaluation(this.use, parked, evaluationId, placed);
    if (!placed()) await view.refreshAllocationsOf(jobKey(parked));
    const [failure] = evaluation?.failures.values() ?? [];
    return placed() ? undefined : (failure ?? { kind: 'unsuited', why: 'the scheduler did not choose the node' });
  }
}
