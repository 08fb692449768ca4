// What a node needs, beside being empty, before its job may start or its drain is complete.
import { eachAtOnce } from '../../model/async';
import { isReady, isSystem, jobKey, type NodeRef } from '../../model/cluster';
import { hasFailed } from '../../model/node-record';
import { command } from '../../model/shell';
import { some } from '../../model/words';
import type { Situation } from '../../planner/situation';
import { triage } from '../../planner/triage';
import { mustLeave } from '../../planner/work-left';
import type { ConsulMaintenance } from '../cordons/consul-maintenance';
import { type Cordons, drainMeta } from '../cordons/cordons';
import type { Kit, RunKit } from '../kit';
import { MOST_TRIES, setUpFailure } from '../node-job/endings';
import type { Parking } from '../node-job/parking';
import { taskAtWork, type TasksAtWork } from '../node-job/tasks-at-work';
import { drain } from './life';
import type { Outcomes } from './outcomes';
import type { Turn } from './turn';

interface Uses extends RunKit {
  readonly consulMaintenance: ConsulMaintenance;
  readonly outcomes: Outcomes;
  readonly park: Park;
  readonly tasks: TasksAtWork;
  readonly cordons: Cordons;
}

const MOST_CROWDED_OUT = 10;
const PURGE_HEARD_MS = 2000;
/** Work that may stay on the node keeps Nomad's drain going for longer, and is not waited for. */
const DRAIN_COMPLETE_MS = 5000;

export class EmptiedHandler {
  constructor(private readonly use: Uses) {}

  /** For a node that was too full before, or has lost its job. Opening it may let work in, which must then go as well. */
  async parkLate(turn: Turn): Promise<void> {
    const { policy, view, clock, records, reporter, waits, outcomes } = this.use;
    const { node, tries } = turn;
    const { parked } = records.of(node) ?? {};
    const failure = parked && setUpFailure(view.allocationsWithEndedOf(jobKey(parked)));
    if (tries.crowdedOut >= MOST_CROWDED_OUT)
      return outcomes.fail(node, {
        message: `waiting work took the job's room ${MOST_CROWDED_OUT} times as it opened`,
      });
    if (tries.park++ >= MOST_TRIES) {
      const message = failure ?? `it had no room for the job in ${MOST_TRIES} tries${this.whyNoRoom(node)}`;
      return outcomes.fail(node, { message });
    }
    if (failure) reporter.say(`${node.name} gets a fresh job: ${failure}`);
    // What the last try did place takes up room until the node has heard of its purge.
    if (tries.park > 1) await clock.sleep(PURGE_HEARD_MS * (tries.park - 1), waits.signal);
    await this.use.park([node]);
    const [, work] = await Promise.all([view.confirmNode(node), view.confirmAllocationsOn(node)]);
    // Such a try says nothing of whether the job fits.
    if (!records.of(node)?.parked && work.some((each) => mustLeave(policy, each) && !isSystem(each))) {
      tries.park--;
      tries.crowdedOut++;
    }
    turn.emptyAgain();
    turn.deadline = clock.now() + policy.deadline;
  }

  private whyNoRoom(node: NodeRef): string {
    const { policy, journal, records } = this.use;
    // A failed job stays for the sake of its log, and keeps its room.
    const releases = [...journal.runs()]
      .filter((run) => run.name !== records.name && hasFailed(run.of(node)) && run.of(node)?.parked)
      .map((run) => `\`${command('release', run.name, node.name)}\``);
    if (releases.length > 0) return `, beside failed jobs of other runs; to remove those, run ${some(releases, 3)}`;
    return policy.drains ? '' : ", beside its work; lower the job's resources, or let it drain";
  }

  async startConsulMaintenance({ node }: Turn): Promise<void> {
    const { policy, records, consulMaintenance } = this.use;
    if (policy.consulMaintenance && records.of(node)?.state === 'out') await consulMaintenance.start(node, records);
  }

  async finishDrain(turn: Turn): Promise<void> {
    const { terms, policy, view, outcomes } = this.use;
    await this.startConsulMaintenance(turn);
    // In this order, since nothing can be placed after the cordon has been seen.
    const node = await view.confirmNode(turn.node);
    const busy = (await view.readAllocationsOn(turn.node)).some((each) => mustLeave(policy, each));
    if (!isReady(node) || node.eligible || busy) return turn.emptyAgain();
    if (await this.outwaitTasks(node)) return;
    if (node.draining && node.lastDrain?.run === terms.name) await this.letDrainComplete(node);
    await outcomes.finish(node, drain, { result: 'drained' });
  }

  /** Nomad may overlook the end of a copy that was already stopping when its drain was set, and call the node draining for good. */
  private async letDrainComplete(node: NodeRef): Promise<void> {
    const { terms, view, clock, waits, cordons } = this.use;
    await cordons.renewDrain(node, drainMeta(terms.manifest));
    const deadline = clock.now() + DRAIN_COMPLETE_MS;
    await waits.until({ subject: node.name, everyMs: 250, deadline, quiet: true }, () =>
      view.nodes.get(node.id)?.draining ? 'Nomad has yet to end its drain' : undefined,
    );
  }

  /** A node is not empty while a task of ours is at work for it. Gives whether one was, so that the node is looked at anew. */
  async outwaitTasks(node: NodeRef): Promise<boolean> {
    const { terms, records, waits, tasks } = this.use;
    const own = terms.returnsNodes ? records.of(node)?.parked : undefined;
    if (!terms.waitsForTasks || !(await tasks.on(node, own))) return false;
    const late = await tasks.outwait(node, waits, terms.patienceForTasksMs, own);
    if (late) throw taskAtWork(node, late);
    return true;
  }
}

interface Parkers extends Kit {
  readonly outcomes: Outcomes;
  /** Absent for a drain, and for scripts that run on the deploying machine. */
  readonly parking?: Parking;
  readonly afterParking: (node: NodeRef) => Promise<void>;
}

export type Park = (nodes: readonly NodeRef[]) => Promise<void>;

/** For nodes that are about to be closed, and will not be opened again to park on. */
export async function parkIfQueued(
  { parking, claims }: Pick<Parkers, 'parking' | 'claims'>,
  situation: Situation,
  nodes: readonly NodeRef[],
): Promise<void> {
  if (!parking) return;
  const queued = new Set(triage(situation).queue.map((node) => node.id));
  await eachAtOnce(
    nodes.filter(({ id }) => queued.has(id) && !claims.holderOf('turn', id)),
    (node) => parking.parkOn(node),
  );
}

/** Parks the job on each node that lacks it, and skips those that may not be opened for that. */
export async function parkOrSkip(use: Parkers, nodes: readonly NodeRef[]): Promise<void> {
  const { view, reporter, parking, outcomes, afterParking } = use;
  if (!parking) return;
  const unparked = nodes.filter((node) => parking.needsParking(node));
  reporter.step('park', unparked);
  const closed = new Set(await parking.park(unparked));
  await eachAtOnce(unparked, (node) => {
    if (!closed.has(node)) return afterParking(node);
    const ready = isReady(view.nodes.get(node.id));
    return outcomes.skip(
      node,
      ready ? 'it is closed by somebody else, so the job cannot be placed on it' : 'it is not ready',
    );
  });
}
