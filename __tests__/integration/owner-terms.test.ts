import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { ownerOf } from '../support/owners';
import { useCluster, waitFor } from '../support/real';
import {
  apply,
  command,
  drain,
  exits,
  leftovers,
  maintenance,
  nodeNames,
  onceEach,
  QUICK,
  startApply,
} from '../support/runs';

const real = useCluster({
  clients: 3,
  acl: true,
  clientDefaults: { config: 'client { host_volume "data" { path = "/tmp" } }' },
});
const policy = (name: string) => readFileSync(join(PROJECT_ROOT, 'examples/acl', `nomad-${name}.hcl`), 'utf8');

async function tokenWith(...rules: string[]) {
  const Policies = rules.map(() => randomUUID());
  for (const [i, Name] of Policies.entries())
    await real.cluster.api(`/v1/acl/policy/${Name}`, { Name, Rules: rules[i] });
  return (await real.cluster.api<{ SecretID: string }>('/v1/acl/token', { Type: 'client', Policies })).SecretID;
}

test('the run takes other nodes while an owner says no, and hands over before every kind of stop', async () => {
  const { cluster, work } = real;
  const owner = ownerOf(work);
  await work.deployAll([
    { job: work.service('queue', { ...QUICK, task: owner.task }), on: ['node-1'] },
    {
      job: work.system('agent', {
        task: owner.task,
        constraints: [{ LTarget: '${node.unique.name}', Operand: '=', RTarget: 'node-2' }],
      }),
    },
  ]);
  owner.refuse('may-stop-node-1', 'working\n\u001b[31m3 jobs in flight\u001b[0m\n');
  const env = { NOMAD_TOKEN: await tokenWith(policy('apply'), policy('actions')) };
  const running = startApply(
    cluster,
    maintenance({ all: true }, { script: work.script() }, { policy: { surge: 'singletons' } }),
    { env },
  );

  await waitFor('the other nodes', () => work.log.runs().length === 2);
  await running.waitForLine(/may not stop now: 3 jobs in flight$/);
  expect(work.log.instances('queue')).toHaveLength(1);
  owner.agree('may-stop-node-1');
  await exits(0, running);

  expect([work.log.runsPerNode(), work.log.fewestServing('queue')]).toEqual([onceEach(nodeNames(3)), 1]);
  const stops = work.log.records().filter(({ event }) => event === 'stopping');
  expect(stops.map(({ job }) => job)).toEqual(['agent', 'queue']);
  for (const { node, time } of stops) {
    const calls = owner.calls().filter((call) => call.node === node);
    expect(calls.map(({ name }) => name).slice(-3)).toEqual(['may-stop', 'may-stop', 'before-stop']);
    expect(calls.at(-1)!.time).toBeLessThanOrEqual(time);
  }
});

test('a copy goes on serving if its owner never agrees, or cannot hand over, unless its terms are set aside', async () => {
  const { cluster, work } = real;
  const owner = ownerOf(work);
  await work.deploy(work.service('queue', { ...QUICK, task: owner.task }), ['node-1']);
  const urgent = ['drain', 'node-1', '--yes', '--now', '--deadline', '3s'];

  await command(cluster, ['plan', drain(['node-1'])]);
  expect(owner.calls()).toEqual([]);
  owner.refuse('may-stop', 'x'.repeat(5_000_000));
  const refused = await command(cluster, [...urgent, '--on-deadline', 'halt'], 1);
  expect([refused.length < 5000, await leftovers(cluster)]).toEqual([true, []]);
  owner.agree('may-stop');
  owner.refuse('before-stop', 'no peer is in sync');
  expect(await command(cluster, [...urgent, '--on-deadline', 'halt'], 1)).toContain('no peer is in sync');
  expect(work.log.alive('queue')).toMatchObject([{ node: 'node-1' }]);

  const calls = owner.calls().length;
  expect(await command(cluster, ['drain', 'node-1', '--yes', '--ignore-owners', 'queue'])).toContain('sets aside');
  expect([work.log.alive('queue').map(({ node }) => node === 'node-1'), owner.calls().length]).toEqual([
    [false],
    calls,
  ]);
});

