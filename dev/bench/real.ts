// Rolls the same workloads over a real cluster, with this product and with the loop that operators script.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { isLive, LocalCluster, waitFor } from '../cluster';
import { PROJECT_ROOT, toolchain } from '../toolchain';
import { Workloads, type Placement } from '../workloads';
import { median, spread, type Row } from './table';

const run = promisify(execFile);

const NODES = 8;
const SCRIPT_SECONDS = 3;
/** A drain that takes this long has stalled: Nomad's drainer sometimes idles until its deadline. */
const DRAIN_DEADLINE_SECONDS = 90;

interface Method {
  readonly name: string;
  /** Gives whether it stalled. */
  readonly roll: (cluster: LocalCluster, script: string) => Promise<boolean>;
}

interface Sample {
  readonly seconds: number;
  readonly moves: number;
  readonly singletonDown: number;
  readonly fewestServing: number;
  readonly stalled: boolean;
}

const loop: Method = {
  name: 'nomad node drain loop',
  async roll(cluster, script) {
    const drain = (...args: string[]): Promise<unknown> =>
      run(toolchain.nomad(cluster.nomadVersion), ['node', 'drain', '-yes', ...args], { env: cluster.env });
    let stalled = false;
    for (const { id, name } of cluster.clients) {
      const started = Date.now();
      await drain('-enable', '-deadline', `${DRAIN_DEADLINE_SECONDS}s`, id);
      stalled ||= Date.now() - started >= DRAIN_DEADLINE_SECONDS * 1000;
      await run('/bin/sh', ['-c', script], { env: { ...cluster.env, MAINTENANCE_NODE_NAME: name } });
      await drain('-disable', id);
    }
    return stalled;
  },
};

function product(name: string, surge: string): Method {
  return {
    name,
    async roll(cluster, script) {
      const file = join(cluster.dir, 'manifest.json');
      const policy = { cordon: 'group', surge };
      writeFileSync(
        file,
        JSON.stringify({
          version: 1,
          kind: 'maintenance',
          name: 'bench',
          nodes: { all: true },
          policy,
          job: { script },
        }),
      );
      await run(process.execPath, [join(PROJECT_ROOT, 'dist/cli.js'), 'apply', file, '--yes'], { env: cluster.env });
      return false;
    },
  };
}

const plain = product('this product', 'none');
const surging = product("this product, surge: 'singletons'", 'singletons');

/** Two allocations on each node: a singleton, and five services of three. */
function layout(work: Workloads, minHealthyTime: number): Placement[] {
  const on = (...nodes: number[]): string[] => nodes.map((n) => `node-${n}`);
  const http = { check: 'nomad', minHealthyTime } as const;
  return [
    { job: work.service('solo', http), on: on(1) },
    { job: work.service('web', { ...http, count: 3 }), on: on(2, 3, 4) },
    ...[on(5, 6, 7), on(8, 1, 2), on(3, 4, 5), on(6, 7, 8)].map((nodes, i) => ({
      job: work.service(`worker-${i + 1}`, { count: 3, minHealthyTime }),
      on: nodes,
    })),
  ];
}

async function measure(cluster: LocalCluster, method: Method, minHealthyTime: number): Promise<Sample> {
  await cluster.reset();
  const work = new Workloads(cluster);
  const placements = layout(work, minHealthyTime);
  await work.deployAll(placements);
  const solo = work.probe('solo');
  try {
    const started = Date.now();
    const stalled = await method.roll(cluster, work.script({ seconds: SCRIPT_SECONDS }));
    const seconds = (Date.now() - started) / 1000;
    await waitFor('the last replacements to start', async () =>
      (await cluster.allocations()).filter(isLive).every(({ ClientStatus }) => ClientStatus === 'running'),
    );
    const runs = Object.values(work.log.runsPerNode());
    if (runs.length !== NODES || runs.some((n) => n !== 1))
      throw new Error(`${method.name} did not run once on each node`);
    const services = placements.slice(1).map(({ job }) => work.log.fewestServing(job.ID));
    return {
      seconds,
      stalled,
      moves: Object.values(work.log.movesPerJob()).reduce((total, n) => total + n, 0),
      singletonDown: (await solo.stop()).secondsDown,
      fewestServing: Math.min(...services),
    };
  } finally {
    await work.close();
  }
}

function rowsOf(scenario: string, all: readonly Sample[], baseline?: readonly Sample[]): Row[] {
  const unstalled = (samples: readonly Sample[]): Sample[] => samples.filter((sample) => !sample.stalled);
  const samples = unstalled(all);
  const of = (field: Exclude<keyof Sample, 'stalled'>, from = samples): number[] => from.map((sample) => sample[field]);
  const ratio = baseline && median(of('seconds')) / median(of('seconds', unstalled(baseline)));
  return [
    ['wall time, s', spread(of('seconds'), 1)],
    ...(ratio
      ? [["wall time over the loop's", ratio.toFixed(2)]]
      : [['runs that stalled, left out', String(all.length - samples.length)]]),
    [`moves of ${NODES * 2} allocations`, spread(of('moves'))],
    ['singleton down, s', spread(of('singletonDown'), 1)],
    ['fewest of 3 copies serving', spread(of('fewestServing'))],
  ].map(([measure = '', value = '']) => ({ scenario, measure, value }));
}

export async function realRows(runs: number, healthyTimes: readonly number[]): Promise<Row[]> {
  const cluster = await LocalCluster.start({ clients: NODES });
  try {
    const rows: Row[] = [];
    for (const minHealthyTime of healthyTimes) {
      const methods = minHealthyTime === healthyTimes[0] ? [loop, plain, surging] : [loop, plain];
      const samples = new Map(methods.map((method): [Method, Sample[]] => [method, []]));
      // In turns, so that a slow spell of the machine falls on all alike.
      for (let i = 1; i <= runs; i++) {
        for (const [method, own] of samples) {
          own.push(await measure(cluster, method, minHealthyTime));
          console.error(`${method.name}, min_healthy_time ${minHealthyTime}s, run ${i}: ${JSON.stringify(own.at(-1))}`);
        }
      }
      for (const [method, own] of samples) {
        const scenario = `real, min_healthy_time ${minHealthyTime}s: ${method.name}`;
        rows.push(...rowsOf(scenario, own, method === loop ? undefined : samples.get(loop)));
      }
    }
    return rows;
  } finally {
    await cluster.stop();
  }
}
