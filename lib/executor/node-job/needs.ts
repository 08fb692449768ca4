import { sum } from 'd3-array';
import { uniq } from 'es-toolkit';
import type { JobDocument } from '../../clients/job-document';
import type { Needs } from '../../planner/unfit-nodes';

/** The least that a job takes of a node. */
export function needsOf({ TaskGroups }: JobDocument, moreDrivers: readonly string[] = []): Needs {
  const tasks = TaskGroups.flatMap((group) => group.Tasks);
  const main = tasks.filter((task) => !task.Lifecycle || task.Lifecycle.Sidecar);
  const total = (field: string): number => sum(main, (task) => Number(task.Resources?.[field] ?? 0));
  return {
    drivers: uniq([...tasks.flatMap((task) => task.Driver ?? []), ...moreDrivers]),
    cpu: total('CPU'),
    memory: total('MemoryMB'),
  };
}
