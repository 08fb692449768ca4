// Pins jobs whose copies wait for their nodes, and lifts each pin once its copies are back. A pin outlives its process.
import { isDeepStrictEqual } from 'node:util';
import { group as groupBy } from 'd3-array';
import { omit, uniq } from 'es-toolkit';
import pLimit from 'p-limit';
import { ignoring } from '../../clients/http';
import type { JobDocument } from '../../clients/job-document';
import { withPin, isPinned, withoutPin } from '../../clients/job-pin';
import { Health } from '../../cluster/health';
import type { RunRecords } from '../../journal/run-records';
import { allOf, eachAtOnce } from '../../model/async';
import { type Demand, groupOf, isReady, jobRef, type Snapshot, type Allocation, groupKey } from '../../model/cluster';
import { refusal, warning, type Finding } from '../../model/finding';
import { isHeldForItsTurn, holds, isInFlight } from '../../model/node-record';
import type { StayRecord } from '../../model/progress';
import { command } from '../../model/shell';
import type { Kit } from '../kit';
import { revive } from './revive';
import { isSurged, markUnstable } from './surge-edit';

/** What differs between two versions of a job that say the same. */
const BOOKKEEPING = [
  'Version',
  'VersionTag',
  'Stable',
  'Status',
  'StatusDescription',
  'SubmitTime',
  'ModifyIndex',
  'JobModifyIndex',
  'NomadTokenID',
];
const LOOK_EVERY_MS = 1000;
const LIFT_ATTEMPTS = 10;

export class Pins {
  /** So that no pin is lifted between the look at it and the record of a further copy that needs it. */
  readonly exclusively = pLimit(1);
  private readonly health: Health;

  constructor(private readonly use: Kit) {
    this.health = new Health(use.nomad, use.view, use.clock, use.consul);
  }

  /** The job must be claimed. Gives why the copies may not stop yet, as the edit must first be seen to stand. */
  async pin(document: JobDocument, { key, job, group }: Demand, homes: readonly string[]): Promise<string> {
    const { nomad, view, reporter } = this.use;
    if (isSurged(document)) return 'another of its groups is being surged';
    const edited = withPin(document, group.name, uniq([...(group.pinnedTo ?? []), ...homes]));
    const { updates } = await nomad.dryRun(edited);
    if (Object.values(updates).some(({ Canary, DestructiveUpdate, Stop }) => Canary + DestructiveUpdate + Stop > 0))
      return 'it cannot be pinned to its nodes, since a new version of the job would replace copies';
    await nomad.registerIfUnchanged(edited, document.JobModifyIndex ?? 0);
    await view.refreshJob(job.key);
    reporter.say(`pinning ${key} to its nodes`);
    return 'it is being pinned to its nodes';
  }

  /** What its copy has yet to do, by the mirror. A group that its owner has stopped is owed nothing. */
  async whyAway(stay: StayRecord): Promise<string | undefined> {
    const { view } = this.use;
    const [job, node] = [view.job(stay.job), view.nodes.get(stay.node)];
    const group = groupOf(job, stay.group);
    if (!job || !group || !isWanted(view, stay)) return undefined;
    const copy = view.allocationsOf(job.key).find((each) => isCopyOf(stay, each));
    if (!copy) {
      if (node?.eligible) await revive(this.use, job, group, stay.version);
      return `its copy is not back on ${node?.name ?? 'its node, which is gone'}`;
    }
    const { state, why } = await this.health.of(copy, group);
    return !stay.served || state === 'healthy' || state === 'hidden' ? undefined : `its copy on ${node?.name} ${why}`;
  }

  /** Lifts a job's pin, and forgets its copies, unless one is away or `isNeeded`. Gives why not. */
  lift(job: string, isNeeded: (stay: StayRecord) => boolean = () => false): Promise<string | undefined> {
    const { view, journal, claims } = this.use;
    return this.exclusively(async () => {
      const rival = await claims.take('move', job);
      if (rival) return `the run ${rival.run} is moving it`;
      try {
        await allOf(journal.refresh(), view.refreshVersions(job));
        const stays = journal
          .runs()
          .flatMap((run) => [...run.stays.values()].filter((stay) => stay.job === job).map((stay) => ({ run, stay })));
        if (stays.some(({ stay }) => isNeeded(stay))) return 'it has further copies to stop';
        const away = await eachAtOnce(stays, async ({ stay }) =>
          droppedPin(view, stay) ? 'its owner has dropped the pin' : this.whyAway(stay),
        );
        const why = away.find(Boolean) ?? (await this.unpin(job));
        if (!why) await eachAtOnce(stays, ({ run, stay }) => run.clearStay(stay));
        return why;
      } finally {
        claims.drop('move', [job]);
      }
    });
  }

