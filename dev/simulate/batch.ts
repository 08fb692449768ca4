// Plays a range of seeds for `main.ts`, which starts this as a child process.
import { play, type Played } from '../../__tests__/support/simulator/seeded/play';
import { scenarioOf } from '../../__tests__/support/simulator/seeded/scenario';

export type SeedResult = Played & { readonly seed: number };

async function main(from: number, to: number): Promise<void> {
  for (let seed = from; seed < to; seed++) {
    const result: SeedResult = { seed, ...(await play(scenarioOf(seed), seed)) };
    await new Promise((sent) => process.send?.(result, sent));
    if (!process.connected) return;
  }
  process.disconnect();
}

void main(Number(process.argv[2]), Number(process.argv[3]));
