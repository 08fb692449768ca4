// One seed: a run under faults, then what an operator would do once they have stopped, then an inspection.
import type { RunReport } from '../../../../lib/model/events';
import { closure } from '../checkers/calendar';
import { checkDone } from '../checkers/done';
import { isPinned, type RawManifest, type Violation } from '../checkers/rules';
import { mend, setDocker } from '../hosts/harms';
import { isPassing } from '../hosts/health';
import { powerOff } from '../hosts/machine';
import { purge, register } from '../nomad/jobs';
import { purgeNode, setDrain } from '../nomad/nodes';
import { evaluate } from '../nomad/scheduler';
import { deleteVariable } from '../nomad/variables';
import type { Link } from '../network';
import type { Simulation } from '../simulation';
import type { JobSpec } from '../spec';
import { isTerminal, type Job, OPERATOR } from '../state';
import { buildManifest, buildSimulation, needsOwner } from './build';
import type { Scenario } from './scenario';
import { isClosedByOwner, needsWord, storageOf, withLastWord, withWord } from './stateful';
import { Storm } from './storm';

const MINUTE_MS = 60_000;
/** Far beyond the deadlines and time-outs of any scenario. */
const HANG_MS = 180 * MINUTE_MS;

/** The three tasks of the jobspec, and `verify`. */
const LARGEST_JOB_MB = 3 * 200 + 256;

/** Why a command may stop short when nothing is wrong with the cluster but its size. */
const FAIR_ENDINGS = [
  'cancelled',
  'lease-lost',
  'no-room',
  'more-gaps',
  'cannot-surge',
  'unknown-run',
  'task-at-work',
  'check-failed',
];

export interface Played {
  readonly violations: Violation[];
  readonly requests: number;
  /** What the seed came to exercise, for judging the generator. */
  readonly reached: string[];
}

export async function play(drawn: Scenario, seed: number, trace?: (line: string) => void): Promise<Played> {
  // A stateful service takes the place of others, so that such a seed takes no longer.
  const scenario = drawn.stateful ? { ...drawn, services: drawn.services.slice(0, 1) } : drawn;
  const sim = await buildSimulation(scenario, seed, trace);
  const manifest = withWord(buildManifest(scenario, sim.world.time.now), scenario.stateful);
  const storm = new Storm(sim, scenario, manifest);
  checkDone(sim);
  const reached = new Set<string>(scenario.plain ? ['default policy'] : []);
  sim.listeners.push((event, { link }) => {
    const isExec = link === storm.exec?.link;
    if (event.type === 'step') reached.add(`step ${event.step}`);
    if (event.type === 'step') for (const what of companyOf(sim)) reached.add(what);
    if (event.type !== 'finished') return;
    reached.add(`${isExec ? 'exec ' : ''}${event.report.outcome}`);
    const cancelled = event.report.findings.some(({ code }) => code === 'cancelled');
    if (isGentle(scenario) && !cancelled && event.report.findings.some(({ code }) => code === 'deadline'))
      sim.checkers.bound.judge(link.actor);
    for (const { severity, code, message, subject } of event.report.findings) {
      if (severity === 'refusal') reached.add(`finding ${code}`);
      if (/ in the blackout /.test(message)) reached.add('pause for a blackout');
      if (/ stops only /.test(message)) reached.add('pause for an owner');
      if (/s start only /.test(message)) reached.add('pause for a window');
      if (severity !== 'refusal' || !isGentle(scenario) || FAIR_ENDINGS.includes(code)) continue;
      if (manifest.drain === false && /no room/.test(message) && isFull(sim, subject)) continue;
      if (code === 'deadline' && wasStarved(sim, storm, link, subject)) continue;
      // After Ctrl-C, a request is not tried for long.
      if (storm.cancelled.has(link) && ['unreachable', 'api-error'].includes(code)) continue;
      sim.checkers.report(5, `${link.actor.name} stops for no good reason: ${code}: ${message}`);
    }
    const crash = event.report.findings.find(({ code }) => code === 'internal-error');
    if (crash)
      sim.checkers.report(5, `${link.actor.name} has an internal error: ${crash.message} ${crash.details?.[0]}`);
  });
  sim.world.observers.push((fact) => {
    if (fact.type === 'eviction' && fact.by.run) reached.add(`eviction by ${fact.how}`);
    else if (fact.type === 'job' && isPinned(fact.job.versions[0])) reached.add('pin');
    else if (fact.type === 'action-end') reached.add(`${fact.run.name} in a ${fact.run.alloc.spec.Type} job`);
    else if (fact.type === 'workload-start' && fact.alloc.local.disk) reached.add(`disk ${fact.alloc.local.disk}`);
  });

  try {
    // A pipeline tries again after a kill, until it runs out of faults or gives up.
    const spare =
      (scenario.ending === 'resume' ? 1 : 0) + (scenario.cycle.closing || scenario.stateful?.window ? 1 : 0);
    // After a bad patch it tries twice more, which must take that patch no further.
    const again = scenario.badPatch.length > 0 ? 2 : 0;
    for (let tries = scenario.executorFaults.length + spare + again; tries >= 0; tries--) {
      const process = sim.startApply(manifest);
      await sim.until(() => process.over, HANG_MS);
      if (process.link.dead) reached.add('killed');
      if (process.outcome?.status === 'fulfilled' && process.outcome.value.outcome === 'done') break;
      if (scenario.ending === 'abort') break;
      // After a kill it tries at once, and so takes up nodes that are under way while no other may start.
      if (process.outcome?.status === 'fulfilled' && process.outcome.value.outcome === 'paused')
        await awaitOpening(sim, manifest);
    }
    await sim.until(() => sim.processes.every(({ over }) => over), HANG_MS);
    storm.end();
    await tidyAfterExec(sim, storm, reached);
    await recover(sim, scenario, storm, manifest);
    await inspect(sim, storm, isGentle(scenario) || !scenario.quirks.forgetsSystemJobs);
  } catch (error) {
    sim.checkers.report(
      5,
      error instanceof Error ? (error.stack ?? error.message).split('\n', 3).join('\n') : String(error),
    );
  }
  return { violations: sim.checkers.violations, requests: sim.network.exchanges.length, reached: [...reached] };
}

