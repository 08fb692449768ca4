import { isRelease, revisionOf } from '../../manifest/kinds';
import type { Manifest } from '../../manifest/manifest';
import { randomId } from '../../model/clock';
import { groupKey, type NodeRef } from '../../model/cluster';
import { digest } from '../../model/digest';
import type { Outcome, RunReport } from '../../model/events';
import { isRefusal, Problem } from '../../model/finding';
import { sameDigests } from '../../model/node-record';
import { cannotRun, type Plan } from '../../model/plan';
import { changesSinceReview, joinedFinding } from '../../planner/review';
import { mayRetry, triage } from '../../planner/triage';
import { awaitCapacity } from '../preflight/capacity';
import { forecast } from '../preflight/forecast';
import { noteBeginning, takeUpRecords } from '../rollout/beginning';
import { watchJournal } from '../rollout/journal-watch';
import { reportUnfinished } from '../rollout/node-results';
import { StatusWriter } from '../rollout/status-writer';
import { specOf, type ApplyOptions, type RunSpec } from '../run-spec';
import type { Services } from '../services';
import { runCommand } from './command';
import { takeBack } from './hand-over';
import { isIdle } from './idle';
import { partsFor, type Parts } from './parts';
import { preflightFor, type Preflight } from './preflight-parts';
import { releasable } from './releasable';
import { releaseNodes } from './release';
import { releasePlan } from './release-plan';
import { runPartsFor, type RunParts } from './run-parts';

/** Runs, resumes or catches up. It never throws: the report says how it ended. */
export function apply(services: Services, manifest: Manifest, options: ApplyOptions = {}): Promise<RunReport> {
  const spec = specOf(manifest, options);
  const parts = partsFor(services, spec.name, manifest.hooks);
  parts.reporter.about = { revision: revisionOf(manifest) };
  return runCommand(services, parts, (over) => {
    if (isRelease(manifest)) return applyRelease(services, parts, spec);
    const preflight = preflightFor(services, parts, spec);
    const run = runPartsFor(services, parts, preflight);
    return planAndRun(services, parts, preflight, run, over).finally(() => run.signOfLife.end());
  });
}

async function applyRelease(services: Services, parts: Parts, spec: RunSpec): Promise<Outcome> {
  const { journal, records, lease, reporter } = parts;
  await journal.open(spec.name);
  const changes = changesSinceReview(spec, []);
  if (changes.length > 0) throw new Problem(changes);
  await takeFromController(services, parts, spec);
  const reviewed = spec.review?.nodes && new Set(spec.review.nodes.map((node) => node.id));
  const only = ({ id }: NodeRef): boolean => reviewed?.has(id) ?? true;
  reporter.emit({ type: 'planned', plan: releasePlan(records, spec.manifest, only) });
  const joined = releasable(records).filter((record) => !only(record));
  if (joined.length > 0) reporter.addFinding(joinedFinding(spec.name, joined));
  const outcome = await releaseNodes(services, parts, { ignoreMissing: true, keepController: true, only });
  if (outcome === 'done' && spec.ticket)
    await new StatusWriter({ spec, clock: services.clock, records, lease }).set('released');
  return outcome;
}

async function planAndRun(
  services: Services,
  parts: Parts,
  preflight: Preflight,
  run: RunParts,
  over: AbortSignal,
): Promise<Outcome> {
  const { nomad, clock, askCheck } = services;
  const { view, consul, reporter, waits } = parts;
  const { spec, job, reader, access } = preflight;
  let following: Promise<void> | undefined;
  const follow = (): Promise<void> => (following ??= view.follower.follow(over));

  await view.loadNodes();
  await reader.readNodes();
  const idle = await isIdle(services, parts, preflight);
  if (!idle) {
    await access.checkReading();
    await access.checkWriting();
    // Before the lease, which the controller would keep until it had done every node.
    await takeFromController(services, parts, spec);
    await run.signOfLife.whileQueued(async () => {
      const resumes = triage(reader.current()).resumed.length > 0;
      if (!resumes) await awaitCapacity({ nomad, view, clock, waits }, reader.current());
      await run.awaitLease();
    });
    await follow();
    await reader.readNodes();
  }

  if (spec.isStillWanted?.(parts.records.run, parts.records.actor) === false) {
    const message = `another process has had ${spec.name} while this one waited for its turn`;
    throw Problem.of({ code: 'cancelled', subject: spec.name, message });
  }
  run.status.groupSize = triage(reader.current()).groupSize;
  const plan = await forecast({ nomad, view, consul, clock, reader, job, askCheck, applying: true }, follow);
  reporter.emit({ type: 'planned', plan });
  if (cannotRun(plan)) {
    reporter.started = plan.verdict === 'blocked';
    if (reporter.started) reportUnfinished(reporter, reader.current(new Set()));
    throw new Problem(plan.findings.filter(isRefusal));
  }
  for (const finding of plan.findings) if (finding.code === 'joined') reporter.addFinding(finding);
  const nodes = plan.waves.flatMap((wave) => wave.nodes);
  await access.checkWorkOn(nodes);
  await access.checkConsulOn(nodes);
  waits.signal.throwIfAborted();
  if (idle) await takeFromController(services, parts, spec);
  if (idle) return run.conclusion.after(undefined);
  return run.conclusion.after(async () => {
    await run.signer.sign();
    await beginRun(services, parts, preflight, run, plan);
    if (!spec.detach) return run.rollout.run(plan.waves.length);
    await run.starter.cordon(nodes);
    return 'done';
  });
}

/** Else the controller would go on with what an earlier deploy handed to it. */
async function takeFromController(services: Services, { records, reporter }: Parts, spec: RunSpec): Promise<void> {
  if (!records.handed || records.handed.source || spec.byController) return;
  if (await takeBack(services, records)) reporter.restored(`withdrew ${spec.name} from the controller`);
}

async function beginRun(
  { nomad, clock }: Services,
  { journal, records, waits }: Parts,
  { spec, reader, access }: Preflight,
  run: RunParts,
  plan: Plan,
): Promise<void> {
  const situation = reader.current();
  const overruled = records.abort !== undefined && (plan.waves.length === 0 || mayRetry(situation, records.abort));
  await Promise.all([
    records.clearApprovals(({ work }) => !sameDigests(work, spec.digests) || records.run?.scope !== spec.scope),
    run.status.set('running'),
    overruled && records.setAbort(undefined),
    takeUpRecords(records, reader.ownRecords(), situation),
    noteBeginning(nomad, records, spec),
  ]);
  const short = plan.waves.flatMap((wave) => wave.moves).filter((move) => move.method === 'short');
  for (const { job, group } of short) run.roomCheck.expectedShort.add(groupKey(job, group));
  // A drain out of turn cannot wait for another plan.
  const bounds = spec.review?.bounds ?? plan.bounds;
  if (bounds && !spec.outOfTurn)
    run.gapLimits.bind(bounds, spec.review?.bounds ? digest(spec.review, 8) : randomId(clock));
  if (access.aclsAreOn) await run.tokenLife.start();
  run.watches.start();
  run.waiting.activate(plan.cordon.mode, new Set(short.map((move) => move.job)));
  const findReleased = (): NodeRef | undefined =>
    [...run.starter.cordoned.values()].find((node) => run.turns.wasReleased(node));
  void watchJournal({ spec, clock, journal, records, waits, findReleased });
}
