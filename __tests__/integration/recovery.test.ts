import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { applyAndKill, type Step } from '../support/kills';
import { Reboots } from '../support/reboots';
import { eventually, useCluster, waitFor } from '../support/real';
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
  specOf,
  startApply,
} from '../support/runs';

const real = useCluster({ clients: 3, consul: true });
const TWO = nodeNames(2);

describe('SIGKILL at each step', () => {
  const policy = { cordon: 'group', surge: 'singletons', neverSurge: ['plain'], consulMaintenance: true };
  const BEFORE_THE_JOB: Step[] = ['check', 'park', 'cordon', 'surge', 'promote', 'empty', 'consul'];
  const FROM_THE_JOB: Step[] = ['job', 'reboot', 'verify', 'purge', 'return'];

  async function setUp() {
    const { cluster, work } = real;
    const solo = work.service('solo', QUICK);
    await work.deployAll([
      { job: solo, on: ['node-1'] },
      { job: work.service('plain', QUICK), on: ['node-2'] },
    ]);
    const reboots = new Reboots(work.dir);
    const job = { script: work.script(), ...reboots.job({ byItself: true }) };
    return { cluster, work, solo, before: await specOf(cluster, solo), reboots, job };
  }

  test('and then the same command runs everything once, with no gap and nothing left', async () => {
    const { cluster, work, solo, before, reboots, job } = await setUp();
    const manifest = maintenance(TWO, job, { policy });

    for (const step of [...BEFORE_THE_JOB, ...FROM_THE_JOB]) await applyAndKill(cluster, manifest, step, 'node-1');
    await applyAndKill(cluster, manifest, 'move', 'node-2');
    expect(await apply(cluster, manifest)).toContain(`took over from ${NAME}`);

    expect(work.log.runsPerNode()).toEqual(onceEach(TWO));
    expect(TWO.flatMap((node) => [reboots.count('asked', node), reboots.count('verified', node)])).toEqual([
      1, 1, 1, 1,
    ]);
    expect(work.log.aliveDuringScripts()).toEqual([]);
    expect(work.log.fewestServing('solo')).toBe(1);
    expect(work.log.movesPerJob()).toMatchObject({ plain: 1 });
    expect(await specOf(cluster, solo)).toEqual(before);
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('and then abort restores the cluster, except a node that is half done', async () => {
    const { cluster, work, solo, before, reboots, job } = await setUp();
    const nodeOf = (id: string) => work.log.alive(id)[0]!.node;
    const emptyNode = () => nodeNames(3).find((node) => work.log.alive().every((each) => each.node !== node))!;

    for (const step of ['move' as const, ...BEFORE_THE_JOB, ...FROM_THE_JOB]) {
      await waitFor('one copy of each', () => ['solo', 'plain'].every((id) => work.log.alive(id).length === 1));
      const surging = step === 'surge' || step === 'promote';
      const node = step === 'move' ? nodeOf('plain') : surging ? nodeOf('solo') : emptyNode();
      const verified = reboots.count('verified', node);
      const manifest = maintenance(step === 'check' ? TWO : [node], job, { policy, revision: step });
      await applyAndKill(cluster, manifest, step, node);
      if (step === 'job') await waitFor('the script', () => work.log.runs().at(-1)?.end);
      if (step === 'verify') await waitFor('verify', () => reboots.count('verified', node) > verified);

      // A task whose result is not in yet rightly keeps its node until the next abort.
      let output: string;
      do output = await command(cluster, ['abort', NAME]);
      while (output.includes('is left to run'));

      if (step === 'job' || step === 'reboot') {
        expect([step, await closedNodes(cluster)]).toEqual([step, [node]]);
        await command(cluster, ['release', NAME, node, '--done']);
      }
      expect([step, await leftovers(cluster)]).toEqual([step, []]);
      expect([step, work.log.runsPerNode(step)]).toEqual([step, FROM_THE_JOB.includes(step) ? { [node]: 1 } : {}]);
      expect(await specOf(cluster, solo)).toEqual(before);
    }
    expect(work.log.fewestServing('solo')).toBe(1);
    expect(work.log.aliveDuringScripts()).toEqual([]);
  });
});

test('SIGTERM restores a surged job and opens the nodes, but leaves a running script its node', async () => {
  const { cluster, work } = real;
  const solo = work.service('solo', { ...QUICK, check: 'nomad' });
  await work.deploy(solo, ['node-1']);
  const before = await specOf(cluster, solo);
  const go = join(work.dir, 'go');
  const policy = { strategy: 'waves', cordon: 'group', surge: 'singletons' };
  const manifest = maintenance(TWO, { script: work.script({ waitForFile: go }) }, { policy });
  async function terminateAt(what: string, reached: () => boolean) {
    const running = startApply(cluster, manifest);
    await waitFor(what, reached);
    expect(await closedNodes(cluster)).toEqual(TWO);
    running.signal('SIGTERM');
    await exits(1, running);
  }

  work.inject('solo', 'sick-new');
  await terminateAt('the canary', () => work.log.alive('solo').length === 2);
  expect(await specOf(cluster, solo)).toEqual(before);
  expect(await leftovers(cluster)).toEqual([]);
  await eventually(() => expect(work.log.alive('solo')).toMatchObject([{ node: 'node-1' }]));

  work.cure('solo', 'sick-new');
  await terminateAt('the script', () => work.log.runs().length === 1);
  expect(await closedNodes(cluster)).toEqual(['node-1']);

  writeFileSync(go, '');
  await apply(cluster, manifest);
  expect(work.log.runs()).toMatchObject(TWO.map((node) => ({ node, exitCode: 0 })));
  expect(work.log.fewestServing('solo')).toBe(1);
  expect(await leftovers(cluster)).toEqual([]);
});

test('a run that pauses finishes its wave and leaves no cordon or lease, and the next apply ends it', async () => {
  const { cluster, work } = real;
  const script = work.script({ body: '[ "$MAINTENANCE_NODE_NAME" != node-1 ] || sleep 4' });
  const policy = { cordon: 'group', maxDuration: '4s' };
  const manifest = maintenance(TWO, { script }, { policy });

  await apply(cluster, manifest, 3);

  expect(work.log.runs()).toMatchObject([{ node: 'node-1', exitCode: 0 }]);
  expect(await leftovers(cluster)).toEqual([]);

  await apply(cluster, manifest);
  expect(work.log.runsPerNode()).toEqual(onceEach(TWO));
});

test('abort does not reopen a node while a task is still stopping there', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('slow', { ...QUICK, stopDelay: 5 }), ['node-1']);
  const running = startApply(cluster, maintenance(['node-1'], { script: work.script() }));
  const { time: start } = await waitFor('the stop', () => work.log.records().find(({ event }) => event === 'stopping'));
  const watch = work.watchEligibility();

  await command(cluster, ['abort', NAME]);

  const { end } = work.log.instances('slow')[0]!;
  expect(end).toBeDefined();
  expect((await watch.stop()).ineligibleThroughout('node-1', { start, end })).toBe(true);
  expect(await exits(1, running)).toContain('was aborted');
  expect(work.log.runs()).toEqual([]);
  expect(await leftovers(cluster)).toEqual([]);
});

