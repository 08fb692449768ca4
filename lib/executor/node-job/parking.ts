// Puts a job of ours on its node.
import { sum } from 'd3-array';
import { ApiError, ignoring } from '../../clients/http';
import type { JobDocument } from '../../clients/job-document';
import type { Submission } from '../../clients/nomad';
import { eachAtOnce } from '../../model/async';
import { randomId } from '../../model/clock';
import {
  isOfMaintenanceJob,
  isReady,
  jobKey,
  type JobRef,
  type Node,
  type NodeRef,
  type PlacementFailure,
} from '../../model/cluster';
import { Problem } from '../../model/finding';
import { type AheadScript, attemptOf, hasBegunEvicting } from '../../model/node-record';
import { cannotPark } from '../../planner/unfit-nodes';
import type { Cordons } from '../cordons/cordons';
import { awaitEvaluation } from '../evaluations';
import type { Kit } from '../kit';
import { setUpFailure } from './endings';
import { FIRST_IN_LINE, keptWaiting, WAITING_GROUP } from './first-in-line';
import { gatesOf } from './gates';
import { submissionOf } from './job-values';
import type { NodeJob } from './node-job';
import { needsOf } from './parked-job';
import type { ParkedJobs } from './parked-jobs';
import type { TaskStates } from './task-states';

interface Uses extends Kit {
  readonly cordons: Cordons;
  readonly job: NodeJob;
  readonly parkedJobs: ParkedJobs;
  readonly taskStates: TaskStates;
  /** Runs a task while no replacement is being placed, and nothing else opens or closes a node. */
  readonly undisturbed: <T>(task: () => Promise<T>) => Promise<T>;
  /** For a node that is closed. */
  readonly beforeOpening: (node: NodeRef) => Promise<void>;
}

/** `closed`: somebody else keeps the node cordoned, or it is not ready. */
type Placement = 'parked' | 'full' | 'closed';

interface Opening {
  readonly nodes: Map<string, NodeRef>;
  readonly placements: Promise<ReadonlyMap<string, Promise<Placement>>>;
}

const STEERED_TRIES = 4;
const LATE_PLACEMENT_MS = 400;

export class Parking {
  private opening?: Opening;

  constructor(private readonly use: Uses) {}

