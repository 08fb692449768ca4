// The same jobs as the tests on real Nomad use, and a way to have them running at once.
import { buildJob, type BatchOptions, type Job as JobInput, type JobOptions } from '../../../dev/workloads/jobs';
import { write } from './hosts/data';
import { launch } from './hosts/programs';
import { addEvent } from './hosts/runner';
import { isCleared } from './hosts/storage';
import { failDeployment, setPaused } from './nomad/deployments';
import { register } from './nomad/jobs';
import { taskState } from './nomad/render';
import { draftPlan, newAlloc } from './nomad/scheduler';
import type { Simulation } from './simulation';
import { isPlugin } from './spec';
import { OPERATOR, type Alloc, type Job } from './state';
import type { World } from './world';

export type { JobInput, JobOptions };

const FILES = { log: '/dev/null', flag: '/nonexistent' };

export const service = (id: string, options: JobOptions = {}): JobInput => buildJob('service', id, options, FILES);
export const system = (id: string, options: JobOptions = {}): JobInput => buildJob('system', id, options, FILES);
export const batch = (id: string, options: BatchOptions = {}): JobInput => buildJob('batch', id, options, FILES);

export const csiPlugin = (id: string, options: JobOptions = {}): JobInput =>
  system(id, { ...options, task: { CSIPluginConfig: { ID: id, Type: 'node', MountDir: '/csi' } } });

/** Options of a group that has a volume to itself. */
export const singleWriter = (Source: string): JobOptions => ({
  group: { Volumes: { data: { Name: 'data', Type: 'csi', Source, AccessMode: 'single-node-writer' } } },
});

/** Options of a group whose task has these actions. `world.actionOn` says how they go. */
export const withActions = (...names: string[]): JobOptions => ({
  task: { Actions: names.map((Name) => ({ Name, Command: '/bin/true' })) },
});

/** Options of a group whose container writes to a folder under `/srv`. Its nodes need Docker. */
export const bindMount = (folder: string): JobOptions => ({
  task: { Driver: 'docker', Config: { image: 'db', volumes: [`${folder}:/data`] } },
});

/** A maintenance jobspec whose tasks `fetch`, `install` and `tidy` run in turn. */
export function threeTasks(seconds: number): Record<string, unknown> {
  const task = (Name: string, Hook?: string): unknown => ({
    Name,
    Driver: 'raw_exec',
    Config: { command: '/bin/true' },
    Env: { RUN_SECONDS: String(seconds) },
    Resources: { CPU: 50, MemoryMB: 200 },
    Lifecycle: Hook && { Hook },
  });
  const Tasks = [task('fetch', 'prestart'), task('install'), task('tidy', 'poststop')];
  return { ID: 'patch', Type: 'batch', TaskGroups: [{ Name: 'patch', Tasks }] };
}

/** Registers a job as long since deployed: on the nodes named, one for each allocation, or where the scheduler likes. */
export function install(world: World, input: JobInput, on?: readonly string[]): Job {
  const { job, spec } = register(world, input, OPERATOR);
  const names = [...(on ?? [])];
  const placements = on
    ? spec.TaskGroups.flatMap((group) =>
        names
          .splice(0, spec.Type === 'system' ? Infinity : group.Count)
          .map((name, slot) => ({ spec, group, slot, node: world.node(name) })),
      )
    : draftPlan(world, job, spec, spec).places;
  const allocs = placements.map((placement) => running(world, newAlloc(world, job, placement.node, placement)));
  spec.Stable = true;
  world.store.commit('PlanResult', allocs);
  if (spec.TaskGroups.some(isPlugin))
    world.store.commit(
      'NodeRegistration',
      allocs.map(({ node }) => node),
    );
  return job;
}

/** The owner deploys a new version behind a canary. It then waits to be promoted, or the owner pauses or rejects it. */
export async function halfDeploy(sim: Simulation, job: Job, ending: 'waits' | 'paused' | 'failed'): Promise<void> {
  const { world } = sim;
  const spec = job.versions[0]!;
  const TaskGroups = spec.TaskGroups.map((group) => ({
    ...group,
    Update: { ...group.Update, MaxParallel: 1, Canary: 1, AutoPromote: false, AutoRevert: false },
  }));
  register(world, { ...spec, TaskGroups, Meta: { half: 'deployed' } }, OPERATOR);
  await sim.pass(20_000);
  if (job.deployment && ending === 'failed') failDeployment(world, job.deployment, 'its owner');
  if (job.deployment && ending === 'paused') setPaused(world, job.deployment, true);
  await sim.pass(20_000);
}

function running(world: World, alloc: Alloc): Alloc {
  const { local, spec } = alloc;
  alloc.node.host.runs.add(alloc);
  isCleared(world, alloc);
  for (const task of local.tasks) {
    Object.assign(task, { state: 'running', rendered: true, startedAt: world.time.now, process: {} });
    addEvent(world, task, 'Started', 'Task started by client');
    if (spec.Type === 'batch') launch(world, alloc, task);
  }
  local.ready = true;
  write(alloc);
  // Nomad gives no verdict to a group that took no part in its job's deployment.
  const unjudged = !alloc.group.Update?.MaxParallel && spec.TaskGroups.some((group) => group.Update?.MaxParallel);
  if (spec.Type === 'service') local.watch = { verdict: (alloc.healthy = unjudged ? undefined : true) };
  alloc.status = 'running';
  alloc.taskStates = Object.fromEntries(local.tasks.map((task) => [task.spec.Name, taskState(task)]));
  return alloc;
}