function companyOf({ processes, checkers }: Simulation): string[] {
  const live = processes.filter(({ over }) => !over).map(({ link }) => checkers.orderOf(link.actor)?.manifest.name);
  return ['two runs at once', 'three runs at once'].slice(0, Math.max(0, new Set(live.filter(Boolean)).size - 1));
}

/** Does what the docs tell an operator to, and no more. The inspection finds whatever that leaves. */
async function tidyAfterExec(sim: Simulation, { exec }: Storm, reached: Set<string>): Promise<void> {
  if (!exec) return;
  const { world, checkers } = sim;
  if (exec.link.dead) reached.add('exec killed');
  else for (const { result } of (await sim.finish(exec)).nodes) reached.add(`exec node ${result}`);
  // A machine may come back first, and a wrapper outlives the time-out by a minute.
  await sim.pass(4 * MINUTE_MS);
  const { jobs, gates } = checkers.exec.judgeRemains();
  if (jobs.length > 0) reached.add('exec job left');
  if (gates.length > 0) reached.add('exec gate left');
  for (const job of jobs) purge(world, job, OPERATOR);
  for (const path of gates) deleteVariable(world, 'default', path, undefined, OPERATOR);
}

/** Whether two requests about the awaited job have lately timed out, which takes a third of the deadline. */
function wasStarved({ world }: Simulation, { unanswered }: Storm, link: Link, subject = ''): boolean {
  const ofJob = `/v1/job/${/^default\/(\S+)/.exec(subject)?.[1]}/`;
  const lately = unanswered.filter((each) => each.link === link && each.at > world.time.now - 4 * MINUTE_MS);
  return lately.filter(({ path }) => `${path}/`.startsWith(ofJob)).length >= 2;
}

/** Whether a node lacks the memory for a job beside its work. */
function isFull({ world }: Simulation, name = ''): boolean {
  const { used, memory } = world.node(name);
  return used.memory + LARGEST_JOB_MB > memory;
}

/** Whether only the executor and its network were hurt, so that the same command must need no help. */
function isGentle(scenario: Scenario): boolean {
  const { failing, badPatch, edits, hostFaults, meddlers, rivals, job, workers } = scenario;
  const isLocal = scenario.kind === 'maintenance' && ['executor', 'replaced'].includes(scenario.cycle.where);
  // The outcome of a script on the deploying machine is lost with the process that ran it.
  if (isLocal && scenario.executorFaults.length > 0) return false;
  // So may be that of a script whose own reboot kills its wrapper while no process looks.
  const killsWrapper = job.form === 'schedules reboot' && scenario.quirks.shutdownSignalsTasks;
  if (killsWrapper && scenario.executorFaults.length > 0) return false;
  const cutsOff =
    workers.some((each) => each.drainsOnShutdown) &&
    (job.reboot || job.form === 'restarts agent' || job.form === 'schedules reboot');
  return (
    [failing, badPatch, edits, hostFaults, meddlers, rivals].every((faults) => faults.length === 0) &&
    !cutsOff &&
    !needsOwner(scenario) &&
    !needsWord(scenario)
  );
}

