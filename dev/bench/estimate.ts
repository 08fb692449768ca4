// Rolls one revision over the real fleet, and holds the plan's estimate for the next against the time that it takes.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import type { Plan } from '../../lib/model/plan';
import { LocalCluster } from '../cluster';
import { PROJECT_ROOT } from '../toolchain';
import { Workloads } from '../workloads';
import { type Case, describeCase, layout, NODES, scriptOf } from './cases';
import { type Row, spread } from './table';

interface Sample {
  readonly estimated: number;
  readonly taken: number;
}

async function measure(cluster: LocalCluster, terms: Case): Promise<Sample> {
  await cluster.reset();
  const work = new Workloads(cluster);
  const { singleton, services, system } = layout(work, terms);
  await work.deployAll([singleton, ...services, system]);
  const file = join(cluster.dir, 'bench.json');
  const command = async (revision: string, verb: string, ...flags: string[]): Promise<string> => {
    const [policy, job] = [{ maxUnavailable: terms.maxUnavailable }, { script: scriptOf(work, terms) }];
    const manifest = { version: 1, kind: 'maintenance', name: 'bench', nodes: { all: true }, revision, policy, job };
    writeFileSync(file, JSON.stringify(manifest));
    const words = [join(PROJECT_ROOT, 'dist/cli.js'), verb, file, ...flags];
    return (await execa(process.execPath, words, { env: cluster.env, extendEnv: false })).stdout;
  };
  try {
    await command('1', 'apply', '--yes');
    const { estimate } = JSON.parse(await command('2', 'plan', '--format', 'json')) as Plan;
    if (!estimate || estimate.leftOut.length > 0) throw new Error('the plan has no whole estimate');
    const started = Date.now();
    await command('2', 'apply', '--yes');
    return { estimated: estimate.duration / 1000, taken: (Date.now() - started) / 1000 };
  } finally {
    await work.close();
  }
}

export async function estimateRows(runs: number, cases: readonly Case[]): Promise<Row[]> {
  const cluster = await LocalCluster.start({ clients: NODES });
  try {
    const rows: Row[] = [];
    for (const terms of cases) {
      const scenario = `real, ${describeCase(terms)}`;
      const samples: Sample[] = [];
      for (let i = 1; i <= runs; i++) {
        samples.push(await measure(cluster, terms));
        console.error(`${scenario}; the estimate; run ${i}: ${JSON.stringify(samples.at(-1))}`);
      }
      const of = (value: (sample: Sample) => number, digits: number): string => spread(samples.map(value), digits);
      const value = [
        `estimated ${of(({ estimated }) => estimated, 1)} s`,
        `took ${of(({ taken }) => taken, 1)} s`,
        `${of(({ estimated, taken }) => estimated / taken, 2)} of the time taken`,
      ].join(', ');
      rows.push({ scenario, measure: 'a second revision, default policy', value });
    }
    return rows;
  } finally {
    await cluster.stop();
  }
}
