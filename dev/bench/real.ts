// Rolls the same workloads over a real cluster by each method in turn.
import { isLive, LocalCluster, waitFor } from '../cluster';
import { Workloads } from '../workloads';
import { CASES, describeCase, layout, lowerBound, NODES, scriptOf, type Case } from './cases';
import { loop, METHODS, oldPace, type Method, type Rolled } from './methods';
import { median, spread, type Row } from './table';

interface Sample extends Rolled {
  readonly seconds: number;
  readonly moves: number;
  readonly singletonDown: number;
  readonly fewestServing: number;
}

async function measure(cluster: LocalCluster, method: Method, terms: Case): Promise<Sample> {
  await cluster.reset();
  const work = new Workloads(cluster);
  const { singleton, services, system } = layout(work, terms);
  await work.deployAll([singleton, ...services, system]);
  const solo = work.probe(singleton.job.ID);
  try {
    const started = Date.now();
    const rolled = await method.roll(cluster, scriptOf(work, terms), terms);
    const seconds = (Date.now() - started) / 1000;
    await waitFor('the last replacements to start', async () =>
      (await cluster.allocations()).filter(isLive).every(({ ClientStatus }) => ClientStatus === 'running'),
    );
    const runs = Object.values(work.log.runsPerNode());
    if (runs.length !== NODES || runs.some((n) => n !== 1))
      throw new Error(`${method.name} did not run once on each node`);
    const moves = work.log.movesPerJob();
    return {
      ...rolled,
      seconds,
      moves: [singleton, ...services].reduce((total, { job }) => total + (moves[job.ID] ?? 0), 0),
      singletonDown: (await solo.stop()).secondsDown,
      fewestServing: Math.min(...services.map(({ job }) => work.log.fewestServing(job.ID))),
    };
  } finally {
    await work.close();
  }
}

const unstalled = (samples: readonly Sample[]): Sample[] => samples.filter((sample) => !sample.stalled);

function describe(all: readonly Sample[], baseline: readonly Sample[]): string {
  const of = (field: Exclude<keyof Sample, 'stalled'>, from = all): number[] =>
    unstalled(from).map((sample) => sample[field]);
  const stalled = all.length - unstalled(all).length;
  return [
    `${spread(of('seconds'), 1)} s`,
    ...(all === baseline
      ? []
      : [
          ...(baseline.length > 0
            ? [`${(median(of('seconds')) / median(of('seconds', baseline))).toFixed(2)} of the loop's`]
            : []),
          `nodes waited ${spread(of('proving'), 1)} s for their system job`,
        ]),
    `${spread(of('moves'))} moves`,
    `singleton down ${spread(of('singletonDown'), 1)} s`,
    `at least ${Math.min(...of('fewestServing'))} of 3 serving`,
    ...(stalled > 0 ? [`${stalled} more stalled, and left out`] : []),
  ].join(', ');
}

/** The old pace is slow, and one case shows that. */
const usualMethods = (terms: Case): Method[] =>
  Object.values(METHODS).filter((method) => method !== oldPace || terms === Object.values(CASES)[0]);

export async function realRows(runs: number, cases: readonly Case[], chosen?: readonly Method[]): Promise<Row[]> {
  const cluster = await LocalCluster.start({ clients: NODES });
  try {
    const rows: Row[] = [];
    for (const terms of cases) {
      const scenario = `real, ${describeCase(terms)}`;
      const samples = new Map((chosen ?? usualMethods(terms)).map((method): [Method, Sample[]] => [method, []]));
      // In turns, so that a slow spell of the machine falls on all alike.
      for (let i = 1; i <= runs; i++) {
        for (const [method, own] of samples) {
          do {
            own.push(await measure(cluster, method, terms));
            console.error(`${scenario}; ${method.name}; run ${i}: ${JSON.stringify(own.at(-1))}`);
          } while (own.at(-1)?.stalled);
        }
      }
      rows.push({ scenario, measure: 'lower bound', value: `${lowerBound(terms).toFixed(1)} s` });
      for (const [{ name }, own] of samples)
        rows.push({ scenario, measure: name, value: describe(own, samples.get(loop) ?? []) });
    }
    return rows;
  } finally {
    await cluster.stop();
  }
}
