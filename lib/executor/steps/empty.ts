import {
  describeAllocation,
  groupOf,
  isBatch,
  isReady,
  isService,
  isSystem,
  type Allocation,
  type NodeRef,
} from '../../model/cluster';
import { Problem } from '../../model/finding';
import { some } from '../../model/words';
import { demandsOn } from '../../planner/room';
import { mustLeave } from '../../planner/rules';
import { atDeadline, evict, forceOut } from '../eviction';
import { setDrain } from '../holds';
import type { Round, Run, Wave } from '../run';
import { rememberSystemJobs } from './system-jobs';

/** After a forced stop, only a task's `kill_timeout` and `shutdown_delay` are left to wait for. */
const FORCED_END_MS = 3600_000;

export function drainMeta({ manifest, name }: Run): Record<string, string> {
  if (manifest.kind === 'maintenance') return { message: `maintenance ${name}` };
  return { message: manifest.reason ?? `drain ${name}`, ...manifest.meta };
}

/** Lets batch work finish, then stops system jobs. Empty means that the client reports every allocation ended. */
export async function empty(run: Run, wave: Wave, round: Round): Promise<void> {
  const nodes = run.emptying(wave);
  if (round === 'workloads') run.step('empty', nodes);
  const inTurn = (each: Allocation): boolean =>
    round === 'csi-plugins' || !groupOf(run.view.job(each.job), each.group)?.csiPlugin;
  await run.together(nodes, async (node) => {
    await setNomadDrain(run, node);
    if (!(await untilEnded(run, wave, node, (each) => inTurn(each) && !isSystem(each)))) return;
    // A maintenance may also end those that stay, as by a reboot.
    const atRisk = run.manifest.kind === 'maintenance' ? liveOn(run, node) : workOn(run, node);
    await rememberSystemJobs(
      run,
      node,
      atRisk.filter((each) => isSystem(each) && each.wanted && inTurn(each)),
    );
    await untilEnded(run, wave, node, inTurn, true);
  });
}

function liveOn({ view }: Run, { id }: NodeRef): Allocation[] {
  return isReady(view.nodes.get(id)) ? view.allocationsOn(id) : [];
}

export function workOn(run: Run, node: NodeRef): Allocation[] {
  return liveOn(run, node).filter((allocation) => mustLeave(run.policy, allocation));
}

/** Nomad's drain would move any service by itself, with no surge, so it is set only when none is left. */
async function setNomadDrain(run: Run, ref: NodeRef): Promise<void> {
  const node = run.view.nodes.get(ref.id);
  if (!isReady(node) || node.draining || run.drainSetOn.has(ref.id)) return;
  await run.view.refreshAllocationsOn(ref.id);
  await run.view.loadJobsOn([ref]);
  if (demandsOn(run.view, run.policy, [ref]).length > 0) return;
  await setDrain(run, ref, drainMeta(run));
  run.drainSetOn.add(ref.id);
}

/** Gives `false` if a service has slipped in, which must be moved first. */
async function untilEnded(
  run: Run,
  wave: Wave,
  node: NodeRef,
  matters: (each: Allocation) => boolean,
  stopSystem = false,
): Promise<boolean> {
  const left = (): Allocation[] => workOn(run, node).filter(matters);
  const slippedIn = (): boolean =>
    demandsOn(run.view, run.policy, [node]).some(({ allocations }) => allocations.some(matters));
  const wait = (deadline: number, force: boolean): Promise<string | undefined> =>
    run.until({ subject: node.name, keys: [node.id], everyMs: 5000, deadline, quiet: true }, async () => {
      await run.view.loadJobsOn([node]);
      if (slippedIn()) return undefined;
      const wanted = left().filter((allocation) => allocation.wanted);
      const sent = [
        await evict(run, stopSystem ? wanted.filter(isSystem) : []),
        await forceOut(run, force ? wanted.filter(isBatch) : []),
      ];
      if (!sent.every(Boolean)) await run.view.refreshAllocationsOn(node.id);
      return left().length > 0 ? some(left().map(describeWait), 3) : undefined;
    });

  const late = await wait(wave.deadline, false);
  if (late) {
    atDeadline(
      run,
      `${node.name} to be empty`,
      late,
      "let it end and run it again, raise deadline, or set onDeadline: 'force'",
    );
    const stuck = await wait(run.clock.now() + FORCED_END_MS, true);
    if (stuck)
      throw Problem.of({
        code: 'not-empty',
        subject: node.name,
        message: `stopped work does not end on ${node.name}`,
        details: [stuck],
      });
  }
  return !slippedIn();
}

function describeWait(allocation: Allocation): string {
  const finishing = allocation.wanted && !isService(allocation) && !isSystem(allocation);
  return `${describeAllocation(allocation)} ${finishing ? 'is batch work that has not finished' : 'is still stopping'}`;
}
