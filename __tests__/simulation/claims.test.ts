// Processes that do nothing but hold a lease and claim things.
import { Claims } from '../../lib/journal/claims';
import type { Purpose } from '../../lib/journal/owners';
import { Batching } from '../../lib/model/batching';
import { MINUTE, SECOND, simulation } from '../support/simulator/cases';
import { isOfLease, type Simulation } from '../support/simulator/simulation';

const LEASE = 30 * SECOND;

async function owner(sim: Simulation, run: string) {
  const process = sim.start(run, async ({ nomad: { variables }, clock, holder, signal }) => {
    const batching = new Batching(clock);
    const claims = new Claims({ variables, clock, batching, run, holder, ms: LEASE, onLost: () => undefined });
    await claims.acquire({}, signal, () => true);
    return claims;
  });
  const claims = await sim.finish(process);
  const { link } = process;
  /** Gives the run that has it instead. */
  const take = async (purpose: Purpose = 'turn', subject = 'node') => (await claims.take(purpose, subject))?.run;
  /** Tries every second, and gives the time at which it won. */
  const keepTaking = () => {
    const result: { wonAt?: number } = {};
    void (async () => {
      while (await take().catch(() => 'no answer')) await link.sleep(SECOND);
      result.wonAt = link.now();
    })();
    return result;
  };
  return { claims, link, take, keepTaking };
}

const settled = <T>(sim: Simulation, promise: Promise<T>) => sim.finish(sim.start('test', () => promise));

async function twoOwners(seed?: number) {
  const sim = simulation({ seed });
  return { sim, one: await owner(sim, 'one'), two: await owner(sim, 'two') };
}

test('of two that race for a node, never both win', async () => {
  const winners = new Set<string>();
  for (let seed = 1; seed <= 60; seed++) {
    const { sim, one, two } = await twoOwners(seed);
    const delay = () => Math.floor(sim.world.random.next() * 60);
    sim.network.interceptors.push(() => ({ applies: true, delayMs: delay() }));
    const race = [one, two].map(({ link, take }) => link.sleep(delay() * 3).then(() => take()));

    const [rivalOfOne, rivalOfTwo] = await settled(sim, Promise.all(race));

    winners.add([!rivalOfOne && 'one', !rivalOfTwo && 'two'].filter(Boolean).join(' and ') || 'neither');
  }
  expect([...winners].sort()).toEqual(['neither', 'one', 'two']);
});

test.each<[Purpose, Purpose, string, string | undefined]>([
  ['turn', 'turn', 'node', 'one'],
  ['turn', 'script', 'node', 'one'],
  ['script', 'turn', 'node', 'one'],
  ['move', 'move', 'node', 'one'],
  ['turn', 'move', 'node', undefined],
  ['turn', 'turn', 'another', undefined],
])('beside a claim for a %s, that for a %s of %s has the rival %s', async (first, second, subject, rival) => {
  const { sim, one, two } = await twoOwners();
  await settled(sim, one.take(first));

  expect(await settled(sim, two.take(second, subject))).toBe(rival);
});

test('a claim lasts while its owner lives, and until its last user drops it', async () => {
  const { sim, one, two } = await twoOwners();
  await settled(sim, one.take());
  one.claims.share('turn', ['node']);
  const taking = two.keepTaking();

  one.claims.drop('turn', ['node']);
  await sim.pass(10 * MINUTE);
  expect(taking.wonAt).toBeUndefined();

  one.claims.drop('turn', ['node']);
  await sim.until(() => taking.wonAt, 2 * SECOND);
});

test.each([0, 60 * MINUTE, -60 * MINUTE])(
  "a dead owner's claim ends after a lease, with clocks %d ms apart",
  async (skew) => {
    const { sim, one, two } = await twoOwners();
    one.link.skewMs = skew;
    await settled(sim, one.take());
    const taking = two.keepTaking();
    await sim.pass(MINUTE);

    one.link.kill();
    await sim.until(() => taking.wonAt, 2 * LEASE);

    const renewal = sim.network.exchanges.findLast(
      (each) => each.link === one.link && each.isWrite && isOfLease(each),
    )!;
    expect(taking.wonAt! - renewal.at).toBeGreaterThanOrEqual(LEASE);
    expect(taking.wonAt! - renewal.at).toBeLessThan(LEASE + 3 * SECOND);
  },
);

test('an owner that was frozen for longer than its lease may change nothing more', async () => {
  const { sim, one, two } = await twoOwners();
  await settled(sim, one.take());
  const taking = two.keepTaking();

  one.link.freeze(2 * LEASE);
  await sim.pass(2 * LEASE);

  expect(taking.wonAt).toBeDefined();
  await expect(settled(sim, one.claims.fence())).rejects.toMatchObject({ findings: [{ code: 'lease-lost' }] });
});

describe.each(['reset', 'silence'] as const)('an outage of Nomad, with %s for an answer,', (answer) => {
  test.each([15, 20, 25, 29, 35, 60, 120])('of %d s makes nobody take a live owner for dead', async (seconds) => {
    for (let offset = 0; offset < 6; offset++) {
      const { sim, one, two } = await twoOwners(offset + 1);
      await settled(sim, one.take());
      const taking = two.keepTaking();
      await sim.pass(MINUTE + offset * SECOND);
      const end = sim.world.time.now + seconds * SECOND;
      sim.network.interceptors.push(({ at }) => (at < end ? { answer } : undefined));

      await sim.pass(seconds * SECOND + 2 * MINUTE);

      expect({ offset, wonAt: taking.wonAt, held: one.claims.held }).toEqual({ offset, wonAt: undefined, held: true });
    }
  });
});

test('a dead owner is found out, though no look at it lasts a whole lease', async () => {
  const { sim, one, two } = await twoOwners();
  await settled(sim, one.take());
  one.link.kill();
  let looks = 0;
  sim.network.interceptors.push(({ path }) =>
    path === '/v1/vars' && ++looks % 20 === 0 ? { answer: 'silence' } : undefined,
  );

  const result = two.keepTaking();
  await sim.pass(3 * MINUTE);

  expect(result.wonAt).toBeDefined();
});
