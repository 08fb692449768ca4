// The edits that pin a job and lift its pin. A pin outlives its process, and goes only once every copy is back.
import { isDeepStrictEqual } from 'node:util';
import { omit, uniq, xor } from 'es-toolkit';
import pLimit from 'p-limit';
import { ignoring } from '../../clients/http';
import { refOf, type JobDocument } from '../../clients/job-document';
import { barsOf, withPin, pinOf, isPinned, withoutPin } from '../../clients/job-pin';
import { Health } from '../../cluster/health';
import type { RunRecords } from '../../journal/run-records';
import { allOf, eachAtOnce } from '../../model/async';
import { copiesOf, type Demand, groupOf, type Job, jobRef } from '../../model/cluster';
import { warning } from '../../model/finding';
import type { StayRecord } from '../../model/progress';
import { copyOf, droppedPin, isAway } from '../../planner/stays';
import type { Kit } from '../kit';
import { revive } from './revive';
import { isSurged, letDeploymentEnd, markUnstable } from './surge-edit';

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
const ATTEMPTS = 10;
const EVALUATE_EVERY_MS = 15_000;

export class Pins {
  /** So that no pin is lifted between the look at it and the record of a further copy that needs it. */
  readonly exclusively = pLimit(1);
  private readonly health: Health;
  private readonly evaluatedAt = new Map<string, number>();

  constructor(private readonly use: Kit) {
    this.health = new Health(use.nomad, use.view, use.clock, use.consul);
  }

  /** Of every run, but for those whose pin has been dropped. */
  staysOf(job: string): { readonly run: RunRecords; readonly stay: StayRecord }[] {
    const { journal, view } = this.use;
    return journal
      .runs()
      .flatMap((run) =>
        [...run.stays.values()]
          .filter((stay) => stay.job === job && !droppedPin(view, stay, run.name))
          .map((stay) => ({ run, stay })),
      );
  }

  /** The job must be claimed. Gives whether Nomad would take the edit with no copy replaced. Read the job to see if it stands. */
  async pin(document: JobDocument, { key, job, group }: Demand): Promise<boolean> {
    const { nomad, view, reporter } = this.use;
    if (isSurged(document)) return true;
    const homes = copiesOf(view, job.key, group.name).map(({ nodeId }) => nodeId);
    const waiting = this.staysOf(job.key).flatMap(({ stay }) => (stay.group === group.name ? stay.node : []));
    const barred = document.TaskGroups.flatMap((each) => (each.Name === group.name ? barsOf(each) : []));
    const edited = withPin(document, group.name, uniq([...(group.pinnedTo ?? []), ...homes, ...waiting]), barred);
    const { updates } = await nomad.dryRun(edited);
    if (Object.values(updates).some(({ Canary, DestructiveUpdate, Stop }) => Canary + DestructiveUpdate + Stop > 0))
      return false;
    await this.replace(document, edited);
    await view.refreshJob(job.key);
    reporter.say(`pinning ${key} to its nodes`);
    return true;
  }

