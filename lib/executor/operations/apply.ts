import { isRelease, subjectOf } from '../../manifest/kinds';
import type { Manifest } from '../../manifest/manifest';
import { childController, eachAtOnce } from '../../model/async';
import { randomId } from '../../model/clock';
import { groupKey, type NodeRef } from '../../model/cluster';
import { canonicalJson, digest } from '../../model/digest';
import { endOf } from '../../model/estimate';
import type { RunReport } from '../../model/events';
import { isRefusal, Problem } from '../../model/finding';
import type { FindingCode } from '../../model/finding-codes';
import { hasBegunEvicting, sameDigests } from '../../model/node-record';
import { cannotRun, type Plan } from '../../model/plan';
import { type Ending, outcomeOf } from '../../planner/outcome';
import { changesSinceReview, joinedFinding } from '../../planner/review';
import { mayRetry, triage } from '../../planner/triage';
import { toPutBack } from '../../planner/undo';
import { signatureOf } from '../archive';
import { isHookDue } from '../node/put-back';
import { forecast } from '../preflight/forecast';
import { awaitCapacity } from '../preflight/selection';
import { noteBeginning, noteHalfDone, takeUpRecords } from '../rollout/beginning';
import { addStory } from '../rollout/closing-story';
import { reportUnfinished } from '../rollout/conclusion';
import { StatusWriter } from '../rollout/status-writer';
import { abortedProblem, JOURNAL_POLL_MS } from '../rollout/watches';
import type { Services } from '../services';
import { type ApplyOptions, type Terms, termsOf } from '../terms';
import { takeBack } from './hand-over';
import { isIdle } from './outlook';
import { type Parts, partsFor, type Preflight, preflightFor, runCommand } from './parts';
import { releasePlan } from './plan';
import { releasable, releaseNodes } from './release';
import { type RunParts, runPartsFor } from './run-parts';

/** Runs, resumes or catches up. It never throws: the report says how it ended. */
export function apply(services: Services, manifest: Manifest, options: ApplyOptions = {}): Promise<RunReport> {
  const terms = termsOf(manifest, options);
  const parts = partsFor(services, terms.name, manifest.hooks);
  parts.reporter.about = subjectOf(manifest);
  return runCommand(services, parts, (over) => {
    if (isRelease(manifest)) return applyRelease(services, parts, terms);
    const preflight = preflightFor(services, parts, terms);
    const [run, since] = [runPartsFor(parts, preflight), services.clock.date()];
    return planAndRun(services, parts, preflight, run, over).finally(() => addStory(preflight, run.healthLog, since));
  });
}

async function applyRelease(services: Services, parts: Parts, terms: Terms): Promise<Ending> {
  const { journal, records, reporter } = parts;
  await journal.open(terms.name);
  const changes = changesSinceReview(terms, []);
  if (changes.length > 0) throw new Problem(changes);
  await takeFromController(services, parts, terms);
  const reviewed = terms.review?.nodes && new Set(terms.review.nodes.map((node) => node.id));
  const only = ({ id }: NodeRef): boolean => reviewed?.has(id) ?? true;
  reporter.emit({ type: 'planned', plan: releasePlan(records, terms.manifest, only) });
  const joined = releasable(records).filter((record) => !only(record));
  if (joined.length > 0) reporter.addFinding(joinedFinding(terms.name, joined));
  const ending = await releaseNodes(services, parts, { ignoreMissing: true, keepController: true, only });
  if (outcomeOf(ending, reporter.findings) === 'done' && terms.ticket)
    await new StatusWriter(preflightFor(services, parts, terms)).set('released');
  return ending;
}

