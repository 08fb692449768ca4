// The small fleet that the demo and the playground share.
import type { ClientOptions } from '../cluster';
import type { Workloads } from '../workloads';

export const CLIENTS: readonly ClientOptions[] = ['a', 'a', 'b', 'b'].map((rack) => ({
  meta: { demo: 'nomad-maintenance', role: 'worker', rack },
}));

export const COPIES = { web: 3, api: 2, billing: 1 };

export const WORKLOADS =
  'the services web (3 copies), api (2) and billing (1, and slow to start), and the system job logs';

export function deployWorkloads(work: Workloads): Promise<void> {
  return work.deployAll([
    { job: work.service('web', { count: COPIES.web, check: 'nomad' }), on: ['node-1', 'node-2', 'node-3'] },
    { job: work.service('api', { count: COPIES.api, check: 'nomad' }), on: ['node-2', 'node-4'] },
    { job: work.service('billing', { check: 'nomad', startDelay: 2 }), on: ['node-1'] },
    { job: work.system('logs') },
  ]);
}