const isDroppedPin = ({ code }: { code: string }): boolean => code === 'pin-dropped';

async function recover(sim: Simulation, scenario: Scenario, storm: Storm, given: RawManifest): Promise<void> {
  let manifest = given;
  const gentle = isGentle(scenario);
  if (!gentle) await letSettle(sim);
  for (const rival of storm.rivals) await giveUp(sim, rival, false);
  if (scenario.ending === 'abort') return giveUp(sim, manifest, gentle);

  let report = await applyThroughPauses(sim, manifest);
  if (report.outcome !== 'done') {
    for (let i = 1; i <= 5; i++)
      sim.world.addNode({ name: `added-${i}`, meta: { rack: `new-${i}` }, ...storageOf(scenario, 0) });
    // Without a drain, the room must be on the node itself.
    if (manifest.drain === false)
      for (const node of sim.world.machines.values()) Object.assign(node, { memory: node.memory + 4096 });
    for (const job of sim.world.store.systemJobs) evaluate(sim.world, job);
    await letSettle(sim);
    if (scenario.stateful && !gentle) manifest = withLastWord(manifest);
  }
  // Each node gets one retry. What the faults did to a node may show only when an earlier obstacle is gone.
  const retried: string[] = [];
  // A machine that was down, and is back, is first seen to have survived its job.
  // Likewise, an agent may first drain itself when the job is tried again.
  const retries = manifest.job?.replacedBy || manifest.drain === false ? 2 : 1;
  for (let first = true; report.outcome !== 'done'; first = false) {
    const failed = report.nodes
      .filter(({ result }) => result === 'failed' || result === 'unknown')
      .map(({ name }) => name);
    if (
      failed.some((name) => retried.filter((each) => each === name).length >= retries) ||
      (!first && failed.length === 0)
    )
      break;
    // An agent that drained itself leaves its node closed, which the run rightly does not take for well.
    const harmed = report.findings.filter(({ code }) => code === 'node-harmed').map(({ subject }) => subject);
    const shutDown = harmed.filter((name) => !sim.world.node(name).eligible);
    if (shutDown.length > 0) await sim.release(manifest.name, { nodes: shutDown });
    // Without a drain the run holds no node, so its operator opens one whose agent has drained itself.
    // Likewise if a fault stopped the agent after the run had let go of the node: promise 4 protects that cordon.
    for (const { name } of report.nodes.filter(({ message }) => message?.includes('while shutting down'))) {
      const node = sim.world.node(name);
      if (manifest.drain === false || (scenario.hostFaults.length > 0 && sim.checkers.respect.cordons.has(node)))
        setDrain(sim.world, node, { MarkEligible: true }, OPERATOR);
    }
    // `replacedBy` matches machines of two kinds here, so one that never had Docker may succeed one that had.
    for (const { name } of report.nodes.filter(({ message }) => /^it replaces .* driver docker/.test(message ?? ''))) {
      const node = sim.world.node(name);
      if (node.host.docker === undefined) setDocker(sim.world, node, true);
    }
    // Somebody has drained a replacement, or a machine has only gone off, so the fleet is one short.
    for (const { name, message } of gentle ? [] : report.nodes) {
      if (message?.includes('no new node'))
        sim.world.addNode({ name: `${name}-${retried.length}-new`, meta: { rack: 'r1' }, docker: scenario.docker });
    }
    retried.push(...failed);
    const held = failed.filter((name) => !shutDown.includes(name));
    if (held.length > 0 || storm.aborted || report.findings.some(isDroppedPin))
      await sim.retry(manifest.name, held.length > 0 ? held : undefined);
    report = await applyThroughPauses(sim, manifest);
    if (report.findings.some((each) => isDroppedPin(each) || /the disk of .* has not arrived/.test(each.message))) {
      // A run that had halted on a failed node hears of these only now.
      await sim.retry(manifest.name);
      report = await applyThroughPauses(sim, manifest);
    }
  }
  // A node that was closed while a system job was updated keeps the old version, if Nomad forgets it when it opens.
  if (scenario.quirks.forgetsSystemJobs && report.findings.some(({ code }) => code === 'failed-deployment')) {
    for (const job of sim.world.store.systemJobs) evaluate(sim.world, job);
    await sim.pass(MINUTE_MS);
    report = await applyThroughPauses(sim, manifest);
  }
  // The run rightly halts over such copies, and only their owners can bring them back.
  for (
    let left = scenario.workers.length;
    left > 0 && haltsOverRebootedCopies(sim, scenario, manifest, report);
    left--
  ) {
    await letSettle(sim);
    report = await applyThroughPauses(sim, manifest);
  }
  if (report.outcome !== 'done')
    return sim.checkers.report(5, `with room and a retry it still does not finish: ${summary(report)}`);
  checkSpared(sim, manifest);
  if (manifest.drain === false && manifest.policy?.onDeadline === 'force') seeToUnsettled(sim, manifest);
  // The remedy for a machine that had only gone off when it was replaced.
  for (const { name } of report.nodes.filter(({ message }) => message?.startsWith('it was replaced, but'))) {
    powerOff(sim.world, sim.world.node(name));
    purgeNode(sim.world, sim.world.node(name));
  }
  // This ends a drain, and any hold on a node that was in somebody else's Consul maintenance.
  if (manifest.kind === 'drain')
    await expectDone(sim, 'release', sim.release(manifest.name, { ignoreMissing: true, keepController: true }));
}