test('a token that may not run an action is refused before anything changes, but for drain --self', async () => {
  const { cluster, work } = real;
  const owner = ownerOf(work);
  await work.deploy(work.service('queue', { ...QUICK, task: { Actions: owner.task.Actions.slice(1) } }), ['node-1']);

  for (const more of [
    '',
    policy('actions').replaceAll('"alloc-exec", ', ''),
    policy('actions').replaceAll(', "alloc-node-exec"', ''),
  ]) {
    const env = { NOMAD_TOKEN: await tokenWith(policy('apply'), ...(more ? [more] : [])) };
    expect(await apply(cluster, drain(['node-1']), 2, { env })).toContain('nomad-actions.hcl');
  }
  expect(await leftovers(cluster)).toEqual([]);

  const env = { NOMAD_TOKEN: await tokenWith(policy('drain-self')) };
  await command(cluster, ['drain', '-self', '-yes', '--address', cluster.client('node-1').address], 0, { env });
  expect([owner.calls(), work.log.alive('queue').filter(({ node }) => node === 'node-1')]).toEqual([[], []]);
});

test('the shipped policy can pin a job and see a disk arrive, and one without volumes is refused', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('db', { ...QUICK, hostVolume: 'data', meta: { maintenance_stay: 'true' } }), [
    'node-1',
  ]);
  await work.deploy(work.service('cache', { ...QUICK, disk: 'migrate' }), ['node-1']);
  const manifest = maintenance(['node-1'], { script: work.script() });
  const narrow = {
    NOMAD_TOKEN: await tokenWith(
      policy('apply').replace('host_volume "*"', 'host_volume "other"').replaceAll(', "read-fs"', ''),
    ),
  };

  expect(await command(cluster, ['plan', manifest, '--format', 'json'], 0, { env: narrow })).toContain('"disk-unseen"');
  expect(await apply(cluster, manifest, 2, { env: narrow })).toContain('host_volume write');
  const output = await apply(cluster, manifest, 0, { env: { NOMAD_TOKEN: await tokenWith(policy('apply')) } });

  expect(output).not.toContain('may not look');
  expect([work.log.alive('db')[0]?.node, work.log.alive('cache')[0]?.visited[0], await leftovers(cluster)]).toEqual([
    'node-1',
    'node-1',
    [],
  ]);
});

test("a run pauses when only nodes outside their owners' windows are left", async () => {
  const { cluster, work } = real;
  const hour = (ahead: number) => `${(new Date().getUTCHours() + ahead) % 24}:00`;
  await work.deploy(work.service('billing', { ...QUICK, meta: { maintenance_window: `${hour(3)}-${hour(4)}` } }), [
    'node-1',
  ]);

  await apply(cluster, maintenance({ all: true }, { script: work.script() }), 3);

  expect([work.log.runsPerNode(), work.log.movesPerJob(), await leftovers(cluster)]).toEqual([
    onceEach(['node-2', 'node-3']),
    { billing: 0 },
    [],
  ]);
});

test('a set of jobs loses one copy at a time, and none while a member is stopped', async () => {
  const { cluster, work } = real;
  const member = (id: string) =>
    work.service(id, { minHealthyTime: 1, startDelay: 0.5, meta: { maintenance_set: 'raft' } });
  await work.deployAll(['a', 'b', 'c'].map((id, i) => ({ job: member(id), on: [i < 2 ? 'node-1' : 'node-2'] })));

  await apply(cluster, drain(['node-1', 'node-2'], { policy: { maxUnavailable: 2 } }));

  let down = 0;
  const since = work.log.records().findLastIndex(({ event }) => event === 'deployed');
  const counts = work.log
    .records()
    .slice(since)
    .map(({ event }) => (down += Number(event === 'stopping') - Number(event === 'ready')));
  expect([Math.max(...counts), work.log.movesPerJob()]).toEqual([1, { a: 1, b: 1, c: 1 }]);

  await command(cluster, ['release', 'test-run']);
  await cluster.api('/v1/job/c', undefined, 'DELETE');
  await waitFor('c to end', () => work.log.alive('c').length === 0);
  expect(await command(cluster, ['plan', drain(['node-3']), '--format', 'json'], 2)).toContain('below-floor');
});