  /** Keeps a pinned copy off its own node while that is open only for parking, or lets it on again. */
  async bar({ job, group: name, node }: StayRecord, barred: boolean): Promise<void> {
    const { view } = this.use;
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const document = await view.refreshJob(job);
      const group = document?.TaskGroups.find(({ Name }) => Name === name);
      const nodes = group && pinOf(group);
      if (!document || !nodes?.includes(node) || !group || barsOf(group).includes(node) === barred) return;
      await this.replace(document, withPin(document, name, nodes, xor(barsOf(group), [node])));
    }
  }

  /** What its copy has yet to do. If its node is open again, this also removes what keeps Nomad from placing it. */
  async whyAway(stay: StayRecord): Promise<string | undefined> {
    const { view, journal } = this.use;
    const [job, node, copy] = [view.job(stay.job), view.nodes.get(stay.node), copyOf(view, stay)];
    const group = groupOf(job, stay.group);
    if (!job || !group) return undefined;
    if (isAway(view, stay)) {
      if (node?.eligible && !journal.hasOut(node.id)) {
        if (stay.pinned) await this.bar(stay, false);
        await revive(this.use, job, group, group.pinnedTo ? job.version : stay.version);
        await this.evaluate(job);
      }
      return `its copy is not back on ${node?.name ?? 'its node, which is gone'}`;
    }
    if (!copy || !stay.served) return undefined;
    const { state, why } = await this.health.of(copy, group);
    return state === 'healthy' || state === 'hidden' ? undefined : `its copy on ${node?.name} ${why}`;
  }

  /** Lifts a job's pin, and forgets its copies, unless one is away or `isNeeded`. Gives why not. */
  lift(job: string, isNeeded: (stay: StayRecord) => boolean = () => false): Promise<string | undefined> {
    const { view, journal, claims } = this.use;
    return this.exclusively(async () => {
      const rival = await claims.take('move', job);
      if (rival) return `the run ${rival.run} is moving it`;
      try {
        await allOf(journal.refresh(), view.refreshVersions(job));
        const stays = this.staysOf(job);
        if (stays.some(({ stay }) => isNeeded(stay))) return 'it has further copies to stop';
        const why =
          (await eachAtOnce(stays, ({ stay }) => this.whyAway(this.forLifting(stay)))).find(Boolean) ??
          (await this.unpin(job));
        if (!why) await eachAtOnce(stays, ({ run, stay }) => run.clearStay(stay));
        return why;
      } finally {
        claims.drop('move', [job]);
      }
    });
  }

  /** Once Nomad has collected a deployment that failed, nothing else makes it look at the job again. */
  private async evaluate(job: Job): Promise<void> {
    const { nomad, clock } = this.use;
    if (clock.now() - (this.evaluatedAt.get(job.key) ?? -Infinity) < EVALUATE_EVERY_MS) return;
    this.evaluatedAt.set(job.key, clock.now());
    await nomad.evaluate(job).catch(ignoring((error) => !error.transient));
  }

  /** An update can spoil Nomad's verdict on a copy that is starting, so one whose health is ignored is awaited too. */
  private forLifting(stay: StayRecord): StayRecord {
    const { view } = this.use;
    const isJudged = copyOf(view, stay)?.startedHealthy !== undefined;
    return view.deployment(stay.job)?.active && !isJudged ? { ...stay, served: true } : stay;
  }

  /** Only the current version can be marked unstable, and an auto-revert must never find one with a pin. */
  private async replace(document: JobDocument, edited: JobDocument): Promise<void> {
    const { nomad } = this.use;
    if (isPinned(document)) await markUnstable(nomad, refOf(document), document.Version ?? 0);
    await nomad.registerIfUnchanged(edited, document.JobModifyIndex ?? 0);
  }

  /** By a revert where the owner has changed nothing since, which keeps the source that they submitted. */
  private async unpin(key: string): Promise<string | undefined> {
    const { nomad, view, reporter } = this.use;
    const ref = jobRef(key);
    await letDeploymentEnd(this.use, key);
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const seen = await view.refreshJob(key);
      if (!seen || !isPinned(seen)) return void (attempt > 0 && reporter.say(`lifted the pin of ${key}`));
      if (isSurged(seen)) return 'another of its groups is being surged';
      if (!seen.Stop) await markUnstable(nomad, ref, seen.Version ?? 0);
      const [job, versions] = await Promise.all([nomad.job(ref), nomad.jobVersions(ref)]);
      if (!job || job.Version !== seen.Version) continue;
      const plain = withoutPin(job);
      const message = `the owner of ${key} has stopped it, so its pin is lifted; if it is started again, Nomad may place it away from its data`;
      if (job.Stop)
        reporter.addFinding(warning({ code: 'pin-dropped', subject: key, message, remedy: 'tell its owner' }));
      const same = versions.find((each) => isDeepStrictEqual(omit(each, BOOKKEEPING), omit(plain, BOOKKEEPING)));
      if (same) await nomad.revert(ref, job.Version ?? 0, same.Version ?? 0);
      else await nomad.registerIfUnchanged(plain, job.JobModifyIndex ?? 0);
    }
    return 'it keeps changing';
  }
}
