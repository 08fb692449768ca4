// Runs the real executor against seeded clusters and faults, on virtual time.
import { rmSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { execaNode } from 'execa';
import { Command, InvalidArgumentError } from 'commander';
import { buildSync } from 'esbuild';
import fc from 'fast-check';
import pLimit from 'p-limit';
import { compareCheck } from '../../__tests__/support/simulator/seeded/agreement';
import { play } from '../../__tests__/support/simulator/seeded/play';
import { scenarioOf, scenarios, type Scenario } from '../../__tests__/support/simulator/seeded/scenario';
import type { SeedResult } from './batch';

const LARGEST_BATCH = 500;
const BATCH_PROGRAM = join(tmpdir(), `simulate-batch-${process.pid}.cjs`);

function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

/** The simplest scenario that fast-check finds to break the same promise as the seed's own. */
async function shrunk(seed: number): Promise<Scenario> {
  const [first] = (await play(scenarioOf(seed), seed)).violations;
  const holds = async (scenario: Scenario): Promise<boolean> =>
    !(await play(scenario, seed)).violations.some(({ promise }) => promise === first?.promise);
  const result = await fc.check(fc.asyncProperty(scenarios, holds), { seed, numRuns: 1, unbiased: true });
  return result.counterexample?.[0] ?? scenarioOf(seed);
}

async function replay(seed: number, shrink: boolean): Promise<boolean> {
  const scenario = shrink ? await shrunk(seed) : scenarioOf(seed);
  for (const [key, value] of Object.entries(scenario)) console.log(`${key}: ${JSON.stringify(value)}`);
  const played = options.onlyCheck ? [] : (await play(scenario, seed, console.log)).violations;
  const violations = [...played, ...(await compareCheck(scenario, seed)).violations];
  console.log(violations.map(({ promise, text }) => `promise ${promise}: ${text}`).join('\n') || 'no violation');
  return violations.length === 0;
}

/** An executor that a seed kills stays in memory, so each batch has a process of its own. */
async function playBatch(from: number, to: number, onResult: (result: SeedResult) => void): Promise<void> {
  const child = execaNode(BATCH_PROGRAM, [from, to, options.onlyCheck].map(String), {
    nodeOptions: ['--max-semi-space-size=64'],
    stdio: 'inherit',
    ipc: true,
    reject: false,
  });
  let next = from;
  for await (const result of child.getEachMessage() as AsyncIterable<SeedResult>) {
    next = result.seed + 1;
    onResult(result);
  }
  if (next === to) return;
  onResult({ seed: next, violations: [{ promise: 5, text: 'its process ended' }], requests: 0, reached: [] });
  if (next + 1 < to) await playBatch(next + 1, to, onResult);
}

async function sweep(from: number, seeds: number): Promise<boolean> {
  // Bundled, a seed takes less time than under tsx.
  buildSync({
    entryPoints: [join(__dirname, 'batch.ts')],
    outfile: BATCH_PROGRAM,
    bundle: true,
    platform: 'node',
  });
  process.on('exit', () => rmSync(BATCH_PROGRAM));
  const started = performance.now();
  const reached = new Map<string, number>();
  let [played, failures, requests] = [0, 0, 0];
  const onResult = (result: SeedResult): void => {
    requests += result.requests;
    for (const what of result.reached) reached.set(what, (reached.get(what) ?? 0) + 1);
    if (++played % LARGEST_BATCH === 0) console.error(`${played} of ${seeds}`);
    const [first] = result.violations;
    if (!first) return;
    failures++;
    console.log(`seed ${result.seed} breaks promise ${first.promise}: ${first.text}`);
    console.log(`  replay: npx tsx dev/simulate/main.ts --seed ${result.seed}`);
  };
  const limit = pLimit(availableParallelism());
  const size = Math.max(1, Math.min(LARGEST_BATCH, Math.ceil(seeds / availableParallelism())));
  const starts = Array.from({ length: Math.ceil(seeds / size) }, (_, i) => from + i * size);
  await Promise.all(
    starts.map((start) => limit(() => playBatch(start, Math.min(start + size, from + seeds), onResult))),
  );
  console.log(
    `seeds that reached ${[...reached]
      .map(([what, n]) => `${what}: ${n}`)
      .sort()
      .join(', ')}`,
  );
  const seconds = ((performance.now() - started) / 1000).toFixed(1);
  console.log(`${played} seeds, ${requests} requests, ${seconds} s, ${failures} with a violation`);
  return failures === 0;
}

const options = new Command('simulate')
  .option('--seeds <count>', 'how many seeds to run', wholeNumber, 300)
  .option('--from <seed>', 'the first of them', wholeNumber, 1)
  .option('--seed <seed>', 'replay one seed, and print what happens', wholeNumber)
  .option('--shrink', 'with --seed: first reduce it to a simpler scenario that fails', false)
  .option('--only-check', 'only compare `check` with plans, and play no whole run', false)
  .parse()
  .opts<{ seeds: number; from: number; seed?: number; shrink: boolean; onlyCheck: boolean }>();

const running = options.seed === undefined ? sweep(options.from, options.seeds) : replay(options.seed, options.shrink);
// Stays 1 if the event loop runs dry first.
process.exitCode = 1;
void running.then((passed) => (process.exitCode = passed ? 0 : 1));
