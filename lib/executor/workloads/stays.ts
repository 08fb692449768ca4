// Keeps copies with data from starting anywhere but on their own nodes, and sees them back there.
import { uniq } from 'es-toolkit';
import { eachAtOnce } from '../../model/async';
import { type Allocation, groupOf, type JobGroup, type NodeRef, groupKey } from '../../model/cluster';
import { isRefusal, Problem } from '../../model/finding';
import { holds } from '../../model/node-record';
import type { StayRecord } from '../../model/progress';
import { demandOf } from '../../planner/demands';
import { mayServe } from '../../planner/floor';
import { isListed } from '../../planner/globs';
import { dataFindings } from '../../planner/local-data';
import { otherPlaces } from '../../planner/places';
import { triage } from '../../planner/triage';
import type { RunKit } from '../kit';
import type { SituationReader } from '../preflight/situation-reader';
import { haltUnlessForcing } from '../waits';
import { type Pins, droppedPin } from './pins';

interface Uses extends RunKit {
  readonly pins: Pins;
  readonly reader: SituationReader;
}

const LOOK_EVERY_MS = 1000;

export class Stays {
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
      const pinned = group.pinnedTo !== undefined || otherPlaces(view, demand).length > 0;
      const paced = !isListed(policy.ignoreUnhealthy, job);
      await eachAtOnce(going, (copy) => {
        const ref = { job: key, group: name, node: copy.nodeId, scope };
        const served = Boolean(records.stayOf(ref)?.served) || (paced && mayServe({ ...demand, allocations: [copy] }));
        return records.setStay({ ...ref, pinned, served, version: job.version });
      });
      if (!pinned || going.every(({ nodeId }) => group.pinnedTo?.includes(nodeId))) return undefined;
      const homes = view
        .allocationsOf(key)
        .filter((each) => each.wanted && each.group === name)
        .map(({ nodeId }) => nodeId);
      const waiting = this.use.journal
        .runs()
        .flatMap((run) => [...run.stays.values()])
        .filter((stay) => stay.job === key && stay.group === name);
      return pins.pin(document, demand, [...homes, ...waiting.map(({ node }) => node)]);
    });
  }

  on({ id }: NodeRef): StayRecord[] {
    return [...this.use.records.stays.values()].filter(({ node }) => node === id);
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
          await view.loadJobs([stay.job]);
          return records.stayOf(stay) && !droppedPin(view, stay) ? pins.whyAway(stay) : undefined;
        },
      );
      if (late)
        haltUnlessForcing(policy, subject, late, 'see `nomad job status`; mend the job or the node, and run it again');
      else if (!stay.pinned) await records.clearStay(stay);
    });
  }

  /** In the background. Throws if an owner has dropped a pin, and lifts those that the run has no more use for. */
  async look(finished: ReadonlySet<string>): Promise<void> {
    const { view, records, scope, reporter, reader, pins } = this.use;
    const own = [...records.stays.values()].filter((stay) => stay.pinned && stay.scope === scope);
    if (own.length === 0) return;
    const jobs = uniq(own.map(({ job }) => job));
    await view.loadJobs(jobs);
    await eachAtOnce(uniq(own.filter((stay) => droppedPin(view, stay)).map(({ job }) => job)), (job) =>
      view.refreshVersions(job),
    );
    const dropped = own.flatMap((stay) => (records.stayOf(stay) && droppedPin(view, stay)) ?? []);
    for (const { message } of dropped)
      if (!reporter.findings.some((each) => each.message === message)) reporter.say(message);
    for (const finding of dropped) reporter.addFinding(finding);
    if (dropped.length > 0) throw new Problem(dropped);
    // Each edit is a version of the job, so a pin is kept for the copies whose turn is still to come.
    const { resumed, queue } = triage(reader.current(finished));
    const due = new Set([...resumed, ...queue].map(({ id }) => id));
    const isNeeded = ({ job, group, node }: StayRecord): boolean =>
      due.has(node) ||
      holds(records.nodes.get(node)) ||
      Boolean(groupOf(view.job(job), group)?.pinnedTo?.some((id) => due.has(id)));
    for (const job of jobs) if (!own.some((stay) => stay.job === job && isNeeded(stay))) await pins.lift(job, isNeeded);
  }
}
