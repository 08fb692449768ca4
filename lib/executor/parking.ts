// Puts a node's sysbatch job on it, and takes it off again.
import type { JobDocument } from '../clients/job-document';
import type { Ledger } from '../journal/ledger';
import type { MaintenanceManifest } from '../manifest/manifest';
import { randomId } from '../model/clock';
import {
  isReady,
  jobKey,
  MAINTENANCE_JOB_PREFIX,
  type Evaluation,
  type JobRef,
  type Node,
  type NodeRef,
} from '../model/cluster';
import { digest, slug } from '../model/digest';
import { Problem } from '../model/finding';
import { drainedByOthers, STAGES, type NodeRecord, type Stage } from '../model/progress';
import { closeGates, gatesOf, readGates } from './gates';
import { otherHolders } from './holds';
import { parkedJob, submit } from './parked-job';
import { finishPoststop } from './poststop';
import type { Run } from './run';
import type { Session } from './session';
import { isGated, isStranded, settledStateOf, stateOf } from './stage-state';

const SCHEDULING_LIMIT_MS = 120_000;

/** `closed`: somebody else keeps the node cordoned, or it is not ready. */
type Placement = 'parked' | 'full' | 'closed';

export function maintenanceOf({ manifest }: Run): MaintenanceManifest {
  if (manifest.kind === 'drain') throw new Error('a drain has no job');
  return manifest;
}

export const namespaceOf = (run: Run): string =>
  maintenanceOf(run).job.namespace ?? run.jobspec?.Namespace ?? 'default';

export function stagesLeft(run: Run, record: NodeRecord | undefined): Stage[] {
  if (run.manifest.kind === 'drain' || record?.resumeAt === 'return') return [];
  const { job } = run.manifest;
  return STAGES.slice(STAGES.indexOf(record?.resumeAt ?? 'job')).filter((stage) => stage === 'job' || job[stage]);
}

/** A job that was parked for other content, by an earlier attempt, has another prefix. */
function idPrefix(run: Run, node: NodeRef): string {
  const { job, revision } = maintenanceOf(run);
  return `${MAINTENANCE_JOB_PREFIX}${slug(run.name)}-${node.id.slice(0, 8)}-${digest([job, revision], 6)}`;
}

export function jobFor(run: Run, node: Node, stages: readonly Stage[]): JobDocument & { ID: string } {
  const ref = { namespace: namespaceOf(run), jobId: idPrefix(run, node) + randomId(run.clock, 5) };
  return { ...parkedJob({ manifest: maintenanceOf(run), jobspec: run.jobspec, ref, node, stages }), ID: ref.jobId };
}

/** Whether all that the node has left to run waits on it, untouched. */
export function isParked(run: Run, ref: NodeRef): boolean {
  const record = run.record(ref);
  const stages = stagesLeft(run, record);
  const node = run.view.nodes.get(ref.id);
  if (stages.length === 0) return true;
  if (!node || !record?.parked?.jobId.startsWith(idPrefix(run, ref))) return false;
  const job = parkedJob({ manifest: maintenanceOf(run), jobspec: run.jobspec, ref: record.parked, node, stages });
  return isGated(run, record.parked, gatesOf(record.parked, job));
}

