import { eventsOf, maintenance, outcome, simulation, watch } from '../support/simulator/cases';
import { service } from '../support/simulator/workloads';

test.each([
  ['singletons', 1],
  ['none', 0],
])('with surge %s, the fewest healthy copies that are reported are the %i that served', async (surge, fewest) => {
  const sim = simulation();
  const web = watch(sim, sim.deploy(service('web', { check: 'nomad', startDelay: 8, minHealthyTime: 10 }), ['A']));
  const process = sim.startApply(maintenance('A', { surge }));

  expect(outcome(await sim.finish(process))).toBe('done');

  const reported = Math.min(...eventsOf(process, 'copies').map(({ healthy }) => healthy));
  expect([reported, web.fewest]).toEqual([fewest, fewest]);
});

test('a large group is reported at its lowest, and as whole again before the script has ended', async () => {
  const sim = simulation();
  const options = { count: 60, cpu: 10, memory: 10, startDelay: 2, minHealthyTime: 2, maxParallel: 20 };
  const web = watch(sim, sim.deploy(service('web', options)));
  const process = sim.startApply(maintenance('A', {}, { job: { script: 'sleep 60' } }));

  expect(outcome(await sim.finish(process))).toBe('done');

  const counts = eventsOf(process, 'copies');
  expect(web.fewest).toBeLessThan(60);
  expect(Math.min(...counts.map(({ healthy }) => healthy))).toBe(web.fewest);
  expect(counts.at(-1)).toMatchObject({ count: 60, running: 60, healthy: 60 });
  const job = eventsOf(process, 'step').find(({ step }) => step === 'job');
  expect(counts.at(-1)!.time - job!.time).toBeLessThan(2500);
});
