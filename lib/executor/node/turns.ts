// Takes a node through its turn: look, decide, act, and look again.
import type { View } from '../../cluster/view';
import type { RunRecords } from '../../journal/run-records';
import { satisfies } from '../../manifest/identity';
import { isReady, type NodeRef } from '../../model/cluster';
import {
  blankRecord,
  closedByOthers,
  hasFailed,
  holds,
  isComingBack,
  isEmptying,
  type NodeRecord,
} from '../../model/node-record';
import { workOn } from '../../planner/work-left';
import { releasedMidway, type Cordons } from '../cordons/cordons';
import type { NodeJob } from '../node-job/node-job';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { Parking } from '../node-job/parking';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';
import type { Waits } from '../waits';
import type { AheadScripts } from './ahead';
import type { BegunHandler } from './begun';
import type { EmptiedHandler } from './emptied';
import { IllegalTransition } from './life';
import { nextAction, type Action, type Observation } from './next-action';
import type { OutHandler } from './out';
import type { Outcomes } from './outcomes';
import type { Replacing } from './replacing';
import type { ReturningHandler } from './returning';
import type { RunningHandler } from './running';
import type { Turn } from './turn';

/** What only a maintenance has. */
export interface JobHandlers {
  readonly job: NodeJob;
  /** Nothing is parked for scripts that run on the deploying machine. */
  readonly parking?: Parking;
  readonly ahead: AheadScripts;
  readonly replacing: Replacing;
  readonly running: RunningHandler;
  readonly returning: ReturningHandler;
}

interface Uses {
  readonly spec: RunSpec;
  readonly view: View;
  readonly records: RunRecords;
  readonly reporter: Reporter;
  /** Stopped by a halt, which leaves nodes whose job has started to finish. */
  readonly haltableWaits: Waits;
  readonly cordons: Cordons;
  readonly parkedJobs: ParkedJobs;
  readonly outcomes: Outcomes;
  readonly begun: BegunHandler;
  readonly out: OutHandler;
  readonly emptied: EmptiedHandler;
  readonly maintenance?: JobHandlers;
}

export class Turns {
  constructor(private readonly use: Uses) {}

  async take(turn: Turn): Promise<void> {
    const { records, haltableWaits, outcomes } = this.use;
    const { node } = turn;
    while (!turn.postponed && !outcomes.finished.has(node.id)) {
      const record = records.of(node) ?? blankRecord(node);
      if (isEmptying(record)) haltableWaits.signal.throwIfAborted();
      const action = nextAction(record, this.observe(turn, record));
      if (!action) return this.endedByOthers(record);
      await this.act(turn, action).catch((error: unknown) => {
        // Another process has changed the record, so the next look decides anew.
        if (!(error instanceof IllegalTransition) || records.of(node)?.state === record.state) throw error;
        outcomes.finished.delete(node.id);
      });
    }
  }

  /** Whether somebody has ended our hold on a node that this process cordoned. */
  wasReleased(node: NodeRef): boolean {
    const { spec, records, outcomes } = this.use;
    const record = records.of(node);
    if (outcomes.finished.has(node.id) || holds(record) || isComingBack(record)) return false;
    // During a grace, another process of this run may have finished the node.
    return !(record?.state === 'done' && satisfies(record.passed, spec.manifest, spec.digests));
  }

  private observe(turn: Turn, record: NodeRecord): Observation {
    const { spec, view, begun, maintenance } = this.use;
    const { node, mayEvict, cohortIsEmpty } = turn;
    const status = view.nodes.get(node.id)?.status;
    return {
      kind: spec.manifest.kind,
      lost: status === 'ready' ? undefined : status ? `it is ${status}` : 'it has vanished',
      taken: this.takenByOthers(record),
      hookRan: begun.hookRan(record),
      mayEvict,
      empty: turn.emptied && workOn(view, spec.policy, node).length === 0,
      cohortIsEmpty,
      needsParking: () => maintenance?.parking?.needsParking(node) ?? false,
      aheadLeft: Boolean(maintenance?.job.aheadLeft(record).length),
      stagesLeft: maintenance?.job.stagesLeft(record) ?? [],
    };
  }

  private takenByOthers({ id, name, hold }: NodeRecord): string | undefined {
    const node = this.use.view.nodes.get(id);
    if (hold?.kind !== 'wave' || !isReady(node)) return undefined;
    const [holder] = this.use.cordons.otherHolders({ id, name });
    if (holder) return `the run ${holder.run} has taken it`;
    return closedByOthers(hold, node) ? 'somebody else has closed it' : undefined;
  }

  private async act(turn: Turn, action: Action): Promise<void> {
    const { haltableWaits, parkedJobs, outcomes, begun, out, emptied, maintenance } = this.use;
    switch (action.do) {
      case 'skip':
        return outcomes.skip(turn.node, action.reason);
      case 'fail':
        await parkedJobs.abandon(turn.node);
        return outcomes.fail(turn.node, { message: action.reason, log: turn.log });
      case 'beforeDrain':
        return begun.beforeDrain(turn);
      case 'takeOut':
        return begun.takeOut(turn);
      case 'empty':
        return out.empty(turn);
      case 'park':
        return emptied.parkLate(turn);
      case 'awaitCohort':
        return out.awaitCohort(turn);
      case 'drain':
        return emptied.finishDrain(turn);
    }
    if (!maintenance) {
      // The name was a maintenance's before, and a drain follows no job.
      return outcomes.fail(turn.node, { message: 'a maintenance of the same name left it in the middle of its job' });
    }
    switch (action.do) {
      case 'runAhead':
        return maintenance.ahead.runLate(turn);
      case 'replace':
        return maintenance.replacing.replace(turn);
      case 'startStage':
        await emptied.startConsulMaintenance(turn);
        return maintenance.running.startStage(turn, action.stage, haltableWaits);
      case 'followStage':
        return maintenance.running.followStage(turn, action.stage);
      case 'pass':
        return maintenance.running.pass(turn);
      case 'reopen':
        return maintenance.returning.reopen(turn);
      case 'prove':
        return maintenance.returning.prove(turn);
    }
  }

  private endedByOthers(record: NodeRecord): void {
    const { spec, reporter, outcomes } = this.use;
    if (!hasFailed(record) && this.wasReleased(record)) throw releasedMidway(spec.name, record);
    outcomes.finished.add(record.id);
    if (record.state === 'drained') reporter.result(record, { result: 'drained' });
  }
}
