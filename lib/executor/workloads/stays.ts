// Keeps copies with data from starting anywhere but on their own nodes, and sees them back there.
import { uniq } from 'es-toolkit';
import { ignoring } from '../../clients/http';
import { eachAtOnce } from '../../model/async';
import { type NodeRef, type JobGroup, type Allocation, groupOf, type Demand, groupKey } from '../../model/cluster';
import { isRefusal, Problem } from '../../model/finding';
import { holds } from '../../model/node-record';
import type { StayRecord } from '../../model/progress';
import { demandOf } from '../../planner/demands';
import { mayServe } from '../../planner/floor';
import { isListed } from '../../planner/globs';
import { dataFindings, pinNeed, pinObstacle } from '../../planner/local-data';
import { droppedPin, isAway } from '../../planner/stays';
import type { RunKit } from '../kit';
import { haltAtDeadline, haltUnlessForcing } from '../waits';
import { droppedPins } from './left-pins';
import type { Pins } from './pins';

interface Uses extends RunKit {
  readonly pins: Pins;
  /** The nodes whose turn is going on, or is still to come. */
  readonly nodesLeft: () => NodeRef[];
}

const LOOK_EVERY_MS = 1000;

export class Stays {
  /** The jobs that wait with no pin, since they need none today and it could not be made. */
  private readonly unpinnable = new Set<string>();

  constructor(private readonly use: Uses) {}

  /** On a fresh read of the job, which must be claimed. Gives why these copies may not stop yet, and throws if they never may. */
  secure({ job: { key }, group: { name } }: JobGroup, going: readonly Allocation[]): Promise<string | undefined> {
    const { terms, policy, view, records, scope, pins } = this.use;
    return pins.exclusively(async () => {
      const document = await view.refreshJob(key);
      const job = view.job(key);
      const group = groupOf(job, name);
      if (!document || !job || !group) return undefined;
      const demand = demandOf(view, policy, { job, group }, going);
      const refusals = dataFindings({ ...terms, snapshot: view }, demand, false).filter(isRefusal);
      if (refusals.length > 0) throw new Problem(refusals);
      if (!demand.stays) return undefined;
      const need = this.pinNeed(demand);
      await eachAtOnce(going, (copy) => {
        const ref = { job: key, group: name, node: copy.nodeId, scope };
        const serves = !isListed(policy.ignoreUnhealthy, job) && mayServe({ ...demand, allocations: [copy] });
        const served = records.stayOf(ref)?.served || serves;
        return records.setStay({
          ...ref,
          pinned: need !== undefined,
          served,
          version: job.version,
          count: group.count,
        });
      });
      if (!need || going.every(({ nodeId }) => group.pinnedTo?.includes(nodeId))) return undefined;
      const taken = await pins.pin(document, demand).catch(ignoring((error) => need === 'wise' && !error.transient));
      if (taken) return 'it is being pinned to its nodes';
      if (need === 'needed')
        return 'it cannot be pinned to its nodes while a new version of the job would replace copies';
      this.unpinnable.add(key);
      this.use.reporter.say(`${demand.key} could not be pinned, so a node that joins while it waits could take it`);
      return 'it waits with no pin';
    });
  }

  private pinNeed(demand: Demand): ReturnType<typeof pinNeed> {
    const { terms, view, records } = this.use;
    const { manifest } = terms;
    const need = demand.group.pinnedTo ? 'needed' : pinNeed(manifest, view, demand);
    if (need === 'needed') return need;
    if (this.unpinnable.has(demand.job.key)) return undefined;
    const parksLate =
      manifest.kind === 'maintenance' &&
      manifest.job.runOn !== 'executor' &&
      demand.allocations.some(({ nodeId }) => !records.nodes.get(nodeId)?.parked);
    return parksLate && !pinObstacle(view, demand) ? 'wise' : need;
  }

  on({ id }: NodeRef): StayRecord[] {
    return [...this.use.records.stays.values()].filter(({ node }) => node === id);
  }

  /** Before a node is opened for parking. Its waiting copies would take the room, and may find it half patched. */
  async keepOff(node: NodeRef): Promise<void> {
    const { view, pins } = this.use;
    await view.loadJobs(this.on(node).map(({ job }) => job));
    for (const stay of this.on(node)) if (stay.pinned && isAway(view, stay)) await pins.bar(stay, true);
  }

  /** As soon as it has returned, before other work takes their room. */
  async letOn(node: NodeRef): Promise<void> {
    for (const stay of this.on(node)) if (stay.pinned) await this.use.pins.bar(stay, false);
  }

  /** A node that has returned is not done until its copies serve again. */
  async awaitReturn(node: NodeRef): Promise<void> {
    const { policy, view, clock, records, waits, pins } = this.use;
    const deadline = clock.now() + policy.deadline;
    await eachAtOnce(this.on(node), async (stay) => {
      const subject = groupKey(stay.job, stay.group);
      const late = await waits.until(
        { subject, keys: [stay.job], everyMs: LOOK_EVERY_MS, deadline, quiet: true },
        async () => {
          await this.haltIfDropped([stay]);
          return records.stayOf(stay) && pins.whyAway(stay);
        },
      );
      const halt = isAway(view, stay) ? haltAtDeadline : haltUnlessForcing;
      if (late) halt(policy, subject, late, 'see `nomad job status`; mend the job or the node, and run it again');
      else if (!stay.pinned) await records.clearStay(stay);
    });
  }

  /** In the background. Throws if an owner has dropped a pin, and lifts those that the run has no more use for. */
  async look(): Promise<void> {
    const { view, records, scope, pins, nodesLeft } = this.use;
    const all = [...records.stays.values()].filter((stay) => stay.scope === scope);
    await this.haltIfDropped(all);
    const own = all.filter((stay) => stay.pinned);
    if (own.length === 0) return;
    // Each edit is a version of the job, so a pin is kept for the copies whose turn is still to come.
    const due = new Set(nodesLeft().map(({ id }) => id));
    const isNeeded = ({ job, group, node }: StayRecord): boolean =>
      due.has(node) ||
      holds(records.nodes.get(node)) ||
      Boolean(groupOf(view.job(job), group)?.pinnedTo?.some((id) => due.has(id)));
    for (const job of uniq(own.map((stay) => stay.job)))
      if (!own.some((stay) => stay.job === job && isNeeded(stay))) await pins.lift(job, isNeeded);
  }

  private async haltIfDropped(stays: readonly StayRecord[]): Promise<void> {
    const { view, records, reporter } = this.use;
    await view.loadJobs(stays.map(({ job }) => job));
    const suspects = stays.filter((stay) => droppedPin(view, stay, records.name));
    if (suspects.length === 0) return;
    const dropped = await droppedPins(this.use, (stay) => suspects.some((each) => records.stayOf(each) === stay));
    for (const { finding } of dropped) {
      // A refusal shows only at the end, which waits for the scripts that are at work.
      if (!reporter.findings.some(({ message }) => message === finding.message)) reporter.say(finding.message);
      reporter.addFinding(finding);
    }
    if (dropped.length > 0) throw new Problem(dropped.map(({ finding }) => finding));
  }
}
