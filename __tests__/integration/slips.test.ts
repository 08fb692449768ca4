import type { Plan } from '../../lib/model/plan';
import { runCli } from '../support/cli';
import { useCluster } from '../support/real';

describe('mistakes in input', () => {
  const spared = { name: 'n2', nodePool: 'data', meta: { role: 'storage', keep_up_during_patching: 'yes' } };
  const real = useCluster({ clients: [{ name: 'n1', meta: { role: 'worker' } }, spared, { name: 'n3' }] });
  const patch = (rest: object) => ({
    version: 1,
    kind: 'maintenance',
    name: 'patch',
    nodes: { all: true },
    job: { script: 'true' },
    ...rest,
  });
  const plan = async (rest: object): Promise<Plan> =>
    JSON.parse((await runCli(real.cluster, ['plan', patch(rest), '--format', 'json'])).stdout);
  const named = ({ findings }: Plan, wanted: string) =>
    findings.filter(({ code }) => code === wanted).map(({ severity, subject }) => `${severity} ${subject}`);

  test('a near miss is refused, and what is retired only warns', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('billing'), ['n1']);
    await cluster.api('/v1/jobs', { Job: work.service('archive', { count: 0 }) });

    const exclude = { names: ['N2'], nodePools: ['dat'], meta: { role: 'storgae', 'keep-up-during-patching': 'yes' } };
    const slips = {
      nodes: { names: ['n1', 'N3', 'n4'], exclude },
      policy: { neverSurge: ['biling'], ignoreUnhealthy: ['archive', 'old'] },
    };
    expect(named(await plan(slips), 'no-match')).toEqual([
      'refusal policy.neverSurge',
      'refusal nodes.names',
      'refusal nodes.exclude.names',
      'refusal nodes.exclude.nodePools',
      'refusal nodes.exclude.meta.role',
      'refusal nodes.exclude.meta',
      'warning policy.ignoreUnhealthy',
      'warning nodes.names',
    ]);

    const match = ['--match', 'name=n1', '--match', 'name=N3', '--yes'];
    for (const args of [
      ['apply', patch(slips), '--yes'],
      ['drain', ...match],
      ['exec', ...match, '--', 'true'],
      ['drain', 'n1', '--never-surge', 'biling', '--yes'],
    ]) {
      expect(await runCli(cluster, args)).toMatchObject({ code: 2, output: expect.stringMatching(/"n3"|"billing"/) });
    }
    expect((await cluster.nodes()).map((node) => node.SchedulingEligibility)).toEqual(Array(3).fill('eligible'));
  });

  test('an owner\'s "False" is a no', async () => {
    const { work } = real;
    await work.deploy(work.service('single', { meta: { maintenance_surge: 'False' } }), ['n1']);
    const { waves } = await plan({ nodes: { names: ['n1'] }, policy: { surge: 'all' } });
    expect(waves.flatMap(({ moves }) => moves.map(({ method }) => method))).toEqual(['gap']);
  });

  test("BST is refused, and a blackout has its window's zone", async () => {
    const window = (timeZone: string) => ({ start: '00:00', end: '00:00', timeZone });
    const refused = await runCli(real.cluster, ['apply', patch({ policy: { window: window('BST') } }), '--yes']);
    expect(refused).toMatchObject({ code: 2, output: expect.stringContaining('Europe/London') });

    // The clocks there are 14 hours ahead.
    const there = (hours: number) => new Date(Date.now() + (14 + hours) * 3_600_000).toISOString().slice(0, 16);
    const policy = { window: window('Pacific/Kiritimati'), blackouts: [{ from: there(-1), to: there(1) }] };
    expect(await runCli(real.cluster, ['apply', patch({ policy }), '--yes'])).toMatchObject({ code: 3 });
  });
});
