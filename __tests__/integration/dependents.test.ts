// What goes down without being moved: a system job on few nodes, and the readers of a service that moves.
import type { Plan } from '../../lib/model/plan';
import { startProxy } from '../support/proxy';
import { NOMAD_VERSIONS, sleep, useCluster } from '../support/real';
import { apply, command, drain, maintenance, QUICK } from '../support/runs';

const subjectsOf = ({ findings }: Plan, wanted: string) =>
  findings.filter(({ code }) => code === wanted).map(({ subject }) => subject);

const reading = (ChangeMode: string) => ({
  Templates: [
    {
      DestPath: 'local/db',
      EmbeddedTmpl: '{{ range nomadService "db" }}{{ .Address }}:{{ .Port }}{{ end }}',
      ChangeMode,
      Splay: 1e9,
      Wait: { Min: 2e9, Max: 4e9 },
    },
  ],
});

describe.each(NOMAD_VERSIONS)('on Nomad %s', (nomadVersion) => {
  const real = useCluster({ nomadVersion, clients: [{ meta: { edge: 'yes' } }, {}, {}] });
  const planOf = async (manifest: object): Promise<Plan> =>
    JSON.parse(await command(real.cluster, ['plan', manifest, '--format', 'json']));

  test('the plan names an ingress that a constraint keeps to one node, and no agent', async () => {
    const { cluster, work } = real;
    const constraints = [{ LTarget: '${meta.edge}', Operand: '=', RTarget: 'yes' }];
    await work.deployAll([
      { job: work.system('ingress', { ...QUICK, constraints }) },
      { job: work.system('agent', QUICK) },
    ]);
    const patch = (node: string) => maintenance([node], { script: work.script() });

    expect(subjectsOf(await planOf(patch('node-1')), 'system-job-down')).toEqual(['default/ingress (group "main")']);
    expect(subjectsOf(await planOf(patch('node-2')), 'system-job-down')).toEqual([]);
    expect(await apply(cluster, patch('node-1'))).toMatch(/goes down: +default\/ingress\n/);
    expect([work.log.fewestServing('ingress'), work.log.alive('ingress').length]).toEqual([0, 1]);
  });

  test('the readers of a moved service are named, and serve again before the run ends', async () => {
    const { cluster, work } = real;
    const slow = { ...QUICK, check: 'nomad', startDelay: 3, killTimeout: 1 } as const;
    await work.deploy(work.service('db', { ...QUICK, check: 'nomad' }), ['node-1']);
    await work.deployAll([
      { job: work.service('web', { ...slow, count: 2, task: reading('restart') }), on: ['node-2'] },
      { job: work.service('calm', { ...QUICK, task: reading('noop') }), on: ['node-2'] },
    ]);
    expect(subjectsOf(await planOf(drain(['node-1'])), 'restarts-reader')).toEqual(['default/web']);

    expect(await apply(cluster, drain(['node-1']))).toMatch(/goes down: .*default\/db.*default\/web/);

    const ended = Date.now();
    await sleep(4000);
    expect(work.log.instances('web').length).toBeGreaterThanOrEqual(4);
    expect(work.log.fewestServing('web', { since: ended })).toBe(2);
  });

  test('jobs on other nodes are read only for a service that moves, and then only the likely readers', async () => {
    const { cluster, work } = real;
    await work.deployAll([
      { job: work.service('db', { ...QUICK, check: 'nomad' }), on: ['node-1'] },
      { job: work.service('web', { ...QUICK, task: reading('restart') }), on: ['node-2'] },
      { job: work.service('calm', { ...QUICK, task: reading('noop') }), on: ['node-2'] },
      { job: work.service('worker', QUICK), on: ['node-3'] },
    ]);
    const jobsReadFor = async (node: string): Promise<string[]> => {
      const { address, passed } = await startProxy(cluster.address, {});
      await command(cluster, ['plan', drain([node]), '--address', address]);
      return passed.flatMap(({ path }) => /^\/v1\/job\/(\w+)$/.exec(path)?.[1] ?? []).sort();
    };

    expect(await jobsReadFor('node-3')).toEqual(['worker']);
    expect(await jobsReadFor('node-1')).toEqual(['db', 'web']);
  });
});
