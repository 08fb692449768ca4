import { install, service, type JobOptions } from './workloads';
import type { World } from './world';

export interface Fleet {
  readonly nodes: number;
  readonly jobs: number;
  readonly perNode: number;
  readonly options?: JobOptions;
}

/** Like nodes, and services of equal size whose copies lie far apart. */
export function buildFleet(world: World, { nodes, jobs, perNode, options }: Fleet): void {
  world.store.quiet = true;
  const names = Array.from(
    { length: nodes },
    () => world.addNode({ cpu: 16_000, memory: 16_384, meta: { role: 'worker' } }).name,
  );
  const count = (nodes * perNode) / jobs;
  for (let job = 0; job < jobs; job++) {
    const on = Array.from({ length: count }, (_, copy) => names[Math.floor((copy * jobs + job) / perNode)]!);
    install(world, service(`app-${job}`, { count, ...options }), on);
  }
  world.time.advanceTo(world.time.now + 1000);
  world.store.quiet = false;
}
