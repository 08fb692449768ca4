// What Nomad fills in when a job is registered, as far as a plan reads it. Its API does that for no JSON jobspec.
import { isNil, omitBy } from 'es-toolkit';
import { z } from 'zod';
import type { Size } from '../model/cluster';
import { isRecord } from '../model/collections';
import type { GroupDocument, JobDocument, ServiceDocument, TaskDocument } from './job-document';
import { sharedSize } from './replies';

const SECOND_NS = 1e9;
const HEALTH = {
  MaxParallel: 1,
  HealthCheck: 'checks',
  MinHealthyTime: 10 * SECOND_NS,
  HealthyDeadline: 300 * SECOND_NS,
};
const scaling = z.object({ Min: z.number() });

const stated = (block: unknown): object => (isRecord(block) ? omitBy(block, isNil) : {});

const withChecks = (service: ServiceDocument): ServiceDocument => ({
  ...service,
  Checks: service.Checks?.map((check) => ({
    ...check,
    OnUpdate: check.OnUpdate || (typeof service.OnUpdate === 'string' ? service.OnUpdate : undefined),
  })),
});

function taskWithDefaults(task: TaskDocument): TaskDocument {
  const Resources = { CPU: task.Resources?.Cores ? 0 : 100, MemoryMB: 300, ...stated(task.Resources) };
  const KillTimeout = task.KillTimeout ?? 5 * SECOND_NS;
  return { ...task, Resources, KillTimeout, Services: task.Services?.map(withChecks) };
}

export function withDefaults(job: JobDocument): JobDocument {
  const Type = job.Type || 'service';
  const TaskGroups = job.TaskGroups.map((group): GroupDocument => {
    const inherited = (block: 'Update' | 'Migrate'): Record<string, unknown> => ({
      ...HEALTH,
      ...stated(job[block]),
      ...stated(group[block]),
    });
    return {
      ...group,
      ...(Type === 'service' && { Update: inherited('Update'), Migrate: inherited('Migrate') }),
      Count: group.Count ?? scaling.safeParse(group.Scaling).data?.Min ?? 1,
      Services: group.Services?.map(withChecks),
      Tasks: group.Tasks.map(taskWithDefaults),
    };
  });
  return { ...job, Type, Datacenters: job.Datacenters?.length ? job.Datacenters : ['*'], TaskGroups };
}

/** Of one copy, once it has its defaults. */
export const copySizeOf = ({ Tasks }: GroupDocument): Size =>
  sharedSize(
    Tasks.map(({ Lifecycle: lifecycle, Resources }) => ({
      lifecycle,
      size: { cpu: Number(Resources?.CPU), memory: Number(Resources?.MemoryMB) },
    })),
  );