/** Nomad places nothing on a cordoned node, so one of ours is opened for just as long as that takes. */
export async function parkOn(run: Run, ref: NodeRef): Promise<Placement> {
  await unpark(run, ref);
  for (let tries = 2; ; tries--) {
    const node = await run.view.refreshNode(ref.id);
    if (!isReady(node) || !(await mayOpen(run, node))) return 'closed';
    const job = jobFor(run, node, stagesLeft(run, run.record(ref)));
    const parked = { namespace: namespaceOf(run), jobId: job.ID };
    const ours = run.record(ref)?.hold !== undefined;
    await run.ledger.update(ref, { parked });
    let evaluation: Evaluation | undefined;
    try {
      if (!node.eligible)
        await (node.draining ? run.nomad.endDrain(ref.id, true) : run.nomad.setEligible(ref.id, true));
      const placed = (): boolean => isGated(run, parked, gatesOf(parked, job));
      evaluation = await awaitEvaluation(run, parked, await submit(job, (each) => run.nomad.register(each)), placed);
      if (!placed()) await run.view.refreshAllocationsOf(jobKey(parked));
      if (placed()) return 'parked';
    } finally {
      if (ours) await run.nomad.setEligible(ref.id, false);
    }
    await unpark(run, ref);
    const [why = 'the scheduler did not choose the node'] = evaluation?.failures.values() ?? [];
    if (/exhausted|quota/.test(why)) return 'full';
    if (tries > 1) continue;
    const message = `the maintenance job cannot be placed on ${ref.name}: ${why.replace('of the other nodes, ', '')}`;
    throw Problem.of({
      code: 'cannot-park',
      subject: ref.name,
      message,
      remedy: "check the job's constraints, volumes and driver, or exclude the node",
    });
  }
}

async function mayOpen(run: Run, node: Node): Promise<boolean> {
  if (node.eligible) return true;
  const record = run.record(node);
  if (!record?.hold || record.cordonedBefore || drainedByOthers(record, node)) return false;
  const [foreign] = await Promise.all([run.consul?.foreignMaintenance(), run.journal.refresh()]);
  return !foreign?.has(node.id) && otherHolders(run, node).length === 0;
}

/** Waits for the scheduler to have dealt with it, or for `early` to say that it has. */
export async function awaitEvaluation(
  session: Session,
  job: JobRef,
  id: string,
  early = (): boolean => false,
): Promise<Evaluation | undefined> {
  let evaluation: Evaluation | undefined;
  const wait = { subject: `the scheduler, for ${job.jobId}`, keys: [jobKey(job)], everyMs: 5000, quiet: true };
  const late = await session.until({ ...wait, deadline: session.clock.now() + SCHEDULING_LIMIT_MS }, async () => {
    if (!early()) evaluation = await session.nomad.evaluation(id, job.namespace);
    return !early() && evaluation?.status === 'pending' ? 'its evaluation is pending' : undefined;
  });
  if (!late) return evaluation;
  const message = `Nomad's scheduler has not dealt with ${jobKey(job)} in ${SCHEDULING_LIMIT_MS / 1000}s`;
  throw Problem.of({
    code: 'scheduler-stalled',
    subject: jobKey(job),
    message,
    remedy: 'see `nomad eval list`, then run it again',
  });
}

/** Whether a task of the node's parked job is at work. A reboot counts only while a run is waiting for it. */
export async function isAtWork(session: Session, record: NodeRecord): Promise<boolean> {
  const { parked, stage, state } = record;
  if (!parked || !stage || (stage === 'reboot' && state !== 'running')) return false;
  const own = (await readGates(session, parked)).filter((gate) => gate.stage === stage);
  await session.view.refreshAllocationsOf(jobKey(parked));
  let { is } = await stateOf(session, parked, own);
  if (is === 'gated' && state === 'running') ({ is } = await settledStateOf(session, parked, own));
  if (is === 'running') return !(await isStranded(session, parked, own));
  return is === 'unreachable' && (state === 'running' || isReady(session.view.nodes.get(record.id)));
}

/** Gates first: a job that is placed again, as some versions do on an uncordon, must find them closed. */
export async function unpark(session: Session, ref: NodeRef, ledger: Ledger = session.ledger): Promise<void> {
  const { parked, stage } = ledger.nodes.get(ref.id) ?? {};
  if (!parked) return;
  const job = stage && (await session.nomad.job(parked));
  await closeGates(session, gatesOf(parked, job));
  if (job) await finishPoststop(session, ref, parked, job);
  await session.nomad.purge(parked);
  session.view.markPurged(jobKey(parked));
  await ledger.update(ref, { parked: undefined });
}
