// Two teams, each with a pool of real clients: how much a run is slowed by the other's.
import { LocalCluster } from '../cluster';
import { Workloads, type Placement } from '../workloads';
import { COPIES, describeCase, NODES, scriptOf, type Case } from './cases';
import { product } from './methods';
import { median, spread, type Row } from './table';

const POOLS = ['red', 'blue'];
const POOL_SIZE = NODES / POOLS.length;

/** A singleton, two services of three and a system job. */
function layout(work: Workloads, nodePool: string, { minHealthyTime }: Case): Placement[] {
  const on = (...nodes: number[]): string[] => nodes.map((n) => `node-${POOLS.indexOf(nodePool) * POOL_SIZE + n}`);
  const common = { nodePool, minHealthyTime };
  return [
    { job: work.service(`${nodePool}-solo`, { ...common, check: 'nomad' }), on: on(1) },
    { job: work.service(`${nodePool}-web`, { ...common, check: 'nomad', count: COPIES }), on: on(2, 3, 4) },
    { job: work.service(`${nodePool}-worker`, { ...common, count: COPIES }), on: on(1, 2, 3) },
    { job: work.system(`${nodePool}-logs`, common) },
  ];
}

/** The seconds until the last of these pools is rolled. Both have their work, whichever are rolled. */
async function measure(cluster: LocalCluster, pools: readonly string[], terms: Case): Promise<number> {
  await cluster.reset();
  const work = new Workloads(cluster);
  await work.deployAll(POOLS.flatMap((pool) => layout(work, pool, terms)));
  const started = Date.now();
  const rolls = pools.map((pool) => product({}, pool).roll(cluster, scriptOf(work, terms), terms));
  // If one fails, the other must not outlive the cluster.
  await Promise.allSettled(rolls);
  const seconds = (Date.now() - started) / 1000;
  await Promise.all(rolls);
  const runs = Object.values(work.log.runsPerNode());
  if (runs.length !== pools.length * POOL_SIZE || runs.some((n) => n !== 1))
    throw new Error(`the script did not run once on each node of ${pools.join(' and ')}`);
  return seconds;
}

export async function poolRows(runs: number, cases: readonly Case[]): Promise<Row[]> {
  const clients = POOLS.flatMap((nodePool) => Array.from({ length: POOL_SIZE }, () => ({ nodePool })));
  const cluster = await LocalCluster.start({ clients });
  try {
    const rows: Row[] = [];
    for (const terms of cases) {
      const scenario = `real, two pools of ${POOL_SIZE}, ${describeCase(terms)}`;
      const alone: number[] = [];
      const together: number[] = [];
      for (let i = 1; i <= runs; i++) {
        alone.push(await measure(cluster, POOLS.slice(0, 1), terms));
        together.push(await measure(cluster, POOLS, terms));
        console.error(`${scenario}; run ${i}: ${alone.at(-1)} s alone, ${together.at(-1)} s together`);
      }
      const ratio = (median(together) / median(alone)).toFixed(2);
      rows.push(
        { scenario, measure: 'one run alone, on one pool', value: `${spread(alone, 1)} s` },
        {
          scenario,
          measure: 'two runs at once, one for each pool',
          value: `${spread(together, 1)} s, ${ratio} times one alone`,
        },
      );
    }
    return rows;
  } finally {
    await cluster.stop();
  }
}