async function planAndRun(
  services: Services,
  parts: Parts,
  preflight: Preflight,
  run: RunParts,
  over: AbortSignal,
): Promise<Ending> {
  const { view, records, reporter, waits, recovery } = parts;
  const { terms, reader, access } = preflight;
  let following: Promise<void> | undefined;
  const follow = (): Promise<void> => (following ??= view.follower.follow(over));

  await view.loadNodes();
  await reader.readNodes();
  await reader.refuseEmptyGroup();
  const idle = isIdle(preflight);
  if (!idle) {
    await access.checkReading();
    await access.checkWriting();
    // Before the lease, which the controller would keep until it had done every node.
    await takeFromController(services, parts, terms);
    await untilAborted(parts, async () => {
      await recovery.takeLease(terms);
      if (terms.manifest.waitFor && triage(reader.current()).resumed.length === 0) {
        await parts.claims.offer();
        await awaitCapacity(preflight, reader.current());
        await recovery.takeLease(terms);
      }
    });
    await recovery.afterAll();
    await follow();
    await reader.readNodes();
  }

  if (terms.isStillWanted?.(records.run, records.actor) === false) {
    const message = `another process has had ${terms.name} while this one waited for its turn`;
    throw Problem.of({ code: 'cancelled', subject: terms.name, message });
  }
  run.status.groupSize = triage(reader.current()).groupSize;
  const plan = await forecast({ ...preflight, applying: true, from: services.clock.date() }, follow);
  run.status.cordon = plan.cordon.mode;
  run.status.expectedEnd = endOf(plan.estimate);
  reporter.emit({ type: 'planned', plan });
  const refusals = plan.findings.filter(isRefusal);
  const finishes =
    reader.ownRecords().some(hasBegunEvicting) && !refusals.some(({ code }) => STOPS_EVERY_NODE.has(code));
  if (cannotRun(plan) && !finishes) {
    reporter.started = plan.verdict === 'blocked';
    if (reporter.started) reportUnfinished(reporter, reader.current(new Set()));
    throw new Problem(refusals);
  }
  for (const finding of plan.findings) if (ALSO_REPORTED.has(finding.code)) reporter.addFinding(finding);
  const nodes = plan.waves.flatMap((wave) => wave.nodes);
  await access.checkWorkOn(nodes);
  await access.checkConsulOn(nodes);
  waits.signal.throwIfAborted();
  if (idle) {
    await takeFromController(services, parts, terms);
    if (terms.keepsRecord) await parts.archive.keepSelector(terms.manifest);
    return run.conclusion.after(undefined);
  }
  await terms.beforeBeginning?.(services, records);
  run.conclusion.refusals = refusals;
  return run.conclusion.after(async () => {
    await parts.archive.sign(terms, await signatureOf(services));
    await beginRun(preflight, run, plan);
    const spared = toPutBack(reader.current());
    if (spared.length > 0) await parts.windDown.undo({ nodes: spared, surges: [], undo: 'untouched' });
    const owed = reader.ownRecords().filter((record) => isHookDue(view, record));
    await eachAtOnce(owed, (record) => parts.putBack.payHook(record));
    if (!terms.detach) return run.rollout.run(plan, refusals);
    await run.starter.cordon(nodes);
    return 'finished';
  });
}

/** Of the plan's findings. */
const ALSO_REPORTED = new Set<FindingCode>([
  'joined',
  'already-held',
  'owners-ignored',
  'not-undone',
  'nothing-to-undo',
]);

/** Any other refusal lets the nodes that are out be finished. These say that the run itself may not be carried out. */
const STOPS_EVERY_NODE = new Set<FindingCode>([
  'aborted',
  'bad-input',
  'nothing-to-undo',
  'permission-denied',
  'plan-changed',
]);

/** For the wait before anything has begun. An `abort` that comes during it ends the command. */
async function untilAborted({ clock, journal, records, waits }: Parts, task: () => Promise<void>): Promise<void> {
  const before = canonicalJson(records.abort ?? null);
  const checkFlag = (): void => {
    if (records.abort && canonicalJson(records.abort) !== before) throw abortedProblem(records.name);
  };
  const over = childController(waits.signal);
  const watch = async (): Promise<void> => {
    for (
      await clock.sleep(JOURNAL_POLL_MS, over.signal);
      !over.signal.aborted;
      await clock.sleep(JOURNAL_POLL_MS, over.signal)
    )
      await journal.refresh().then(checkFlag);
  };
  const watching = watch().catch(waits.stop);
  await task().finally(() => (over.abort(), watching));
  await journal.refresh().then(checkFlag);
}

/** Else the controller would go on with what an earlier deploy handed to it. */
async function takeFromController(services: Services, { records, reporter }: Parts, terms: Terms): Promise<void> {
  if (!records.handed || records.handed.source || terms.byController) return;
  if (await takeBack(services, records)) reporter.restored(`withdrew ${terms.name} from the controller`);
}

async function beginRun(preflight: Preflight, run: RunParts, plan: Plan): Promise<void> {
  const { nomad, clock, records, terms, reader, access } = preflight;
  const situation = reader.current();
  if (terms.returnsNodes) await noteHalfDone(records);
  const overruled = records.abort !== undefined && (plan.waves.length === 0 || mayRetry(situation, records.abort));
  await Promise.all([
    records.clearApprovals(({ work }) => !sameDigests(work, terms.digests) || records.run?.scope !== terms.scope),
    run.status.set('running'),
    overruled && records.setAbort(undefined),
    takeUpRecords(records, reader.ownRecords(), situation),
    noteBeginning(nomad, records, terms, preflight.job),
  ]);
  preflight.notes.takeUp(reader.ownRecords());
  await run.copyCounts.takeUp();
  const short = plan.waves.flatMap((wave) => wave.moves).filter((move) => move.method === 'short');
  for (const { job, group } of short) run.roomCheck.expectedShort.add(groupKey(job, group));
  // A drain out of turn cannot wait for another plan.
  const bounds = terms.review?.bounds ?? plan.bounds;
  if (bounds && !terms.outOfTurn)
    run.gapLimits.bind(bounds, terms.review?.bounds ? digest(terms.review, 8) : randomId(clock));
  if (access.aclsAreOn) await run.tokenLife.start();
  run.watches.start();
  run.waiting.activate(plan.cordon.mode, new Set(short.map((move) => move.job)));
}
