import { useCluster } from '../support/real';
import { apply, closedNodes, command, leftovers, maintenance, QUICK } from '../support/runs';

// No task mounts it, so nothing is written there.
const HAS_DATA = { config: 'client { host_volume "data" { path = "/tmp" } }' };
const real = useCluster({ clients: [{ ...HAS_DATA, meta: { role: 'db' } }, HAS_DATA] });
const hostsOf = (job: string) => real.work.log.alive(job).map((instance) => instance.node);

test('a copy with a host volume is refused, and moves with the remedy that is printed', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('db', { ...QUICK, hostVolume: 'data' }), ['node-1']);

  const output = await command(cluster, ['drain', 'node-1', '--yes'], 2);
  expect(output).toContain('would start without its data in the host volume "data"');
  expect([hostsOf('db'), await leftovers(cluster)]).toEqual([['node-1'], []]);

  const [, flag = ''] = /`(--accept [^`]+)`/.exec(output) ?? [];
  await command(cluster, ['drain', 'node-1', '--yes', ...flag.split(/\s+/)]);
  expect(hostsOf('db')).toEqual(['node-2']);
});

test('one that a constraint ties to its node waits for it', async () => {
  const { cluster, work } = real;
  const constraints = [{ LTarget: '${meta.role}', Operand: '=', RTarget: 'db' }];
  await work.deploy(work.service('db', { ...QUICK, hostVolume: 'data', constraints }));

  await apply(cluster, maintenance(['node-1'], { script: work.script() }, { policy: { allowUnplaced: ['db'] } }));

  expect(work.log.instances().map(({ node }) => node)).toEqual(['node-1', 'node-1']);
});

test('drain --self moves the rest, leaves it running, and exits 1', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('db', { ...QUICK, hostVolume: 'data' }), ['node-1']);
  await work.deploy(work.service('web', QUICK), ['node-1']);
  const self = ['drain', '-self', '-yes', '--address', cluster.client('node-1').address];

  const output = await command(cluster, [...self, '-deadline', '1m', '--allow-unplaced', '*'], 1);

  expect(output).toMatch(/default\/db .* is left running/);
  expect([hostsOf('db'), hostsOf('web'), await closedNodes(cluster)]).toEqual([['node-1'], ['node-2'], ['node-1']]);
  await command(cluster, [...self, '-disable']);
  expect(await leftovers(cluster)).toEqual([]);
});
