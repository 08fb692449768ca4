import { ApiAnswer } from '../support/simulator/api';
import { maintenance, outcome, simulation } from '../support/simulator/cases';
import { service } from '../support/simulator/workloads';

test.each(['health', 'history'])('a run goes on though Nomad fails each request for its %s', async (kind) => {
  const sim = simulation();
  sim.deploy(service('solo'), ['A']);
  const isHit = ({ url }: { url: string }) => decodeURIComponent(url).includes(`/${kind}/`);
  sim.network.interceptors.push((each) => (isHit(each) ? { answer: new ApiAnswer(500, 'no such key') } : undefined));

  expect(outcome(await sim.apply(maintenance('*')))).toBe('done');
  expect(sim.network.exchanges.some(isHit)).toBe(true);
});
