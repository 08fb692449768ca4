import { TerraformVariable } from 'cdktf';
import { DrainPolicy, Maintenance, MaintenanceJob, NodeDrain, NodeGroup } from '../../lib';
import { type Handover, unpackHandover } from '../../lib/journal/handovers';
import { runCli } from '../support/cli';
import { useCluster } from '../support/real';
import { exited, ineligible, TestStack } from '../support/stack';

const real = useCluster({ clients: 2 });

/** The manifests that the controller would find, by name. */
async function stored() {
  const listed = await real.cluster.api<{ Path: string }[]>('/v1/vars?prefix=nomad-maintenance-controller/runs/');
  const found: Record<string, Handover['manifest']> = {};
  for (const { Path } of listed) {
    const { Items } = await real.cluster.api<{ Items: Record<string, string> }>(`/v1/var/${Path}`);
    found[Items.name!] = unpackHandover(Path, Items).manifest;
  }
  return found;
}

test('a deploy stores a run for the controller, stores every change, and takes it back', async () => {
  const { cluster, work } = real;
  const stack = new TestStack(cluster);
  const synth = (name: string, maxUnavailable: number, runBy: 'deploy' | 'controller' = 'controller') =>
    stack.synth((s) => {
      const nodes = new NodeGroup(s, 'workers', { names: ['node-1'] });
      const policy = new DrainPolicy(s, 'gentle', { maxUnavailable });
      const job = new MaintenanceJob(s, 'patch', { script: work.script() });
      const schedule = runBy === 'controller' ? { cron: '0 2 * * sat' } : undefined;
      new Maintenance(s, 'weekly', { name, nodes, policy, job, runBy, schedule });
      new NodeDrain(s, 'retire', { nodes: new NodeGroup(s, 'old', { names: ['node-2'] }), runBy: 'controller' });
    });

  await synth('weekly', 1);
  expect(exited(0, await stack.apply())).toMatch(/0 2 \* \* sat in UTC.*weekly: it is stored for the controller/s);
  expect(await stored()).toMatchObject({ weekly: { schedule: { cron: '0 2 * * sat' } }, 'test/retire': {} });
  expect(exited(0, await runCli(cluster, ['status', 'weekly']))).toContain('controller');
  expect(exited(0, await stack.plan())).not.toContain('Warning');
  expect([work.log.runs(), await ineligible(cluster)]).toEqual([[], []]);

  exited(0, await runCli(cluster, ['forget', 'weekly']));
  expect(exited(0, await stack.plan())).toContain('The controller does not have test/weekly');

  await synth('weekly', 2);
  exited(0, await stack.apply());
  expect(await stored()).toMatchObject({ weekly: { policy: { maxUnavailable: 2 } } });

  await synth('renamed', 2);
  exited(0, await stack.apply());
  expect(Object.keys(await stored()).sort()).toEqual(['renamed', 'test/retire']);

  await synth('renamed', 2, 'deploy');
  exited(0, await stack.apply());
  expect([Object.keys(await stored()), work.log.runsPerNode()]).toEqual([['test/retire'], { 'node-1': 1 }]);

  exited(0, await stack.destroy());
  expect(await stored()).toEqual({});
});

test("a new revision's preview reads whole, and shows no Terraform value in a script", async () => {
  const stack = new TestStack(real.cluster);
  const synth = (revision: string) =>
    stack.synth((s) => {
      const secret = new TerraformVariable(s, 'secret', { default: 'hunter2', sensitive: true }).stringValue;
      const job = new MaintenanceJob(s, 'patch', { script: `login ${secret}`, verify: secret });
      new Maintenance(s, 'monthly', {
        nodes: new NodeGroup(s, 'all', { all: true }),
        job,
        revision,
        runBy: 'controller',
      });
    });
  await synth('november');
  const first = exited(0, await stack.apply());
  await synth('december');
  const second = exited(2, await stack.plan());

  const blocks = [...second.matchAll(/([-+]) "previewed at [^"]+" = <<-EOT\n(.*?)\n +EOT/gs)];
  expect(blocks.map(([, sign, text]) => [sign, /revision: +(\w+)/.exec(text!)?.[1]])).toEqual([
    ['-', 'november'],
    ['+', 'december'],
  ]);
  for (const [, , text] of blocks) expect(text).toMatch(/\| login <job\.script#1>.*\| <job\.verify>.*step 2/s);
  expect(first + second).not.toContain('hunter2');
});