  /** At the end of a command: waits for the copies of nodes that are open again, and says which pins remain. */
  async settle(patienceMs: number): Promise<void> {
    const { view, journal, records, claims, waits } = this.use;
    const hasOwner = (run: RunRecords, { scope }: StayRecord): boolean =>
      claims.owners.likelyAlive.some((owner) => owner.run === run.name && owner.scope === scope && owner.work);
    const isHeld = ({ node }: StayRecord): boolean =>
      journal.runs().some((run) => isHeldForItsTurn(run.nodes.get(node)));
    const leftIn = (run: RunRecords): StayRecord[] => [...run.stays.values()].filter((stay) => !hasOwner(run, stay));
    const own = leftIn(records);
    // Another run may have ended while we still held its node.
    const others = journal
      .runs()
      .flatMap((run) => (run === records ? [] : leftIn(run).filter((stay) => !isHeld(stay))));
    if (own.length + others.length === 0 || !(await claims.acquire({ unqueued: true }, waits.signal, () => false)))
      return;
    await eachAtOnce(
      groupBy(own, ({ job }) => job),
      ([job, stays]) => this.settleJob(job, stays, patienceMs),
    );
    for (const { job, node } of others) {
      if ((await view.refreshNode(node))?.eligible) await this.lift(job).catch(ignoring((error) => !error.transient));
    }
  }

  private async settleJob(job: string, stays: readonly StayRecord[], patienceMs: number): Promise<void> {
    const { view, clock, records, reporter, waits } = this.use;
    await allOf(
      view.refreshVersions(job),
      eachAtOnce(stays, ({ node }) => view.refreshNode(node)),
    );
    for (const stay of stays) {
      const dropped = droppedPin(view, stay);
      if (dropped) reporter.addFinding(dropped);
      // Without a pin there is nothing to undo, and only a node that is still in its turn waits for the copy.
      if (
        dropped ||
        (!stay.pinned && !holds(records.nodes.get(stay.node)) && !isInFlight(records.nodes.get(stay.node)))
      )
        await records.clearStay(stay);
    }
    const pinned = stays.filter((stay) => stay.pinned && records.stayOf(stay));
    const isAway = (stay: StayRecord): boolean => isWanted(view, stay) && !hasCopy(view, stay);
    const closed = pinned.filter(
      (stay) => isAway(stay) && !(isReady(view.nodes.get(stay.node)) && view.nodes.get(stay.node)?.eligible),
    );
    const wasDropped = pinned.length === 0 && stays.some((stay) => stay.pinned);
    if ((pinned.length === 0 && !wasDropped) || closed.some(({ node }) => holds(records.nodes.get(node)))) return;
    const wait = {
      subject: job,
      everyMs: LOOK_EVERY_MS,
      deadline: clock.now() + (closed.length > 0 || wasDropped ? 0 : patienceMs),
      quiet: true,
    };
    const late = await waits.until(wait, () => this.lift(job));
    if (!late || wasDropped) return;
    const remedy = `once the copy serves on its node, run \`${command('release', records.name)}\`; to let it start elsewhere without its data, deploy the job from its source`;
    reporter.addFinding(
      warning({ code: 'still-pinned', subject: job, message: `${job} stays pinned to its nodes: ${late}`, remedy }),
    );
  }

  /** By a revert where the owner has changed nothing since, which keeps the source that they submitted. */
  private async unpin(key: string): Promise<string | undefined> {
    const { nomad, view, reporter } = this.use;
    const ref = jobRef(key);
    for (let attempt = 0; attempt < LIFT_ATTEMPTS; attempt++) {
      const seen = await view.refreshJob(key);
      if (!seen || !isPinned(seen)) return void (attempt > 0 && reporter.say(`lifted the pin of ${key}`));
      if (isSurged(seen)) return 'another of its groups is being surged';
      if (!seen.Stop) await markUnstable(nomad, ref, seen.Version ?? 0);
      const [job, versions] = await Promise.all([nomad.job(ref), nomad.jobVersions(ref)]);
      if (!job || job.Version !== seen.Version) continue;
      const plain = withoutPin(job);
      const same = versions.find((each) => isDeepStrictEqual(omit(each, BOOKKEEPING), omit(plain, BOOKKEEPING)));
      if (same) await nomad.revert(ref, job.Version ?? 0, same.Version ?? 0);
      else await nomad.registerIfUnchanged(plain, job.JobModifyIndex ?? 0);
    }
    return 'it keeps changing';
  }
}

function isWanted(snapshot: Snapshot, { job, group }: StayRecord): boolean {
  return snapshot.job(job)?.stopped === false && (groupOf(snapshot.job(job), group)?.count ?? 0) > 0;
}

const isCopyOf = ({ group, node }: StayRecord, each: Allocation): boolean =>
  each.wanted && each.group === group && each.nodeId === node;

const hasCopy = (snapshot: Snapshot, stay: StayRecord): boolean =>
  snapshot.allocationsOf(stay.job).some((each) => isCopyOf(stay, each));

/** If a deploy has taken the pin away from a copy that was waiting. */
export function droppedPin(snapshot: Snapshot, stay: StayRecord): Finding | undefined {
  const { job, group, node, pinned } = stay;
  if (
    !pinned ||
    !isWanted(snapshot, stay) ||
    groupOf(snapshot.job(job), group)?.pinnedTo?.includes(node) ||
    hasCopy(snapshot, stay)
  )
    return undefined;
  const [subject, name] = [groupKey(job, group), snapshot.nodes.get(node)?.name ?? node];
  return refusal({
    code: 'pin-dropped',
    subject,
    message: `a deploy of ${job} has dropped the pin of group "${group}", so Nomad may start its copy elsewhere, without the data on ${name}`,
    remedy: `tell its owner at once; to get the copy back, open ${name} and deploy the job with a constraint on that node`,
  });
}