/** A script that reboots its node beside the work ends, for good, the copies that neither restart nor reschedule. */
function haltsOverRebootedCopies(
  { world }: Simulation,
  { job, quirks }: Scenario,
  { drain }: RawManifest,
  { findings }: RunReport,
): boolean {
  if (drain !== false || job.form !== 'schedules reboot' || !quirks.shutdownSignalsTasks) return false;
  const dead = [...world.store.jobs.values()].filter(({ allocs }) =>
    [...allocs].some(({ desired, status }) => desired === 'run' && status === 'failed'),
  );
  const stops = findings.filter(({ severity }) => severity === 'refusal');
  return (
    stops.length > 0 &&
    stops.every(({ code, message }) => code === 'deadline' && dead.some(({ key }) => message.includes(`${key} `)))
  );
}

async function applyThroughPauses(sim: Simulation, manifest: RawManifest): Promise<RunReport> {
  for (let pauses = 0; ; pauses++) {
    const report = await sim.finish(sim.startApply(manifest), HANG_MS);
    const stops = report.findings.filter(({ severity }) => severity === 'refusal');
    // Its operator means to keep those nodes closed, and does as the remedy says.
    if (stops.length > 0 && stops.every(({ code }) => code === 'skipped') && !manifest.onSkipped)
      return applyThroughPauses(sim, { ...manifest, onSkipped: 'warn' });
    if (report.outcome !== 'paused' || pauses === 20) return report;
    await awaitOpening(sim, manifest);
    await sim.resume(manifest.name);
  }
}

async function awaitOpening(sim: Simulation, manifest: RawManifest): Promise<void> {
  const { time } = sim.world;
  while (closure(manifest, time.now) || isClosedByOwner(sim.world)) await sim.pass(MINUTE_MS - (time.now % MINUTE_MS));
}

/** `abort` leaves failed nodes and running scripts, and a finished drain's holds, to `release`. */
async function giveUp(sim: Simulation, { name, kind }: RawManifest, gentle: boolean): Promise<void> {
  const known = (await sim.status()).runs.find((run) => run.name === name);
  if (!known && !(await sim.status()).lease) return;
  const aborted = await sim.abort(name);
  const mayHold =
    kind === 'drain' || known?.nodes.some(({ state }) => ['running', 'failed', 'unknown'].includes(state));
  if (gentle && !mayHold) {
    await sim.pass(MINUTE_MS);
    for (const left of sim.checkers.leftovers()) sim.checkers.report(5, `abort (${summary(aborted)}) leaves ${left}`);
  }
  await sim.pass(4 * MINUTE_MS);
  await expectDone(sim, 'release', sim.release(name, { ignoreMissing: true, keepController: true }));
}

