// Looks after the jobs that are parked already, whoever put them there.
import { ignoring } from '../../clients/http';
import { isPoststop, type JobDocument } from '../../clients/job-document';
import type { NodeUpdate } from '../../journal/run-records';
import { eachAtOnce } from '../../model/async';
import { isReady, jobKey, type JobRef, type NodeRef } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { attemptOf, isTouched, type NodeRecord } from '../../model/node-record';
import type { Kit } from '../kit';
import { hasStarted } from './endings';
import { type Gate, type Gates, gatesOf, heldForBootId } from './gates';
import type { TaskStates } from './task-states';

interface Uses extends Kit {
  readonly gates: Gates;
  readonly taskStates: TaskStates;
}

interface JobLayout {
  readonly gates: readonly Gate[];
  readonly poststopGroups: readonly string[];
}

const STOPPING_MS = 45_000;
const POSTSTOP_LIMIT_MS = 30 * 60_000;

const layoutOf = (ref: JobRef, job: JobDocument | undefined): JobLayout => ({
  gates: gatesOf(ref, job),
  poststopGroups: (job?.TaskGroups ?? []).filter((group) => group.Tasks.some(isPoststop)).map((group) => group.Name),
});

export const withoutParked = (record: NodeRecord): NodeRecord => ({ ...record, parked: undefined });

/** Its reboot's task may have started, but waits for a word that only a run gives. */
export const cannotReboot = (record: NodeRecord, gates: readonly Gate[]): boolean =>
  heldForBootId(gates, attemptOf(record)?.bootId) !== undefined;

export class ParkedJobs {
  /** A parked job never changes, so those that this process has made need not be read. */
  private readonly layouts = new Map<string, JobLayout>();

  constructor(private readonly use: Uses) {}

  remember(ref: JobRef, job: JobDocument): readonly Gate[] {
    const layout = layoutOf(ref, job);
    this.layouts.set(jobKey(ref), layout);
    return layout.gates;
  }

  knownGates(ref: JobRef): readonly Gate[] | undefined {
    return this.layouts.get(jobKey(ref))?.gates;
  }

  async gatesOf(ref: JobRef): Promise<readonly Gate[]> {
    return (await this.layoutOf(ref)).gates;
  }

  /** Whether a task of the node's parked job is at work, or has left a shutdown. A reboot counts only while a run awaits it. */
  async isAtWork(record: NodeRecord): Promise<boolean> {
    const { view, gates, taskStates } = this.use;
    const { parked, state } = record;
    const stage = attemptOf(record)?.stage;
    if (!parked || !stage) return false;
    const own = (await this.gatesOf(parked)).filter((gate) => gate.stage === stage);
    await view.refreshAllocationsOf(jobKey(parked));
    if (await taskStates.hasLeftShutdown(parked, own)) return true;
    if ((stage === 'reboot' && state !== 'running') || cannotReboot(record, own)) return false;
    // Its process may have died between recording the boot ID and passing it on.
    if (await gates.awaitsBootId(own)) return false;
    let { is } = await taskStates.stateOf(parked, own);
    if (is === 'gated' && state === 'running') ({ is } = await taskStates.settledStateOf(parked, own));
    if (is === 'running') return !(await taskStates.isStranded(parked, own));
    // One that has been purged will never say.
    const node = is === 'unreachable' ? await view.refreshNode(record.id) : undefined;
    return node !== undefined && (state === 'running' || isReady(node));
  }

  /** A killed process may have left them open, and a task whose gate is open starts again after a reboot. */
  async closeGatesOfStartedTasks(parked: JobRef): Promise<void> {
    const { view, gates, taskStates } = this.use;
    const [all] = await Promise.all([this.gatesOf(parked), view.refreshAllocationsOf(jobKey(parked))]);
    await gates.close(all.filter((gate) => gate.stage !== 'reboot' && hasStarted(taskStates.taskOf(parked, gate))));
  }

  async unpark(node: NodeRef): Promise<void> {
    const { records } = this.use;
    const { jobId } = records.of(node)?.parked ?? {};
    // Another job may have been parked meanwhile.
    const forget: NodeUpdate = (record) => (record.parked?.jobId === jobId ? withoutParked(record) : record);
    if (await this.purge(node)) await records.update(node, forget);
  }

  /** Takes the job off a node on which no task has begun. From the call on, no gate of it is opened. */
  async abandon(node: NodeRef): Promise<void> {
    const record = this.use.records.of(node);
    if (!record?.parked || attemptOf(record)) return;
    this.use.view.markPurged(jobKey(record.parked));
    await this.unpark(node);
  }

  /** Gives a task that somebody has just stopped the time to end. */
  async awaitStopped({ name, parked }: NodeRecord): Promise<void> {
    const { nomad, view, clock, waits } = this.use;
    if (!parked) return;
    await waits.until({ subject: name, everyMs: 500, deadline: clock.now() + STOPPING_MS, quiet: true }, async () => {
      const [job] = await Promise.all([nomad.job(parked), view.refreshAllocationsOf(jobKey(parked))]);
      return job?.Stop && view.allocationsOf(jobKey(parked)).length > 0 ? 'its task is stopping' : undefined;
    });
  }

  /** Gates first: a job that is placed again, as some versions do on an uncordon, must find them closed. */
  async purge(node: NodeRef): Promise<boolean> {
    const { nomad, view, records, gates } = this.use;
    const record = records.of(node);
    if (!record?.parked) return false;
    const { parked } = record;
    if (isTouched(record) || record.ahead) {
      const layout = await this.layoutOf(parked);
      await gates.close(layout.gates);
      if (layout.poststopGroups.length > 0) await this.finishPoststop(node, jobKey(parked), layout.poststopGroups);
    }
    await nomad.purge(parked);
    view.markPurged(jobKey(parked));
    this.layouts.delete(jobKey(parked));
    return true;
  }

  private async layoutOf(ref: JobRef): Promise<JobLayout> {
    return this.layouts.get(jobKey(ref)) ?? layoutOf(ref, await this.use.nomad.job(ref));
  }

  /** Stopping a jobspec that has begun starts its poststop tasks. They must end while the node is still closed. */
  private async finishPoststop(node: NodeRef, job: string, groups: readonly string[]): Promise<void> {
    const { nomad, view, clock, waits } = this.use;
    const wait = { subject: node.name, everyMs: 1000, deadline: clock.now() + POSTSTOP_LIMIT_MS, quiet: true };
    const late = await waits.until(wait, async () => {
      await view.refreshAllocationsOf(job);
      const begun = view
        .allocationsOf(job)
        .filter((each) => groups.includes(each.group) && Object.values(each.tasks ?? {}).some(hasStarted));
      if (begun.length === 0 || !isReady(await view.refreshNode(node.id))) return undefined;
      await eachAtOnce(
        begun.filter((each) => each.wanted),
        (each) => nomad.stopAllocation(each).catch(ignoring((error) => error.transient)),
      );
      return `the poststop tasks of ${job} have not ended`;
    });
    if (!late) return;
    const remedy = 'see `nomad job status` for that job, then run the same command again';
    throw Problem.of({ code: 'task-at-work', subject: node.name, message: `${node.name} stays out: ${late}`, remedy });
  }
}
