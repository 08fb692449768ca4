// A run that waits for a copy which does not exist says why there is none.
import { maintenance, simulation, waits } from '../support/simulator/cases';
import { crash } from '../support/simulator/hosts/harms';
import { setEligible } from '../support/simulator/nomad/nodes';
import { OPERATOR } from '../support/simulator/state';
import { service } from '../support/simulator/workloads';

test('the scheduler finds no place for the replacement', async () => {
  const sim = simulation();
  const job = sim.deploy(service('web', { count: 2, distinctHosts: true }), ['A', 'B']);
  sim.world.observers.push(() => {
    const stopping = [...job.allocs].some((alloc) => alloc.migrate);
    if (stopping && sim.world.node('C').eligible) setEligible(sim.world, sim.world.node('C'), false, OPERATOR);
  });
  const process = sim.startApply(maintenance('A', { deadline: '2m' }));
  await sim.finish(process);
  expect(waits(process)).toMatch(/Nomad finds no place for 1: distinct_hosts rules out 1/);
});

test('the replacement has failed, and Nomad does not replace it', async () => {
  const sim = simulation();
  const never = { RestartPolicy: { Attempts: 0 } };
  const job = sim.deploy(service('web', { count: 2, minHealthyTime: 60, group: never, task: never }), ['A', 'B']);
  const process = sim.startApply(maintenance('A', { deadline: '2m' }));
  const replacement = () => [...job.allocs].find((alloc) => alloc.previous && alloc.status === 'running');
  await sim.until(() => replacement() !== undefined);
  const { id, node } = replacement()!;
  crash(sim.world, replacement()!);
  await sim.finish(process);
  expect(waits(process)).toContain(`Nomad has yet to place 1: allocation ${id.slice(0, 8)} on ${node.name} has failed`);
});
