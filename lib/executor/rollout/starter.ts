// Starts the nodes that were admitted together: check, park, cordon, and then a turn for each.
import type { Journal } from '../../journal/journal';
import type { RunRecords } from '../../journal/run-records';
import { eachAtOnce } from '../../model/async';
import type { Batching } from '../../model/batching';
import type { Clock } from '../../model/clock';
import type { NodeRef } from '../../model/cluster';
import type { Finding } from '../../model/finding';
import { holds, isComingBack, isInFlight, isOut } from '../../model/node-record';
import type { Cordons } from '../cordons/cordons';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import { Cohort } from '../node/cohort';
import type { EarlierTasks } from '../node/earlier-tasks';
import { begin } from '../node/life';
import type { Outcomes } from '../node/outcomes';
import type { Park } from '../node/park-or-skip';
import type { PutBack } from '../node/put-back';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';
import type { RoomCheck, StartRequest } from './room-check';
import type { Slots } from './slots';

interface Uses {
  readonly spec: RunSpec;
  readonly clock: Clock;
  readonly batching: Batching;
  readonly journal: Journal;
  readonly records: RunRecords;
  readonly reporter: Reporter;
  readonly cordons: Cordons;
  readonly waiting: WaitingNodes;
  readonly putBack: PutBack;
  readonly outcomes: Outcomes;
  readonly park: Park;
  /** A drain has none. */
  readonly earlierTasks?: EarlierTasks;
  readonly roomCheck: RoomCheck;
  readonly slots: Slots;
}

export class Starter {
  /** The nodes that this process has cordoned for their turn. */
  readonly cordoned = new Map<string, NodeRef>();

  constructor(private readonly use: Uses) {}

  /** Gives the cohort, or why there is no room for it. `announce` is called before anything is changed. */
  async start(request: StartRequest, announce: () => void): Promise<Cohort | readonly Finding[]> {
    const { batching, records, earlierTasks, slots } = this.use;
    const goesOn = (node: NodeRef): boolean =>
      isComingBack(records.of(node)) || (records.of(node)?.state === 'running' && !earlierTasks?.mayBeAtWork(node));
    const alone = new Cohort([], {
      short: new Set(),
      unsurgeable: new Set(),
      contended: this.isContended(request.nodes),
    });
    const nodes = request.nodes.filter((node) => !goesOn(node));
    for (const node of request.nodes.filter(goesOn)) slots.start(node, alone, true);
    if (nodes.length === 0) return alone;

    return batching.countingInFlight(nodes.length, () =>
      this.begin({ ...request, nodes }, alone.terms.contended, announce),
    );
  }

  private async begin(
    request: StartRequest,
    contended: boolean,
    announce: () => void,
  ): Promise<Cohort | readonly Finding[]> {
    const { records, reporter, outcomes, park, earlierTasks, roomCheck, waiting, slots } = this.use;
    const { nodes } = request;
    reporter.step('check', nodes);
    const { refusals, short, unsurgeable } = await roomCheck.check(request);
    if (refusals.length > 0) return refusals;
    announce();
    const left = (): NodeRef[] => nodes.filter(({ id }) => !outcomes.finished.has(id));
    // A node that is drained out of turn counts in no budget, so its state is asked too.
    const resumed = new Set(nodes.filter((node) => isOut(records.of(node)) || records.of(node)?.state === 'out'));
    await eachAtOnce(nodes, async (node) => earlierTasks?.waitOut(node));
    await park(left());
    await this.cordon([...left(), ...(await waiting.takenButOpen())]);
    const cohort = new Cohort(left(), { contended, short, unsurgeable });
    for (const node of left()) slots.start(node, cohort, resumed.has(node));
    return cohort;
  }

  /** All of them or none. */
  cordon(nodes: readonly NodeRef[]): Promise<void> {
    const { spec, clock, records, reporter, cordons, waiting, putBack } = this.use;
    const hold = { kind: 'wave', outOfTurn: spec.outOfTurn || undefined, scope: spec.scope } as const;
    return waiting.exclusively(async () => {
      if (!spec.policy.drains)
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

  /** Whether another process may be stopping the same jobs, which the lease otherwise rules out. */
  private isContended(nodes: readonly NodeRef[]): boolean {
    const { spec, journal } = this.use;
    const own = new Set(nodes.map((node) => node.id));
    const records = journal.runs().flatMap((run) => [...run.nodes.values()]);
    return (
      !spec.leased || records.some((record) => record.hold?.outOfTurn && isInFlight(record) && !own.has(record.id))
    );
  }
}
