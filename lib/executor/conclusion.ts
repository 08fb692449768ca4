// How a run ends, however it ends.
import { readLease } from '../journal/lease';
import { satisfies } from '../manifest/identity';
import { eachAtOnce } from '../model/async';
import type { Outcome } from '../model/events';
import { isRefusal, refusal } from '../model/finding';
import { hasFailed, holds, isInFlight } from '../model/progress';
import { count, names, some } from '../model/words';
import { triage } from '../planner/triage';
import { unpark } from './parking';
import type { Run } from './run';
import { forgiveDebts, windDown } from './wind-down';

/** Does the work, then cleans up after it and records how it went. */
export async function conclude(run: Run, work: () => Promise<'done' | 'paused'>): Promise<Outcome> {
  run.started = true;
  let outcome = await work().catch((error: unknown): 'halted' => {
    run.fail(error);
    return 'halted';
  });
  run.stop(undefined);
  await run.waiting.deactivate();
  run.carryOn();

  const aborted = run.findings.some((finding) => finding.code === 'aborted') && run.ledger.abort !== undefined;
  const ours = !run.lease.lost && !(await isSuperseded(run));
  const clean = ours && (await cleanUp(run, outcome, aborted));
  const skipped = reportNodes(run);
  if (outcome === 'done' && skipped.length > 0 && run.manifest.onSkipped === 'fail') {
    const message = `${count(skipped.length, 'node')} skipped, and onSkipped is 'fail': ${some(skipped)}`;
    run.addFinding(
      refusal({ code: 'skipped', subject: run.name, message, remedy: 'mend or exclude them, then run it again' }),
    );
  }
  // A `retry` while this run went on has cleared the record, and the node is still out.
  const failed = [...run.results.values()].filter(({ result }) => result === 'failed' || result === 'unknown');
  if (outcome === 'done' && failed.length > 0) {
    run.addFinding(
      refusal({ code: 'node-failed', subject: run.name, message: `${names(failed)} failed`, remedy: 'run it again' }),
    );
  }
  if (run.findings.some(isRefusal) || (!clean && outcome === 'paused')) outcome = 'halted';
  // A run that could not clean up stays on record as running, so that the next one does it.
  if (clean) await run.setStatus(aborted ? 'aborted' : outcome, run.findings.find(isRefusal)?.message);
  return outcome;
}

/** During its grace a run has no lease, and another process may have taken the same run up. */
async function isSuperseded(run: Run): Promise<boolean> {
  return (
    run.leased &&
    !run.lease.held &&
    run.finishedNodes !== undefined &&
    (await readLease(run.nomad.variables))?.run === run.name
  );
}

async function cleanUp(run: Run, outcome: Outcome, aborted: boolean): Promise<boolean> {
  const { ledger, manifest, scope } = run;
  if (!run.finishedNodes || run.options.detach) return true;
  await run.journal.refresh();
  const surges = [...ledger.surges.values()].filter(({ unleased }) =>
    run.leased ? !unleased : unleased?.scope === scope,
  );
  const returnsNodes = manifest.kind === 'maintenance' || outcome === 'paused';
  const undo = aborted ? 'all' : returnsNodes ? 'untouched' : 'waiting';
  const clean = await windDown(run, { records: run.ownRecords(), surges, undo });
  if (outcome === 'done') await forgetVanished(run);
  const stillOut = run.ownRecords().some((record) => holds(record) && record.hold !== 'consul');
  if (aborted || (outcome === 'done' && !stillOut)) await forgiveDebts(run, run.ownDebts());
  return clean;
}

/** A node that has passed is remembered, since one that was collected while down may register again. */
async function forgetVanished(run: Run): Promise<void> {
  const gone = run.ownRecords().filter((record) => !run.view.nodes.has(record.id) && !hasFailed(record));
  await eachAtOnce(gone, async (record) => {
    await unpark(run, record);
    if (record.state !== 'done' || !satisfies(record.work, run.manifest, run.work)) await run.ledger.forget(record);
    else if (record.hold) await run.ledger.update(record, { hold: undefined });
  });
}

/** Adds the nodes that this process has not finished to the report. Gives the names of the skipped ones. */
export function reportNodes(run: Run): string[] {
  const { resumed, queue, failed, skipped } = triage({
    ...run.situation,
    finishedNodes: run.finishedNodes ?? new Set(),
  });
  const add: Run['report'] = ({ id, name }, result) => {
    if (!run.results.has(id)) run.results.set(id, { id, name, ...result });
  };
  for (const record of failed) {
    const { state, message, exitCode, startedAt, endedAt, moves } = record;
    add(record, { result: state === 'unknown' ? state : 'failed', message, exitCode, startedAt, endedAt, moves });
  }
  for (const node of resumed)
    add(node, { result: isInFlight(run.record(node)) || holds(run.record(node)) ? 'held' : 'not-reached' });
  for (const node of skipped) add(node, { result: 'skipped', message: node.reason });
  for (const node of queue) add(node, { result: 'not-reached' });
  return [...run.results.values()]
    .filter(({ result }) => result === 'skipped')
    .map(({ name, message }) => `${name} (${message})`);
}
