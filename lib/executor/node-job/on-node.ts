import { jobKey, type JobRef, type NodeRef } from '../../model/cluster';
import { type AheadScript, attemptOf, type Stage } from '../../model/node-record';
import { type Cordons, drainMeta } from '../cordons/cordons';
import type { Kit } from '../kit';
import { hasStarted, mayTryAgain, MOST_TRIES, SCRIPT_NAMES, wasCutOff } from './endings';
import type { Gate, Gates } from './gates';
import { hideValuesOfParked } from './job-values';
import type { NodeJob } from './node-job';
import type { ParkedJobs } from './parked-jobs';
import type { Parking } from './parking';
import type { AheadResult, OnLine, Runner, StageCall } from './runner';
import type { StageResult, Stages } from './stages';
import type { TaskStates } from './task-states';

interface Uses extends Kit {
  readonly cordons: Cordons;
  readonly job: NodeJob;
  readonly gates: Gates;
  readonly parking: Parking;
  readonly parkedJobs: ParkedJobs;
  readonly taskStates: TaskStates;
  readonly stages: Stages;
  readonly afterParking: (node: NodeRef) => Promise<void>;
  readonly recordBoot: (node: NodeRef, bootId: string) => Promise<void>;
}

/** Runs scripts as the tasks of a parked job. */
export class OnNode implements Runner {
  constructor(private readonly use: Uses) {}

  async awaitReady(node: NodeRef, stage: Stage): Promise<() => boolean> {
    const { view, records, taskStates } = this.use;
    const { parked, state } = records.of(node) ?? {};
    if (parked && state === 'running') await view.refreshAllocationsOf(jobKey(parked));
    const gates = await this.gatesOf(parked, stage);
    return () => parked !== undefined && gates.length > 0 && taskStates.isGated(parked, gates);
  }

  async runStage({ node, stage, resumed, onLine, isClosedAndEmpty }: StageCall): Promise<StageResult> {
    const { nomad, view, records, cordons, job, gates, stages } = this.use;
    const { parked } = records.of(node) ?? {};
    const own = await this.gatesOf(parked, stage);
    // The job may have been edited since, and have other secrets now.
    if (parked && resumed) await hideValuesOfParked(nomad, parked, job.manifest);
    if (parked && resumed) await view.refreshAllocationsOf(jobKey(parked));
    if (!parked || (resumed && this.hasUnstarted(parked, own) && !(await isClosedAndEmpty()))) {
      await gates.close(own);
      return { is: 'unknown', message: `it was reopened or lost while ${SCRIPT_NAMES[stage]} was starting` };
    }
    const result = await stages.run({
      ...{ node, stage, parked, onLine, gates: own, timeoutMs: job.timeoutOf(stage) },
      guard: job.manifest.policy.drains ? () => cordons.keepDrained(node, drainMeta(job.manifest)) : undefined,
      bootId: attemptOf(records.of(node))?.bootId,
      recordBoot: (id) => this.use.recordBoot(node, id),
    });
    if ('message' in result) await gates.close(await this.gatesOf(parked));
    return result;
  }

  async runAhead(node: NodeRef, stage: AheadScript, resumed: boolean, onLine: OnLine): Promise<AheadResult> {
    for (let tries = 1; ; tries++) {
      const result = await this.tryAhead(node, stage, resumed && tries === 1, onLine);
      if (!mayTryAgain(result) || tries >= MOST_TRIES) return result;
    }
  }

  private async tryAhead(node: NodeRef, stage: AheadScript, resumed: boolean, onLine: OnLine): Promise<AheadResult> {
    const { records, job, gates, parking, stages, afterParking } = this.use;
    const placement =
      resumed && (await this.hasBeenPlaced(node, stage)) ? 'parked' : await parking.parkAheadScript(node, stage);
    const { parked } = records.of(node) ?? {};
    if (placement !== 'parked' || !parked) return { is: placement === 'full' ? 'full' : 'closed' };
    await afterParking(node);
    const own = await this.gatesOf(parked);
    const result = await stages.run({ node, stage, parked, onLine, gates: own, timeoutMs: job.timeoutOf(stage) });
    await gates.close(own);
    return result.is === 'reborn' ? { is: 'closed' } : result;
  }

  private async hasBeenPlaced(node: NodeRef, script: AheadScript): Promise<boolean> {
    const { view, records, job } = this.use;
    const { parked } = records.of(node) ?? {};
    if (!parked?.jobId.startsWith(job.idPrefix(node, script))) return false;
    await view.refreshAllocationsOf(jobKey(parked));
    return view.allocationsOf(jobKey(parked)).some(({ tasks = {} }) => !Object.values(tasks).some(wasCutOff));
  }

  private async gatesOf(parked: JobRef | undefined, stage?: Stage): Promise<Gate[]> {
    const all = parked ? await this.use.parkedJobs.gatesOf(parked) : [];
    return all.filter((gate) => gate.stage === (stage ?? gate.stage));
  }

  private hasUnstarted(parked: JobRef, gates: readonly Gate[]): boolean {
    const untouched = gates.filter((gate) => !hasStarted(this.use.taskStates.taskOf(parked, gate)));
    return untouched.some((gate) => gate.stage !== 'reboot' || untouched.length === gates.length);
  }
}
