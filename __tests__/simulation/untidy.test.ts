import { useRelease } from '../support/earlier-releases';
import { simulation } from '../support/simulator/cases';
import { startEarlier } from '../support/simulator/earlier-releases';
import { UNTIDY_CASES } from '../support/simulator/untidy-cases';

const built = useRelease('fccfb64', 'library');

describe.each(Object.entries(UNTIDY_CASES))('when %s', (_, { options, manifest, newer, prepare, caught, right }) => {
  test('the run has the right result', async () => {
    const sim = simulation(options);
    await prepare(sim);
    right(sim, await sim.apply({ ...manifest, policy: { ...manifest.policy, ...newer } }));
  });

  test('the checkers catch the first release by themselves', async () => {
    const sim = simulation(options);
    await prepare(sim);
    const run = startEarlier(built(), sim, manifest, options?.consul);
    await sim.finish(run);
    sim.checkers.bound.judge(run.link.actor);
    const violations = sim.checkers.violations.splice(0).map(({ promise, text }) => `${promise}: ${text}`);
    expect(violations).toContainEqual(expect.stringMatching(caught));
  });
});
