import type { TerraformStack } from 'cdktf';
import { appendFileSync, cpSync, mkdtempSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT_ROOT } from '../../dev/toolchain';
import * as lib from '../../lib';
import { built, runCli } from '../support/cli';
import { eventually, NOMAD_VERSIONS, useCluster } from '../support/real';
import { CdktfProject, exited, HOSTILE_TEXT, ineligible, TestStack } from '../support/stack';

interface Setup extends Partial<Omit<lib.MaintenanceProps, 'nodes' | 'policy' | 'job'>> {
  nodes: lib.NodeGroupProps;
  policy?: lib.DrainPolicyProps;
  job: lib.MaintenanceJobProps;
}

const maintenance =
  ({ nodes, policy, job, ...rest }: Setup, from = lib) =>
  (stack: TerraformStack) =>
    new from.Maintenance(stack, 'monthly', {
      nodes: new from.NodeGroup(stack, 'workers', nodes),
      policy: new from.DrainPolicy(stack, 'gentle', policy),
      job: new from.MaintenanceJob(stack, 'patch', job),
      ...rest,
    });

const TWO = { names: ['node-1', 'node-2'] };

describe.each(NOMAD_VERSIONS)('a stack on Nomad %s', (nomadVersion) => {
  const real = useCluster({ nomadVersion, clients: [{ meta: { os: 'old' } }, { meta: { os: 'old' } }, {}] });
  // So that the same stacks are deployed with both.
  const engine = nomadVersion === NOMAD_VERSIONS[0] ? 'terraform' : 'tofu';

  test('cdktf diff shows the run, cdktf deploy does it once, and a second deploy has no changes', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web', { count: 2 }), ['node-1', 'node-2']);
    const received = join(work.dir, 'received');
    const script = work.script({ seconds: 0.3, body: `cat > ${received} <<'END'\n${HOSTILE_TEXT}\nEND` });
    const project = new CdktfProject(cluster);
    project.write(`new lib.Maintenance(stack, 'monthly', {
      nodes: new lib.NodeGroup(stack, 'workers', ${JSON.stringify(TWO)}),
      policy: new lib.DrainPolicy(stack, 'gentle', { cordon: 'wave' }),
      job: new lib.MaintenanceJob(stack, 'patch', ${JSON.stringify({ script })}),
    });`);

    const diff = exited(0, await project.diff());
    expect(diff).toMatch(/step 1: node-\d.*step 2: node-\d/s);
    for (const name of ['node-1', 'node-2', 'web (group "main")']) expect(diff).toContain(name);
    expect(diff).not.toContain('node-3');
    expect(await cluster.api('/v1/vars')).toEqual([]);

    const watch = work.watchEligibility();
    const deployed = exited(0, await project.deploy());
    expect(deployed).toMatch(/null_resource\.monthly_[0-9A-F]+ \(local-exec\): .*maintaining node-2/);
    expect(deployed.match(/step 1: node-\d/g)).toHaveLength(1);
    const seen = await watch.stop();
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1, 'node-2': 1 });
    expect(work.log.aliveDuringScripts()).toEqual([]);
    for (const run of work.log.runs()) expect(seen.ineligibleThroughout(run.node, run)).toBe(true);
    expect(seen.mostIneligible).toBe(1);
    expect(work.log.fewestServing('web')).toBe(1);
    expect(readFileSync(received, 'utf8')).toBe(`${HOSTILE_TEXT}\n`);
    expect(await ineligible(cluster)).toEqual([]);

    const again = exited(0, await project.deploy());
    expect(again).toContain('No changes.');
    expect(again).not.toContain('Warning');
    expect(work.log.runs()).toHaveLength(2);
  });

  test('a wider group runs on the added nodes, a revision everywhere, a policy or a new build nowhere', async () => {
    const { cluster, work } = real;
    const stack = new TestStack(cluster, { engine });
    const deploy = async (setup: Setup, from = lib) => {
      await stack.synth(maintenance(setup, from));
      return exited(0, await stack.apply());
    };
    const first = { nodes: TWO, policy: { maxUnavailable: 'all' }, job: { script: work.script() }, revision: 'a' };
    await deploy(first);
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1, 'node-2': 1 });
    const wider = { ...first, nodes: { all: true } };
    await deploy(wider);
    expect(work.log.runsPerNode('a')).toEqual({ 'node-1': 1, 'node-2': 1, 'node-3': 1 });
    await deploy({ ...wider, revision: 'b' });
    expect(work.log.runsPerNode('b')).toEqual({ 'node-1': 1, 'node-2': 1, 'node-3': 1 });

    const copy = mkdtempSync(join(cluster.dir, 'rebuilt-'));
    cpSync(built('.'), join(copy, 'dist'), { recursive: true });
    symlinkSync(join(PROJECT_ROOT, 'node_modules'), join(copy, 'node_modules'));
    appendFileSync(join(copy, 'dist/cli.js'), '\n// another build\n');
    const executor = () => readFileSync(join(stack.stackDir, 'cdk.tf.json'), 'utf8').match(/assets\/[^"]+/)![0];
    const before = executor();
    const rebuilt = jest.requireActual<typeof lib>(join(copy, 'dist/lib'));
    const output = await deploy({ ...wider, revision: 'b', policy: { maxUnavailable: 2 } }, rebuilt);
    expect(executor()).not.toBe(before);
    expect(output.match(/# \S+ (must|will) be \w+/g)).toEqual([expect.stringMatching(/gentle_\w+ must be replaced/)]);
    expect(work.log.runs()).toHaveLength(6);
  });

  test('a failed script holds its node until a retry or a mended script', async () => {
    const { cluster, work } = real;
    const stack = new TestStack(cluster);
    const setup: Setup = { nodes: TWO, policy: { cordon: 'group' }, job: { script: work.script({ exitCode: 7 }) } };
    await stack.synth(maintenance(setup));
    const failed = exited(1, await stack.apply());
    const { node } = work.log.runs()[0]!;
    expect(failed).toMatch(/exit(ed with)?( code)? 7/);
    expect(failed).toContain(`maintaining ${node}`);
    expect(failed.slice(failed.indexOf('Error: local-exec'))).toMatch(/^(?!.*maintaining).*The run halted/s);
    expect(await ineligible(cluster)).toEqual([node]);

    expect(exited(1, await stack.apply())).toContain('nomad-maintenance retry');
    expect(work.log.runsPerNode()).toEqual({ [node]: 1 });

    exited(0, await runCli(cluster, ['retry', 'test/monthly']));
    exited(1, await stack.apply());
    expect(work.log.runsPerNode()).toEqual({ [node]: 2 });

    await stack.synth(maintenance({ ...setup, policy: { maxUnavailable: 2 }, job: { script: work.script() } }));
    exited(0, await stack.apply());
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1, 'node-2': 1, [node]: 3 });
    expect(await ineligible(cluster)).toEqual([]);
  });

  test('a deploy fails naming the job whose replacements cannot start, and runs no script', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web', { count: 3 }), ['node-1', 'node-1', 'node-2']);
    work.inject('web', 'broken');
    const stack = new TestStack(cluster);
    const job = { script: work.script() };
    await stack.synth(maintenance({ nodes: { names: ['node-1'] }, policy: { deadline: '3s' }, job }));
    expect(exited(1, await stack.apply())).toMatch(/halted: .*web/s);
    expect(work.log.runs()).toEqual([]);
    expect(work.log.fewestServing('web')).toBe(2);
  });

  test("a NodeDrain holds its nodes through edits, until it is 'released' or destroyed", async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web', { count: 2 }), ['node-1', 'node-2']);
    const stack = new TestStack(cluster, { engine });
    const deploy = async (props: Partial<lib.NodeDrainProps>, nodes = TWO) => {
      await stack.synth((s) => new lib.NodeDrain(s, 'retire', { nodes: new lib.NodeGroup(s, 'old', nodes), ...props }));
      exited(0, await stack.apply());
      return ineligible(cluster);
    };
    expect(await deploy({})).toEqual(['node-1', 'node-2']);
    expect(work.log.movesPerJob()).toEqual({ web: 2 });
    expect(work.log.alive().map(({ node }) => node)).toEqual(['node-3', 'node-3']);

    const edited = { name: 'renamed', reason: 'a new reason' };
    const watch = work.watchEligibility();
    await deploy(edited, { names: ['node-1'] });
    expect(new Set((await watch.stop()).samples.map(({ value }) => value.join()))).toEqual(new Set(['node-1,node-2']));

    expect(await deploy({ ...edited, state: 'released' })).toEqual([]);
    expect(await deploy(edited, { names: ['node-1'] })).toEqual(['node-1']);
    exited(0, await stack.destroy());
    expect(await ineligible(cluster)).toEqual([]);
  });

  test('with OpenTofu, a group selected by what its jobspec changes finishes and plans cleanly', async () => {
    const { cluster, work } = real;
    const received = join(work.dir, 'received');
    const agents = JSON.stringify(Object.fromEntries(cluster.clients.map(({ name, address }) => [name, address])));
    const update = `fetch(${agents}[process.env.MAINTENANCE_NODE_NAME] + '/v1/client/metadata', {
      method: 'POST', body: '{"Meta":{"os":"new"}}' })`;
    const script = work.script({ body: `printf %s "$TEXT" > ${received}\n"$NODE" -e "$UPDATE"` });
    const jobspec = `
      variable "script" {}
      variable "update" {}
      job "upgrade" {
        type = "batch"
        group "main" {
          task "main" {
            driver = "raw_exec"
            env {
              NODE   = "${process.execPath}"
              TEXT   = "%{ if true }\${upper("a")}%{ endif } %%{b} {{ c }} \\"d\\" 日本"
              UPDATE = var.update
            }
            config {
              command = "/bin/sh"
              args    = ["-c", var.script]
            }
          }
        }
      }`;

    const stack = new TestStack(cluster, { engine: 'tofu' });
    const job = { jobspec, variables: { script, update } };
    await stack.synth(maintenance({ nodes: { meta: { os: 'old' } }, policy: { maxUnavailable: 2 }, job }));
    expect(exited(0, await stack.apply())).toContain('OpenTofu');
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1, 'node-2': 1 });
    expect(readFileSync(received, 'utf8')).toBe('A %{b} {{ c }} "d" 日本');
    await eventually(async () => expect(await cluster.api('/v1/nodes?filter=Meta.os==new')).toHaveLength(2));
    expect(exited(0, await stack.plan())).not.toContain('Warning');
    expect(await ineligible(cluster)).toEqual([]);
  });
});
