// The fleet that the real benchmark rolls, and its cases.
import type { Placement, Workloads } from '../workloads';

export const NODES = 8;
export const COPIES = 3;

export interface Case {
  readonly minHealthyTime: number;
  readonly maxUnavailable: number;
  /** How long the script takes on each node, in order. */
  readonly scriptSeconds: readonly number[];
}

const EVEN = { maxUnavailable: 1, scriptSeconds: Array<number>(NODES).fill(3) };

export const CASES: Readonly<Record<string, Case>> = {
  '1s': { ...EVEN, minHealthyTime: 1 },
  '10s': { ...EVEN, minHealthyTime: 10 },
  uneven: { minHealthyTime: 1, maxUnavailable: 3, scriptSeconds: [9, 1, 4, 2, 8, 3, 6, 5] },
};

export function describeCase({ minHealthyTime, maxUnavailable, scriptSeconds }: Case): string {
  const [least, most] = [Math.min(...scriptSeconds), Math.max(...scriptSeconds)];
  const scripts = least === most ? `${least} s` : `${least} to ${most} s`;
  return `min_healthy_time ${minHealthyTime} s, ${maxUnavailable} at a time, scripts of ${scripts}`;
}

/**
 * No method that waits for health is faster than the scripts shared out over the budget, or than the longest chain of
 * moves in one group. That is one more than its copies, since the first to move lands on a node that is still to go.
 */
export function lowerBound({ minHealthyTime, maxUnavailable, scriptSeconds }: Case): number {
  const scripts = scriptSeconds.reduce((total, seconds) => total + seconds, 0) / maxUnavailable;
  return Math.max(scripts, (COPIES + 1) * minHealthyTime);
}

export function scriptOf(work: Workloads, { scriptSeconds }: Case): string {
  const branches = scriptSeconds.map((seconds, i) => `node-${i + 1}) sleep ${seconds} ;;`);
  return work.script({ body: `case "$MAINTENANCE_NODE_NAME" in ${branches.join(' ')} esac` });
}

/** Two services on each node, of a singleton and five of three, and a system job on all. */
export function layout(
  work: Workloads,
  { minHealthyTime }: Case,
): Record<'singleton' | 'system', Placement> & { services: Placement[] } {
  const on = (...nodes: number[]): string[] => nodes.map((n) => `node-${n}`);
  const http = { check: 'nomad', minHealthyTime } as const;
  return {
    singleton: { job: work.service('solo', http), on: on(1) },
    services: [
      { job: work.service('web', { ...http, count: COPIES }), on: on(2, 3, 4) },
      ...[on(5, 6, 7), on(8, 1, 2), on(3, 4, 5), on(6, 7, 8)].map((nodes, i) => ({
        job: work.service(`worker-${i + 1}`, { count: COPIES, minHealthyTime }),
        on: nodes,
      })),
    ],
    system: { job: work.system('logs', { minHealthyTime }) },
  };
}
