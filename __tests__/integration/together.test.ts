// Several runs at once on real Nomad: they wait for each other only over what they share.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Maintenance, MaintenanceJob, NodeGroup } from '../../lib';
import { spawnCli } from '../support/cli';
import { sleep, useCluster, waitFor } from '../support/real';
import {
  apply,
  closedNodes,
  command,
  exits,
  followApply,
  leftovers,
  maintenance,
  NAME,
  nodeNames,
  onceEach,
  QUICK,
} from '../support/runs';
import { exited, TestStack } from '../support/stack';

const TWO = nodeNames(2);
const real = useCluster({ clients: 4 });

const hostsOf = (job: string) =>
  real.work.log
    .alive(job)
    .map(({ node }) => node)
    .sort();

describe('runs on different nodes overlap in time', () => {
  /** Neither script ends until the other has begun. */
  function meeting() {
    const { work } = real;
    const begun = (node: string) => join(work.dir, `begun-${node}`);
    const both = TWO.map((node) => `[ -e ${begun(node)} ]`).join(' && ');
    const body = `touch ${begun('$MAINTENANCE_NODE_NAME')}\nuntil ${both}; do sleep 0.1; done`;
    return { script: work.script({ body }), timeout: '60s' };
  }

  // A copy that moved to the other run's node would be shared.
  beforeEach(() =>
    real.work.deployAll(
      TWO.map((node, i) => {
        const constraints = [{ LTarget: '${node.unique.name}', Operand: '!=', RTarget: TWO[1 - i] }];
        return { job: real.work.service(`on-${node}`, { ...QUICK, constraints }), on: [node] };
      }),
    ),
  );

  async function expectOverlap() {
    const { cluster, work } = real;
    const runs = work.log.runs();
    expect(work.log.runsPerNode()).toEqual(onceEach(TWO));
    expect(Math.max(...runs.map(({ start }) => start))).toBeLessThan(Math.min(...runs.map(({ end }) => end!)));
    expect([work.log.aliveDuringScripts(), work.log.alive().length]).toEqual([[], 2]);
    expect(await leftovers(cluster)).toEqual([]);
  }

  test('as two commands', async () => {
    await Promise.all(
      TWO.map((node) => apply(real.cluster, maintenance([node], meeting(), { name: `patch-${node}` }))),
    );

    await expectOverlap();
  });

  test('as two resources of one deploy', async () => {
    const stack = new TestStack(real.cluster);
    await stack.synth((scope) => {
      const job = new MaintenanceJob(scope, 'patch', meeting());
      for (const node of TWO)
        new Maintenance(scope, `patch-${node}`, { nodes: new NodeGroup(scope, node, { names: [node] }), job });
    });

    exited(0, await stack.apply());

    await expectOverlap();
  });
});

test('two runs that share a service of three never take it below two', async () => {
  const { cluster, work } = real;
  // Slow enough that each run wants its copy gone while the other's replacement is still starting.
  await work.deploy(work.service('web', { ...QUICK, count: 3, check: 'nomad', startDelay: 3 }), nodeNames(3));

  await Promise.all(
    TWO.map((node) => apply(cluster, maintenance([node], { script: work.script() }, { name: `patch-${node}` }))),
  );

  expect(work.log.fewestServing('web')).toBe(2);
  expect(work.log.fewestServing('web', { since: Date.now() })).toBe(3);
  expect([work.log.runsPerNode(), work.log.aliveDuringScripts()]).toEqual([onceEach(TWO), []]);
  expect(await leftovers(cluster)).toEqual([]);
});

test('a maintenance waits for an exec on its node', async () => {
  const { cluster, work } = real;
  const go = join(work.dir, 'go');
  const exec = spawnCli(cluster, ['exec', 'node-1', '--yes', '--', 'sh', '-c', work.script({ waitForFile: go })]);
  await waitFor('the command', () => work.log.runs().length === 1);

  const running = followApply(cluster, maintenance(['node-1'], { script: work.script() }, { revision: 'after' }));
  await running.waitForLine('the run exec is at work on it');
  writeFileSync(go, '');

  await Promise.all([exits(0, exec), exits(0, running)]);
  const runs = work.log.runs();
  expect(runs).toMatchObject([{ exitCode: 0 }, { exitCode: 0, revision: 'after' }]);
  expect(runs[1]!.start).toBeGreaterThan(runs[0]!.end!);
  expect(await leftovers(cluster)).toEqual([]);
});

test('after `drain A B` is killed, `drain B A` does not succeed before a copy serves', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('web', { ...QUICK, check: 'nomad' }), ['node-1']);
  work.inject('web', 'sick-new');
  const drain = (nodes: string[]) =>
    spawnCli(cluster, ['drain', ...nodes, '--yes', '--events', '-'], { env: { NOMAD_MAINTENANCE_LEASE: '2s' } });
  const waitsForWeb = /"type":"waiting".*default\/web/;
  const killed = drain(TWO);
  await waitFor('the replacement', () => work.log.instances('web').length === 2);
  await killed.waitForLine(waitsForWeb);
  await killed.killAll();

  const again = drain(TWO.toReversed());
  const endedAt = again.done.then(() => Date.now());
  await again.waitForLine(waitsForWeb);
  // Time in which a run that had forgotten the copy would end.
  await sleep(3000);
  work.cure('web', 'sick-new');

  await exits(0, again);
  const served = work.log.records().filter(({ event, node }) => event === 'ready' && !TWO.includes(node));
  expect(served).toHaveLength(1);
  expect(served[0]!.time).toBeLessThan(await endedAt);
  expect(await leftovers(cluster)).toEqual(TWO.map((node) => `cordon ${node}`));
});

test('two copies that have only two nodes end apart after both are rolled', async () => {
  const { cluster, work } = real;
  const constraints = [{ LTarget: '${node.unique.name}', Operand: 'regexp', RTarget: '^node-[12]$' }];
  await work.deploy(work.service('web', { ...QUICK, count: 2, constraints }), TWO);

  await apply(cluster, maintenance(TWO, { script: work.script() }));

  expect([hostsOf('web'), work.log.fewestServing('web')]).toEqual([TWO, 1]);
  expect([work.log.runsPerNode(), work.log.aliveDuringScripts()]).toEqual([onceEach(TWO), []]);
  expect(await leftovers(cluster)).toEqual([]);
});

test("status advises a release by node, and a bare one over two people's drains is refused", async () => {
  const { cluster, work } = real;
  for (const node of TWO) await command(cluster, ['drain', node, '--yes']);
  await apply(cluster, maintenance(['node-3'], { script: work.script({ exitCode: 1 }) }), 1);

  const status = await command(cluster, ['status']);

  const advice = [...status.matchAll(/`nomad-maintenance (release [^`]+)`/g)].map(([, words]) => words!);
  expect(advice.toSorted()).toEqual(['release adhoc node-1', 'release adhoc node-2', `release ${NAME} node-3`]);
  expect(await command(cluster, ['release', 'adhoc'], 2)).toContain('for 2 different drains');
  expect(await closedNodes(cluster)).toEqual(nodeNames(3));

  await command(cluster, advice.find((words) => words.endsWith('node-2'))!.split(' '));
  expect(await closedNodes(cluster)).toEqual(['node-1', 'node-3']);
});
