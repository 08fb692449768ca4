import { allOf, eachAtOnce } from '../model/async';
import type { NodeRef } from '../model/cluster';
import { Problem, refusal } from '../model/finding';
import { hasFailed, type Debt } from '../model/progress';
import { names } from '../model/words';
import { failureFinding } from '../planner/standing';
import { isParked } from './parking';
import type { Run, Wave } from './run';
import { check } from './steps/check';
import { startConsulMaintenance } from './steps/consul';
import { cordon, dropLostNodes } from './steps/cordon';
import { empty, workOn } from './steps/empty';
import { grace } from './steps/grace';
import { beforeDrain } from './steps/hooks';
import { maintain } from './steps/maintain';
import { move } from './steps/move';
import { park, parkAhead } from './steps/park';
import { giveBack } from './steps/return';
import { debtsTo, settle } from './steps/settle';

const PARKING_TRIES = 3;
const EMPTYING_PASSES = 10;

/** Each step reads the journal to learn what is left for it, so a wave can start again from any point. */
export async function runWave(run: Run, wave: Wave, next: readonly NodeRef[]): Promise<void> {
  await check(run, wave);
  await park(run, wave);
  await cordon(run, wave);
  await dropLostNodes(run, wave);
  await beforeDrain(run, wave);
  haltOnFailures(run, wave);
  if (await grace(run, wave)) return;
  await evacuate(run, wave);
  await allOf(finish(run, wave), parkAhead(run, next));
}

/** Opening a node to park on it may let work in, which must then go as well. */
async function evacuate(run: Run, wave: Wave): Promise<void> {
  wave.deadline = run.clock.now() + run.policy.deadline;
  await eachAtOnce(run.emptying(wave), (node) => run.ledger.update(node, { state: 'out' }));
  for (let pass = 0, tries = 0; run.emptying(wave).length > 0; pass++) {
    await move(run, wave, 'workloads');
    await settle(run, wave);
    await empty(run, wave, 'workloads');
    if (await move(run, wave, 'csi-plugins')) await settle(run, wave);
    await empty(run, wave, 'csi-plugins');
    await dropLostNodes(run, wave);

    const busy = run.emptying(wave).filter((node) => workOn(run, node).length > 0);
    const unparked = run.emptying(wave).filter((node) => !isParked(run, node));
    if (busy.length > 0 && pass >= EMPTYING_PASSES) {
      const message = `work keeps landing on ${names(busy)}`;
      throw Problem.of({ code: 'not-empty', subject: names(busy), message, remedy: 'find what makes them eligible' });
    } else if (busy.length > 0) await eachAtOnce(busy, ({ id }) => run.nomad.setEligible(id, false));
    else if (unparked.length === 0) return;
    else if (tries++ < PARKING_TRIES) await parkLate(run, wave, unparked);
    else
      await eachAtOnce(unparked, (node) =>
        run.failNode(node, { message: `it had no room for the job in ${PARKING_TRIES} tries` }),
      );
  }
}

async function parkLate(run: Run, wave: Wave, nodes: readonly NodeRef[]): Promise<void> {
  await park(run, wave);
  for (const { id } of nodes) run.drainSetOn.delete(id);
  await eachAtOnce(nodes, ({ id }) => Promise.all([run.view.refreshNode(id), run.view.refreshAllocationsOn(id)]));
}

/** From here on, each node goes at its own pace. */
async function finish(run: Run, wave: Wave): Promise<void> {
  const systemJobs = await debtsTo(run, 'system');
  await eachAtOnce(wave.nodes, (node) => takeThrough(run, wave, node, systemJobs));
}

async function takeThrough(run: Run, wave: Wave, node: NodeRef, systemJobs: readonly Debt[]): Promise<void> {
  const state = (): string | undefined => (run.finishedNodes?.has(node.id) ? undefined : run.record(node)?.state);
  if (state() === 'out') await startConsulMaintenance(run, node);
  if (run.manifest.kind === 'drain') {
    if (state() === 'out') await run.finishNode(node, { state: 'drained' }, { result: 'drained' });
    return;
  }
  if (state() === 'out' || state() === 'running') await maintain(run, node, wave.nodes.length);
  if (state() === 'returning') await giveBack(run, node, systemJobs);
}

/** A failed hook must stop the wave before anything is evicted. */
function haltOnFailures(run: Run, wave: Wave): void {
  const failed = run.ownRecords().filter(hasFailed);
  const fresh = wave.nodes.some((node) => hasFailed(run.record(node)));
  if (
    !fresh ||
    failed.length <= run.policy.maxFailedNodes ||
    wave.nodes.some((node) => run.record(node)?.state === 'running')
  )
    return;
  throw new Problem(failed.map((record) => refusal(failureFinding(run.name, record))));
}
