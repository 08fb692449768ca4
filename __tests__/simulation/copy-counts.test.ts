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