  /** False if all that the node has left to run already waits on it, untouched. */
  needsParking(ref: NodeRef): boolean {
    const { records, view, job, parkedJobs, taskStates } = this.use;
    const record = records.of(ref);
    const stages = job.stagesLeft(record);
    const node = view.nodes.get(ref.id);
    // Nothing is parked for it until it has been asked, since it may need nothing.
    if (stages.length === 0 || job.aheadLeft(record).length > 0) return false;
    if (!node || !record?.parked?.jobId.startsWith(job.idPrefix(ref))) return true;
    const { parked } = record;
    const known = parkedJobs.knownGates(parked)?.filter((gate) => stages.some((stage) => stage === gate.stage));
    const whole = known && stages.every((stage) => known.some((gate) => gate.stage === stage));
    return !taskStates.isGated(parked, whole ? known : gatesOf(parked, job.document(parked, node, stages)));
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

  /** For a script that runs ahead of the stages. */
  parkAheadScript(node: NodeRef, script: AheadScript): Promise<Placement> {
    const task = (): Promise<Placement> => this.parkOn(node, script);
    return this.use.records.of(node)?.hold ? this.use.undisturbed(task) : task();
  }

  /** Nomad places nothing on a cordoned node, so one of ours is opened for just as long as that takes. */
  async parkOn(ref: NodeRef, ahead?: AheadScript): Promise<Placement> {
    const { view, records, clock, cordons, job, parkedJobs } = this.use;
    // Another caller may have done it while this one waited.
    if (!ahead && !this.needsParking(ref)) return 'parked';
    await parkedJobs.unpark(ref);
    for (let tries = 2; ; tries--) {
      const node = await view.confirmNode(ref);
      if (!isReady(node) || !(await cordons.mayOpen(node))) return 'closed';
      const parked = { namespace: job.namespace, jobId: job.idPrefix(node, ahead) + randomId(clock, 5) };
      const document = ahead
        ? job.aheadDocument(parked, node, ahead)
        : job.document(
            parked,
            node,
            job.stagesLeft(records.of(node)),
            attemptOf(records.of(node))?.bootId !== undefined,
          );
      if (!ahead && this.isPlainlyFull(node, document)) return 'full';
      await records.update(ref, (record) => ({ ...record, parked }));
      if (!node.eligible) await this.use.beforeOpening(node);
      const queued = await this.joinQueue(node, parked, document);
      const before = new Set(view.allocationsOn(node.id).map(({ id }) => id));
      const placing = cordons.openFor(node, () =>
        place(
          this.use,
          parked,
          queued ?? document,
          node.eligible ? undefined : FIRST_IN_LINE,
          submissionOf(job.manifest.job),
        ),
      );
      const failure = await (node.eligible ? placing : placing.finally(() => this.stopIntruders(node, before)));
      if (!failure) return 'parked';
      await parkedJobs.unpark(ref);
      if (failure.kind !== 'unsuited') return 'full';
      // Another run may have closed it just then, to steer its work.
      const mayBeSteered = tries > -STEERED_TRIES && this.use.claims.owners.alive.length > 0;
      if (tries <= 1 && !mayBeSteered) throw new Problem([cannotPark(ref, failure)]);
    }
  }

  /** For an emptied node, which waiting work would fill as it opens. Gives the job as it was registered, if it was. */
  private async joinQueue(node: Node, ref: JobRef, document: JobDocument): Promise<JobDocument | undefined> {
    const { nomad, view, records } = this.use;
    if (node.eligible || !hasBegunEvicting(records.of(node)) || !view.anyBlocked) return undefined;
    const queued = keptWaiting(document, node, view.nodes.values());
    if (queued)
      await awaitEvaluation(
        this.use,
        ref,
        await submit(queued, (each) => nomad.register(each, FIRST_IN_LINE, submissionOf(this.use.job.manifest.job))),
      );
    return queued;
  }

  /**
   * Then the node is not opened in vain. The mirror may hold work that Nomad has deleted, so this only ever puts the
   * parking off until after the drain. A node that may not suit the job is tried anyway, to learn so before its drain.
   */
  private isPlainlyFull(node: Node, document: JobDocument): boolean {
    const { view, records, job } = this.use;
    if (hasBegunEvicting(records.of(node)) || !view.current) return false;
    const { drivers, memory } = needsOf(document);
    const suits = job.manifest.job.jobspec === undefined && drivers.every((driver) => node.drivers.includes(driver));
    const work = view.allocationsOn(node.id).filter((each) => each.wanted && !isOfMaintenanceJob(each));
    return suits && sum(work, (each) => each.memory) + memory > node.memory;
  }

  /** What Nomad placed on an emptied node while it was open has not served yet, and must not: it may be half patched. */
  private async stopIntruders(node: NodeRef, before: ReadonlySet<string>): Promise<void> {
    const { clock, records } = this.use;
    if (!attemptOf(records.of(node))) return;
    await this.stopAllBut(node, before);
    // A placement that Nomad checked just before the cordon is stored just after it.
    await clock.sleep(LATE_PLACEMENT_MS);
    await this.stopAllBut(node, before);
  }

  private async stopAllBut(node: NodeRef, before: ReadonlySet<string>): Promise<void> {
    const { nomad, view } = this.use;
    const intruders = (await view.confirmAllocationsOn(node)).filter(
      (each) => each.wanted && !before.has(each.id) && !isOfMaintenanceJob(each),
    );
    await eachAtOnce(intruders, (each) =>
      nomad.stopAllocation(each).then(
        () => view.markLeaving(each.id),
        ignoring((error) => error.transient),
      ),
    );
  }
}

/** Registers a job of ours, and waits until all its groups are placed. Gives why they are not, if they are not. */
export async function place(
  use: Pick<Uses, keyof Kit | 'parkedJobs' | 'taskStates'>,
  ref: JobRef,
  document: JobDocument,
  priority?: number,
  submission?: Submission,
): Promise<PlacementFailure | undefined> {
  const { nomad, view, parkedJobs, taskStates } = use;
  const gates = parkedJobs.remember(ref, document);
  // Nomad may fail it at once, which is no fault of the placement.
  const placed = (): boolean =>
    taskStates.isGated(ref, gates) || setUpFailure(view.allocationsWithEndedOf(jobKey(ref))) !== undefined;
  const evaluationId = await submit(document, (each) => nomad.register(each, priority, submission));
  const evaluation = await awaitEvaluation(use, ref, evaluationId, placed);
  if (!placed()) await view.refreshAllocationsOf(jobKey(ref));
  const [, failure] = [...(evaluation?.failures ?? [])].find(([group]) => group !== WAITING_GROUP) ?? [];
  return placed() ? undefined : (failure ?? { kind: 'unsuited', reasons: [] });
}

/** Sends a parked job, and again without `MaxClientDisconnect` if the servers reject that beside `Disconnect`. */
export function submit<T>(job: JobDocument, send: (job: JobDocument) => Promise<T>): Promise<T> {
  return send(job).catch((error: unknown) => {
    if (!(error instanceof ApiError) || !/max_?client_?disconnect/i.test(error.text)) throw error;
    return send({ ...job, TaskGroups: job.TaskGroups.map((group) => ({ ...group, MaxClientDisconnect: null })) });
  });
}
