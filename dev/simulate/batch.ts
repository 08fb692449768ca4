// Plays a range of seeds for `main.ts`, which starts this as a child process.
import { compareCheck } from '../../__tests__/support/simulator/seeded/agreement';
import { play, type Played } from '../../__tests__/support/simulator/seeded/play';
import { scenarioOf } from '../../__tests__/support/simulator/seeded/scenario';

export type SeedResult = Played & { readonly seed: number };

async function main(from: number, to: number, onlyCheck: boolean): Promise<void> {
  for (let seed = from; seed < to; seed++) {
    const parts = [await compareCheck(scenarioOf(seed), seed)];
    if (!onlyCheck) parts.unshift(await play(scenarioOf(seed), seed));
    const result: SeedResult = {
      seed,
      violations: parts.flatMap(({ violations }) => violations),
      requests: parts.reduce((total, { requests }) => total + requests, 0),
      reached: parts.flatMap(({ reached }) => reached),
    };
    await new Promise((sent) => process.send?.(result, sent));
    if (!process.connected) return;
  }
  process.disconnect();
}

void main(Number(process.argv[2]), Number(process.argv[3]), process.argv[4] === 'true');