test('waiting nodes open at once when a system job is updated, while a second run waits its turn', async () => {
  const { cluster, work } = real;
  const agent = (version: string) => work.system('agent', { meta: { version } });
  await work.deploy(agent('1'));
  const go = join(work.dir, 'go');
  const script = work.script({ waitForFile: go });
  const running = startApply(cluster, maintenance(TWO, { script }, { policy: { cordon: 'group' } }));
  await waitFor('the script', () => work.log.runs().length === 1);
  const rival = followApply(cluster, maintenance(['node-1'], { script: 'true' }, { name: 'rival' }));
  await rival.waitForLine(`that many nodes are out, counting those of ${NAME}`);
  expect(await closedNodes(cluster)).toEqual(TWO);
  const old = work.log.alive('agent').map(({ alloc }) => alloc);

  await cluster.api('/v1/jobs', { Job: agent('2') });

  const updated = () => work.log.alive('agent').flatMap(({ alloc, node }) => (old.includes(alloc) ? [] : [node]));
  await eventually(() => expect(updated().sort()).toEqual(['node-2', 'node-3']));
  expect(await closedNodes(cluster)).toEqual(['node-1']);

  writeFileSync(go, '');
  await Promise.all([exits(0, running), exits(0, rival)]);
  expect(work.log.runsPerNode()).toEqual(onceEach(TWO));
  expect(work.log.aliveDuringScripts()).toEqual([]);
  expect(updated().sort()).toEqual(nodeNames(3));
});
