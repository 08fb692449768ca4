// The Nomad Autoscaler measures a pool by its eligible nodes, so a run beside it closes only those whose turn it is.
import { closedNodes, expectClean, maintenance, named, outcome, record, simulation } from '../support/simulator/cases';
import { service } from '../support/simulator/workloads';

function pool(neighbour: string) {
  const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
  sim.deploy(service(neighbour, { count: 2 }), ['A', 'D']);
  sim.deploy(service('web', { count: 3 }), ['A', 'B', 'C']);
  return sim;
}

function mostClosedAtOnce(changes: readonly { node: { name: string }; eligible: boolean }[]) {
  const closed = new Set<string>();
  return Math.max(
    ...changes.map(({ node, eligible }) => (closed[eligible ? 'delete' : 'add'](node.name), closed.size)),
  );
}

test.each([
  ['nomad-autoscaler', {}, false],
  ['nomad-autoscaler', { cordon: 'brief' }, true],
  ['billing', {}, true],
])('beside the job %s, with %j, waiting nodes are closed: %s', async (neighbour, policy, steers) => {
  const sim = pool(neighbour);
  const changes = record(sim, 'eligibility');
  const manifest = maintenance('*', policy);

  const codes = (await sim.plan(manifest)).findings.map(({ code }) => code);
  expect(outcome(await sim.apply(manifest))).toBe('done');

  expect(codes.includes('autoscaler')).toBe(neighbour !== 'billing');
  // The second is the node that is emptied while the canary proves itself.
  expect(mostClosedAtOnce(changes) > 2).toBe(steers);
  await expectClean(sim);
});

test('no last pass closes nodes unless it is asked for', async () => {
  const sim = simulation({ nodes: named('A', 'B') });
  sim.deploy(service('autoscaler', { count: 2 }), ['A', 'B']);

  const { findings } = await sim.apply(maintenance('*'));

  expect(findings.map(({ code }) => code)).toContain('bunched');
  expect(findings.map(({ code }) => code)).not.toContain('rebalanced');
  expect(closedNodes(sim)).toEqual([]);
});
