import { eachAtOnce } from '../model/async';
import type { NodeRef } from '../model/cluster';
import { Problem, warning } from '../model/finding';
import type { Plan } from '../model/plan';
import { isInFlight, isOut, type Debt } from '../model/progress';
import { command, formatDuration, names } from '../model/words';
import { isListed } from '../planner/rules';
import { blockers } from '../planner/standing';
import { triage, type Triage } from '../planner/triage';
import { formWaves, inLine } from '../planner/waves';
import { describeWindow, isOpen } from '../planner/window';
import { openAfterConsul } from './recovery';
import type { Run } from './run';
import { clearDebts } from './steps/settle';
import { readConsul } from './survey';
import { runWave } from './wave';

/** A node gets another turn after its grace, or if it was disturbed just before a gate was to open. */
const MOST_TURNS = 5;
/** Parked work holds room, so it is not placed long before its wave. */
const PARK_AHEAD_WITHIN_MS = 60_000;

/** Wave after wave, each formed from how things stand by then. */
export async function roll(run: Run, plan: Plan): Promise<'done' | 'paused'> {
  const { policy } = run;
  let number = 0;
  let rested = false;
  for (;;) {
    run.signal.throwIfAborted();
    await Promise.all([run.journal.refresh(), readConsul(run)]);
    if (run.leased) await openAfterConsul(run, run.ledger);
    const { situation } = run;
    const sorted = triage(situation);
    const blocked = blockers(situation, sorted);
    if (blocked.length > 0) throw new Problem(blocked);
    const [lineup, next] = formWaves(situation, sorted);
    const nodesReturn = run.manifest.kind === 'maintenance';
    if (!lineup) {
      await clearDebts(run, nodesReturn && !run.ownRecords().some(isOut), () => false);
      return 'done';
    }

    const { nodes } = lineup;
    if (!nodes.some((node) => isUnderWay(run, node))) {
      if (pauses(run, sorted, nodes, number)) return 'paused';
      if (!rested) {
        if (number > 0) await rest(run);
        if (!nodes.some((node) => isOut(run.record(node)))) await clearDebts(run, nodesReturn, canWait(run, nodes));
        rested = true;
        continue;
      }
    }
    if (!nodes.every(({ id }) => run.turns.has(id))) {
      number++;
      run.emit({ type: 'wave', wave: number, waves: Math.max(number, plan.waves.length), nodes });
    }
    await countTurns(run, nodes);
    const ids = new Set(nodes.map((node) => node.id));
    const waiting = inLine(situation, sorted).filter(({ id }) => !ids.has(id));
    const soon = nodesReturn && policy.waveInterval + policy.grace <= PARK_AHEAD_WITHIN_MS;
    await runWave(run, { nodes, waiting, short: new Set(), deadline: Infinity }, soon ? (next?.nodes ?? []) : []);
    rested = false;
  }
}

/** While a failed or kept node is out, a job may stay short. That matters only to a wave with another copy of it. */
function canWait(run: Run, nodes: readonly NodeRef[]): (debt: Debt) => boolean {
  if (!run.ownRecords().some(isOut)) return () => false;
  const inWave = new Set(nodes.flatMap(({ id }) => run.view.allocationsOn(id)).map((each) => each.job));
  return (debt) => {
    const job = run.view.job(debt.job);
    return job !== undefined && isListed(run.policy.allowUnplaced, job) && !inWave.has(job.key);
  };
}

/** Such a wave is finished, whatever the time. */
function isUnderWay(run: Run, node: NodeRef): boolean {
  const record = run.record(node);
  return isInFlight(record) && (record?.state !== 'begun' || record.graceUntil !== undefined);
}

function pauses(run: Run, sorted: Triage, nodes: readonly NodeRef[], wavesDone: number): boolean {
  const { window, maxDuration = Infinity } = run.policy;
  const now = run.clock.now();
  const pause = (why: string, remedy = 'run the same command again to resume'): true => {
    run.addFinding(warning({ code: 'paused', subject: run.name, message: `paused: ${why}`, remedy }));
    return true;
  };
  if (window && !isOpen(window, now)) return pause(`waves start only ${describeWindow(window)}`);
  if (now - run.startedAt >= maxDuration)
    return pause(`maxDuration (${formatDuration(maxDuration)}) is over, after ${wavesDone} of the waves`);
  if (sorted.out.length < sorted.budget || nodes.some((node) => isOut(run.record(node)))) return false;
  const kept = names(sorted.out.map(({ record }) => record));
  return pause(
    `maxUnavailable is used up by ${kept}`,
    `run \`${command('release', run.name)}\`, then the same command again`,
  );
}

async function rest(run: Run): Promise<void> {
  const { waveInterval } = run.policy;
  if (waveInterval === 0) return;
  const wait = { subject: 'the next wave', deadline: run.clock.now() + waveInterval };
  await run.until(wait, () => `waveInterval is ${formatDuration(waveInterval)}`);
}

async function countTurns(run: Run, nodes: readonly NodeRef[]): Promise<void> {
  await eachAtOnce(nodes, async (node) => {
    const turns = (run.turns.get(node.id) ?? 0) + 1;
    run.turns.set(node.id, turns);
    run.drainSetOn.delete(node.id);
    if (turns > MOST_TURNS)
      await run.failNode(node, { message: 'it does not stay closed and empty; something reopens it' });
  });
}
