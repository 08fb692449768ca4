// Runs the real executor against seeded clusters and faults, on virtual time.
import { Command, InvalidArgumentError } from 'commander';
import fc from 'fast-check';
import { play } from '../__tests__/support/simulator/seeded/play';
import { scenarioOf, scenarios, type Scenario } from '../__tests__/support/simulator/seeded/scenario';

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
  const { violations } = await play(scenario, seed, console.log);
  console.log(violations.map(({ promise, text }) => `promise ${promise}: ${text}`).join('\n') || 'no violation');
  return violations.length === 0;
}

async function sweep(from: number, seeds: number): Promise<boolean> {
  const started = performance.now();
  const reached = new Map<string, number>();
  let failures = 0;
  let requests = 0;
  for (let seed = from; seed < from + seeds; seed++) {
    const played = await play(scenarioOf(seed), seed);
    requests += played.requests;
    for (const what of played.reached) reached.set(what, (reached.get(what) ?? 0) + 1);
    if ((seed - from + 1) % 500 === 0) console.error(`${seed - from + 1} of ${seeds}`);
    const [first] = played.violations;
    if (!first) continue;
    failures++;
    console.log(`seed ${seed} breaks promise ${first.promise}: ${first.text}`);
    console.log(`  replay: npx tsx dev/simulate.ts --seed ${seed}`);
  }
  console.log(
    `seeds that reached ${[...reached]
      .map(([what, n]) => `${what}: ${n}`)
      .sort()
      .join(', ')}`,
  );
  const seconds = ((performance.now() - started) / 1000).toFixed(1);
  console.log(`${seeds} seeds, ${requests} requests, ${seconds} s, ${failures} with a violation`);
  return failures === 0;
}

const options = new Command('simulate')
  .option('--seeds <count>', 'how many seeds to run', wholeNumber, 300)
  .option('--from <seed>', 'the first of them', wholeNumber, 1)
  .option('--seed <seed>', 'replay one seed, and print what happens', wholeNumber)
  .option('--shrink', 'with --seed: first reduce it to a simpler scenario that fails', false)
  .parse()
  .opts<{ seeds: number; from: number; seed?: number; shrink: boolean }>();

const running = options.seed === undefined ? sweep(options.from, options.seeds) : replay(options.seed, options.shrink);
// Stays 1 if the event loop runs dry first.
process.exitCode = 1;
void running.then((passed) => (process.exitCode = passed ? 0 : 1));