/** Machines come back, deployments end, and owners deploy again whatever failed. */
async function letSettle(sim: Simulation): Promise<void> {
  const { world, checkers } = sim;
  await sim.pass(MINUTE_MS);
  for (const node of world.machines.values()) mend(world, node);
  await sim.pass(10 * MINUTE_MS);
  for (const [job, meant] of checkers.respect.intended) {
    const spoilt = [...job.allocs].some((alloc) => !isTerminal(alloc) && alloc.healthy === false);
    if (spoilt || hasFailedCopy(job) || isHalf(meant) || job.deployment?.status === 'failed') deployAgain(sim, meant);
  }
  await sim.pass(2 * MINUTE_MS);
}

/** The remedy of `not-settled`. A script's reboot fails the copies beside it, and these jobs forbid rescheduling. */
function seeToUnsettled(sim: Simulation, { name }: RawManifest): void {
  const unsettled = sim.processes
    .flatMap(({ events }) => events)
    .flatMap((event) => (event.type === 'finished' && event.report.name === name ? event.report.findings : []))
    .flatMap(({ code, subject }) => (code === 'not-settled' ? [subject?.split(' ')[0]] : []));
  for (const [job, meant] of sim.checkers.respect.intended)
    if (unsettled.includes(job.key) && hasFailedCopy(job)) deployAgain(sim, meant);
}

const hasFailedCopy = ({ allocs }: Job): boolean =>
  [...allocs].some(({ desired, status }) => desired === 'run' && status === 'failed');

const isHalf = ({ Meta }: JobSpec): boolean => Meta?.half !== undefined;

function deployAgain({ world }: Simulation, meant: JobSpec): void {
  const TaskGroups = meant.TaskGroups.map((group) =>
    isHalf(meant) ? { ...group, Update: { ...group.Update, Canary: 0 } } : group,
  );
  register(world, { ...meant, TaskGroups, Meta: { release: `mended ${world.time.now}` } }, OPERATOR);
}

function checkSpared({ world, checkers }: Simulation, { name, job }: RawManifest): void {
  for (const { node, stage, by } of job?.unless ? world.localActs : [])
    if (stage === 'job' && by.run === name && node.meta.patched)
      checkers.report(5, `${node.name} needed nothing, and got the job`);
}

/** Those whose last command has said so, as it does when somebody else keeps a copy's node closed. */
function runsWithPinsLeft({ processes }: Simulation): string[] {
  const last = new Map<string, RunReport>();
  for (const event of processes.flatMap(({ events }) => events))
    if (event.type === 'finished') last.set(event.report.name, event.report);
  return [...last].flatMap(([name, { findings }]) =>
    findings.some(({ code }) => code === 'still-pinned') ? name : [],
  );
}

async function inspect(sim: Simulation, storm: Storm, systemJobsReturn: boolean): Promise<void> {
  const { world, checkers } = sim;
  if (checkers.violations.length > 0) return;
  for (const node of storm.closed) setDrain(world, node, { MarkEligible: true }, OPERATOR);
  await sim.pass(2 * MINUTE_MS);
  for (const name of storm.closed.size > 0 ? runsWithPinsLeft(sim) : [])
    await expectDone(sim, 'release', sim.release(name, { keepController: true }));
  for (const left of checkers.leftovers()) checkers.report(5, `left behind: ${left}`);
  for (const { link, outcome } of sim.processes) {
    if (outcome && !link.dead && link.handles > 0)
      checkers.report(5, `${link.actor.name} has ended, but a timer or a stream keeps it alive`);
  }
  for (const [job, meant] of checkers.respect.intended) {
    const lacking = world.store.open.find((node) => ![...node.host.runs].some((alloc) => alloc.job === job));
    if (meant.Type === 'system' && lacking && systemJobsReturn && !job.blocked)
      checkers.report(5, `${job.key} is not back on ${lacking.name}`);
    if (meant.Type !== 'service' || job.blocked || job.deployment?.status === 'failed') continue;
    const serving = [...job.allocs].filter((alloc) => !isTerminal(alloc) && isPassing(alloc)).length;
    const wanted = meant.TaskGroups.reduce((sum, group) => sum + group.Count, 0);
    if (serving < wanted) checkers.report(5, `${job.key} ends with ${serving} of ${wanted} serving`);
  }
}

async function expectDone(sim: Simulation, what: string, running: Promise<RunReport>): Promise<void> {
  const report = await running;
  if (report.outcome !== 'done')
    sim.checkers.report(5, `${what} of ${report.name} does not finish: ${summary(report)}`);
}

function summary({ outcome, findings }: RunReport): string {
  const reasons = findings
    .filter(({ severity }) => severity === 'refusal')
    .map(({ code, message }) => `${code}: ${message}`);
  return [outcome, ...reasons].join('; ');
}
