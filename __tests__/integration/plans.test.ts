// What only Nomad can say about a plan: which nodes a selector means, and what its scheduler will not place.
import type { Plan } from '../../lib/model/plan';
import { NOMAD_VERSIONS, useCluster } from '../support/real';
import { apply, command, drain, leftovers, maintenance, QUICK } from '../support/runs';

describe.each(NOMAD_VERSIONS)('plans on Nomad %s', (nomadVersion) => {
  const real = useCluster({
    nomadVersion,
    clients: [
      { name: 'web-1', nodeClass: 'small', meta: { rack: 'r1', 'os.image': 'old' } },
      { name: 'web-2', datacenter: 'dc2', meta: { rack: 'r2' } },
      { name: 'db-1', nodePool: 'data', nodeClass: 'large' },
    ],
  });

  test('each selector chooses its nodes, and several must all match', async () => {
    const { cluster } = real;
    const cases = [
      [{ names: ['web-*'] }, 'web-1 web-2'],
      [{ ids: [cluster.client('db-1').id.slice(0, 8), cluster.client('web-2').id] }, 'db-1 web-2'],
      [{ datacenters: ['dc1'] }, 'db-1 web-1'],
      [{ nodePools: ['data'] }, 'db-1'],
      [{ nodeClasses: ['small', 'large'], datacenters: ['dc1', 'dc2'], names: ['web-*'] }, 'web-1'],
      [{ meta: { rack: ['r2', 'r3'] } }, 'web-2'],
      [{ meta: { 'os.image': 'old' } }, 'web-1'],
      [{ attributes: { 'kernel.name': 'linux' }, exclude: { meta: { rack: 'r1' } } }, 'db-1 web-2'],
      [{ attributes: { 'kernel.name': 'windows' } }, ''],
      [{ nomadVersion: `>=${nomadVersion}` }, 'db-1 web-1 web-2'],
      [{ nomadVersion: `<${nomadVersion}` }, ''],
      [{ filter: 'NodeClass != "large"' }, 'web-1 web-2'],
    ] as const;

    for (const [selector, expected] of cases) {
      const manifest = drain({ ...selector, allowEmpty: true });
      const plan: Plan = JSON.parse(await command(cluster, ['plan', manifest, '--format', 'json']));
      const names = plan.waves.flatMap((wave) => wave.nodes.map(({ name }) => name));
      expect([selector, names.sort().join(' ')]).toEqual([selector, expected]);
    }
  });

  test('a constraint, a missing driver and an outsize job are each refused with nothing changed', async () => {
    const { cluster, work } = real;
    const constraints = [{ LTarget: '${meta.rack}', Operand: '=', RTarget: 'r1' }];
    await work.deploy(work.service('pinned', { ...QUICK, constraints }));
    const onEmptyNode = (job: object) => maintenance(['web-2'], { script: work.script(), ...job });
    const watch = work.watchEligibility();

    expect(await apply(cluster, drain(['web-1']), 2)).toMatch(/no room for default\/pinned.*meta\.rack/s);
    expect(await apply(cluster, onEmptyNode({ driver: 'exec' }), 2)).toMatch(/needs the driver exec.* on web-2/);
    expect(await apply(cluster, onEmptyNode({ resources: { memory: 9000 } }), 2)).toContain('9000 MB, more than all');

    expect((await watch.stop()).everIneligible).toEqual([]);
    expect([work.log.movesPerJob(), work.log.runs(), await leftovers(cluster)]).toEqual([{ pinned: 0 }, [], []]);
  });
});
