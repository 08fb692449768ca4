// Takes a node through its turn: look, decide, act, and look again.
import { satisfies } from '../../manifest/identity';
import { isReady, type NodeRef } from '../../model/cluster';
import {
  attemptOf,
  blankRecord,
  closedByOthers,
  hasFailed,
  holds,
  isComingBack,
  isEmptying,
  type NodeRecord,
} from '../../model/node-record';
import { graceLeft, workOn } from '../../planner/work-left';
import { type Cordons, releasedMidway } from '../cordons/cordons';
import type { RunKit } from '../kit';
import type { NodeJob } from '../node-job/node-job';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { Parking } from '../node-job/parking';
import type { Waits } from '../waits';
import type { AheadScripts } from './ahead';
import type { BegunHandler } from './begun';
import type { Canaries } from './canaries';
import type { EmptiedHandler } from './emptied';
import { IllegalTransition } from './life';
import { type Action, nextAction, type Observation } from './next-action';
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
  readonly canaries: Canaries;
  readonly replacing: Replacing;
  readonly running: RunningHandler;
  readonly returning: ReturningHandler;
}

interface Uses extends RunKit {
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

  /** The first step of the nodes that start together. */
  takeOut(nodes: readonly NodeRef[]): Promise<void> {
    const { view, terms, records, begun } = this.use;
    return begun.takeOut(nodes, (node) => {
      const record = records.of(node) ?? blankRecord(node);
      const yields = terms.returnsNodes && !attemptOf(record) && this.takenByOthers(record) !== undefined;
      return isReady(view.nodes.get(node.id)) && !yields;
    });
  }

  /** Gives `postponed` if it ends for now, and the rollout is to decide when it goes on. */
  async take(turn: Turn): Promise<'postponed' | undefined> {
    const { clock, policy, records, haltableWaits, outcomes } = this.use;
    const { node } = turn;
    turn.deadline = clock.now() + policy.deadline;
    while (!outcomes.finished.has(node.id)) {
      const record = records.of(node) ?? blankRecord(node);
      if (isEmptying(record)) haltableWaits.signal.throwIfAborted();
      const action = nextAction(record, this.observe(turn, record));
      if (!action) return void this.endedByOthers(record);
      if (action.do === 'postpone') return 'postponed';
      await this.act(turn, action).catch((error: unknown) => {
        // Another process has changed the record, so the next look decides anew.
        if (!(error instanceof IllegalTransition) || records.of(node)?.state === record.state) throw error;
        outcomes.finished.delete(node.id);
      });
    }
    return undefined;
  }

  /** Whether somebody has ended our hold on a node that this process cordoned. */
  wasReleased(node: NodeRef): boolean {
    const { terms, records, outcomes } = this.use;
    const record = records.of(node);
    if (outcomes.finished.has(node.id) || holds(record) || isComingBack(record)) return false;
    // During a grace, another process of this run may have finished the node.
    return !(record?.state === 'done' && satisfies(record.passed, terms.manifest, terms.digests));
  }

  private observe(turn: Turn, record: NodeRecord): Observation {
    const { terms, view, clock, maintenance } = this.use;
    const { node } = turn;
    const status = view.nodes.get(node.id)?.status;
    return {
      returns: terms.returnsNodes,
      lost: status === 'ready' ? undefined : status ? `it is ${status}` : 'it has vanished',
      taken: this.takenByOthers(record),
      waits: Boolean(
        graceLeft(view, terms.policy, record, clock.date()) ?? (record.state === 'out' && record.beforeDrainOwed),
      ),
      empty: turn.emptied && workOn(view, terms.policy, node).length === 0,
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
    const { haltableWaits, parkedJobs, outcomes, out, emptied, maintenance } = this.use;
    switch (action.do) {
      case 'skip':
        return outcomes.skip(turn.node, action.reason);
      case 'fail':
        await parkedJobs.abandon(turn.node);
        return outcomes.fail(turn.node, { message: action.reason, log: turn.log });
      case 'empty':
        return out.empty(turn);
      case 'park':
        return emptied.parkLate(turn);
      case 'drain':
        return emptied.finishDrain(turn);
    }
    if (!maintenance) {
      // The name was a maintenance's before, and a drain follows no job.
      return outcomes.fail(turn.node, { message: 'a maintenance of the same name left it in the middle of its job' });
    }
    switch (action.do) {
      case 'runAhead':
        return maintenance.ahead.runLate(turn, haltableWaits);
      case 'replace':
        return maintenance.replacing.replace(turn);
      case 'startStage':
        if (action.stage === 'job') await maintenance.canaries.awaitTurn(turn);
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
    const { terms, reporter, outcomes } = this.use;
    if (!hasFailed(record) && this.wasReleased(record)) throw releasedMidway(terms.name, record);
    outcomes.finished.add(record.id);
    if (record.state === 'drained') reporter.result(record, { result: 'drained' });
  }
}
