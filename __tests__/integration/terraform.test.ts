import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Fn, Lazy, TerraformResource, type TerraformStack, TerraformVariable } from 'cdktf';
import { freePort } from '../../dev/cluster/ports';
import { WorkloadLog } from '../../dev/workloads/log';
import { DrainPolicy, Maintenance, MaintenanceJob, NodeDrain, NodeGroup, NomadCluster } from '../../lib';
import { packPayload, unpackPayload } from '../../lib/cli/terraform/payload';
import { runCli } from '../support/cli';
import { eventually, sleep, useCluster } from '../support/real';
import { VERBOSE } from '../support/runs';
import { CdktfProject, exited, ineligible, TestStack } from '../support/stack';

const real = useCluster({ clients: 3, acl: true });

const TWO = { names: ['node-1', 'node-2'] };

function machine(stack: TerraformStack, fields: object) {
  const resource = new TerraformResource(stack, 'machine', { terraformResourceType: 'terraform_data' });
  for (const [key, value] of Object.entries(fields)) resource.addOverride(key, value);
  return resource;
}

const leases = () => real.cluster.api<unknown[]>('/v1/vars?prefix=nomad-maintenance/lease');

/** Terraform announces a resource before it rewrites the state in place, and a kill in between would lose the file. */
async function untilSaved(file: string, announcement: string) {
  const [, id] = /id=([\w-]+)/.exec(announcement) ?? [];
  await eventually(async () => {
    const { mtimeMs } = statSync(file);
    await sleep(500);
    expect(JSON.stringify(JSON.parse(readFileSync(file, 'utf8')))).toContain(id);
    expect(statSync(file).mtimeMs).toBe(mtimeMs);
  });
}

test('tokens of every kind reach the run, even those known only at apply', async () => {
  const { cluster, work } = real;
  const stack = new TestStack(cluster);
  const received = join(work.dir, 'received');
  await stack.synth((s) => {
    const names = new TerraformVariable(s, 'names', { default: TWO.names });
    const width = new TerraformVariable(s, 'width', {});
    const hidden = new TerraformVariable(s, 'hidden', { default: 'a "b" ${c}', sensitive: true });
    const image = machine(s, { input: 'image-7' });
    const lazy = Lazy.stringValue({ produce: () => 'say "late"' });
    const text = `${width.numberValue} ${hidden.stringValue} ${lazy} \${HOME}`;
    new Maintenance(s, 'monthly', {
      nodes: new NodeGroup(s, 'workers', { names: names.listValue }),
      policy: new DrainPolicy(s, 'gentle', { maxUnavailable: width.numberValue }),
      job: new MaintenanceJob(s, 'patch', { script: work.script({ body: `echo '${text}' > ${received}` }) }),
      revision: Fn.upper(image.getStringAttribute('output')),
    });
  });
  expect(exited(0, await stack.apply(['-var=width=2']))).toContain('maintaining node-1');
  expect(work.log.runsPerNode('IMAGE-7')).toEqual({ 'node-1': 1, 'node-2': 1 });
  expect(readFileSync(received, 'utf8')).toBe('2 a "b" ${c} say "late" ${HOME}\n');
  expect(exited(0, await stack.plan(['-var=width=2']))).not.toContain('Warning');
});

test('bad input shows in the plan, fails the apply with nothing changed, and does not block destroy', async () => {
  const { cluster, work } = real;
  const stack = new TestStack(cluster);
  const address = `http://127.0.0.1:${await freePort()}`;
  await stack.synth((s) => {
    const nodes = new NodeGroup(s, 'workers', TWO);
    const job = new MaintenanceJob(s, 'patch', { script: work.script() });
    const deadline = new TerraformVariable(s, 'deadline', { default: 'soon' }).stringValue;
    new Maintenance(s, 'nobody', { nodes: new NodeGroup(s, 'none', { datacenters: ['dc9'] }), job });
    new Maintenance(s, 'broken', { nodes, job: new MaintenanceJob(s, 'hcl', { jobspec: 'job "a" {' }) });
    new Maintenance(s, 'away', { nodes, job, cluster: new NomadCluster(s, 'closed', { address }) });
    new Maintenance(s, 'hasty', { nodes, job, policy: new DrainPolicy(s, 'policy', { deadline }) });
  });
  const [planned, ...applied] = exited(1, await stack.apply()).split(': Creating...');
  for (const text of [planned, applied.filter((part) => part.includes('(local-exec)')).join()]) {
    for (const cause of ['dc9', 'dc1', 'jobspec', address, 'policy.deadline must be a duration', '"soon"']) {
      expect(text).toContain(cause);
    }
  }
  expect(await cluster.api('/v1/vars')).toEqual([]);
  expect(await cluster.api('/v1/jobs')).toEqual([]);
  expect(await ineligible(cluster)).toEqual([]);
  exited(0, await stack.destroy());
});

test('the last of 10,000 reviewed nodes reaches the hook', async () => {
  const { cluster, work } = real;
  const stack = new TestStack(cluster);
  const job = { script: work.script() };
  const define = (s: TerraformStack) =>
    new Maintenance(s, 'monthly', {
      nodes: new NodeGroup(s, 'workers', { names: ['node-1'] }),
      job: new MaintenanceJob(s, 'patch', job),
    });
  await stack.synth(define);
  exited(2, await stack.plan(['-out=plan']));
  const shown = JSON.parse(exited(0, await stack.spawn(['show', '-json', 'plan']).done));
  const { result } = shown.prior_state.values.root_module.resources[0].values;

  // The real preview, as it would be had 9,999 more nodes matched and since vanished.
  const payload = unpackPayload(result);
  if (payload.verdict !== 'ready') throw new Error(result.preview);
  const gone = Array.from({ length: 9_999 }, () => ({ id: randomUUID(), name: `gone-${randomUUID().slice(0, 18)}` }));
  const chunks = packPayload({ ...payload, review: { ...payload.review, nodes: [...gone, ...payload.review.nodes!] } });
  expect(Object.values(chunks).join('').length).toBeGreaterThan(3 * 128 * 1024);
  const padded = join(work.dir, 'preview.json');
  writeFileSync(padded, JSON.stringify({ ...result, ...chunks }));
  await stack.synth((s) => Object.assign(define(s).node.findChild('Preview'), { program: ['cat', padded] }));
  exited(0, await stack.apply());
  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
});

test('a paused run leaves no cordon or lease, and the next deploy finishes it', async () => {
  const { cluster, work } = real;
  const stack = new TestStack(cluster);
  const after = join(work.dir, 'after');
  await stack.synth((s) => {
    const run = new Maintenance(s, 'monthly', {
      nodes: new NodeGroup(s, 'workers', TWO),
      policy: new DrainPolicy(s, 'brief', { maxDuration: '3s', cordon: 'group' }),
      job: new MaintenanceJob(s, 'patch', {
        script: work.script({ body: `if mkdir ${work.dir}/first 2>/dev/null; then sleep 3; fi` }),
      }),
    });
    const provisioners = [{ type: 'local-exec', command: `touch ${after}` } as const];
    new TerraformResource(s, 'after', { terraformResourceType: 'terraform_data', dependsOn: [run], provisioners });
  });
  expect(exited(1, await stack.apply())).toContain('The next deploy resumes the run');
  expect(work.log.runs()).toHaveLength(1);
  expect([await ineligible(cluster), await leases(), existsSync(after)]).toEqual([[], [], false]);

  exited(0, await stack.apply());
  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1, 'node-2': 1 });
  expect(existsSync(after)).toBe(true);
});

test('a run survives Ctrl-C and then SIGKILL of cdktf deploy', async () => {
  const { cluster, work } = real;
  const env = { NOMAD_MAINTENANCE_LEASE: '4s' };
  const flag = (name: string) => join(work.dir, name);
  const script = work.script({ body: `until [ -e ${work.dir}/go-$MAINTENANCE_NODE_NAME ]; do sleep 0.1; done` });
  const project = new CdktfProject(cluster);
  const run = `new lib.Maintenance(stack, 'monthly', {
    nodes: new lib.NodeGroup(stack, 'workers', ${JSON.stringify(TWO)}),
    policy: new lib.DrainPolicy(stack, 'gentle', { cordon: 'group' }),
    job: new lib.MaintenanceJob(stack, 'patch', ${JSON.stringify({ script })}),
  });`;
  const started = (count: number) =>
    eventually(() => work.log.runs()[count - 1]?.node ?? false, 90_000) as Promise<string>;

  project.write(run);
  const interrupted = project.spawn('deploy', { env });
  const first = await started(1);
  expect(await ineligible(cluster)).toEqual(TWO.names);
  interrupted.signalGroup('SIGINT');
  expect((await interrupted.done).code).not.toBe(0);
  await eventually(async () => expect([await ineligible(cluster), await leases()]).toEqual([[first], []]));
  writeFileSync(flag(`go-${first}`), '');
  await eventually(() => expect(work.log.runs()).toMatchObject([{ node: first, exitCode: 0 }]));

  // When another resource finishes, Terraform saves a state in which the running one looks created.
  const wait = `until [ -e ${flag('bystander')} ]; do sleep 0.1; done`;
  project.write(`${run}
    new cdktf.TerraformResource(stack, 'bystander', {
      terraformResourceType: 'terraform_data',
      provisioners: [{ type: 'local-exec', command: ${JSON.stringify(wait)} }],
    });`);
  const killed = project.spawn('deploy', { env });
  const second = await started(2);
  writeFileSync(flag('bystander'), '');
  const state = join(project.dir, 'terraform.test.tfstate');
  await untilSaved(state, await killed.waitForLine(/bystander.*Creation complete.*\]/));
  await killed.killAll();
  const { resources } = JSON.parse(readFileSync(state, 'utf8'));
  const main = resources.find(({ name }: { name: string }) => /^monthly_[0-9A-F]+$/.test(name));
  expect(main.instances).toEqual([expect.not.objectContaining({ status: 'tainted' })]);

  writeFileSync(flag(`go-${second}`), '');
  expect(exited(0, await project.deploy({ env }))).toMatch(
    new RegExp(`Resume.* created.*step 1: ${second}.*Plan:`, 's'),
  );
  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1, 'node-2': 1 });
  expect([await ineligible(cluster), await leases(), await cluster.api('/v1/jobs')]).toEqual([[], [], []]);
});

test('when Terraform alone is killed the run winds down, and not even two kills pass for success', async () => {
  const { cluster, work } = real;
  const stack = new TestStack(cluster);
  const flag = (name: string) => join(work.dir, name);
  const define = (bystander: string) => (s: TerraformStack) => {
    new Maintenance(s, 'monthly', {
      nodes: new NodeGroup(s, 'workers', TWO),
      policy: new DrainPolicy(s, 'gentle', { cordon: 'group' }),
      job: new MaintenanceJob(s, 'patch', { script: work.script({ waitForFile: flag('never') }) }),
    });
    const command = `until [ -e ${flag(bystander)} ]; do sleep 0.1; done`;
    machine(s, { triggers_replace: bystander, provisioner: [{ 'local-exec': { command } }] });
  };
  for (const hook of ['run', 'resume']) {
    await stack.synth(define(hook));
    const terraform = stack.spawnApply();
    await terraform.waitForLine(`"terraform" "${hook}"`);
    await eventually(async () => expect([(await leases()).length, work.log.runs().length]).toEqual([1, 1]));
    if (hook === 'run') expect(await ineligible(cluster)).toEqual(TWO.names);
    writeFileSync(flag(hook), '');
    await untilSaved(join(stack.dir, 'terraform.tfstate'), await terraform.waitForLine('machine: Creation complete'));
    terraform.signal('SIGKILL');
    const { node } = work.log.runs()[0]!;
    await eventually(async () => expect([await ineligible(cluster), await leases()]).toEqual([[node], []]));
  }
  expect(exited(1, await stack.apply())).toMatch(/has not seen its run finish.*-replace=null_resource\.monthly_/s);
  expect(work.log.runs()).toMatchObject([{ end: undefined }]);
});

test('SIGTERM to cdktf deploy opens the waiting nodes, and cdktf destroy returns the drained one', async () => {
  const { cluster, work } = real;
  await work.deploy(work.batch('report', { seconds: 600 }), ['node-1']);
  const project = new CdktfProject(cluster);
  project.write(`new lib.NodeDrain(stack, 'retire', {
    nodes: new lib.NodeGroup(stack, 'old', ${JSON.stringify(TWO)}),
    policy: new lib.DrainPolicy(stack, 'gentle', { strategy: 'waves', cordon: 'group' }),
  });`);
  const cancelled = project.spawn('deploy', VERBOSE);
  await cancelled.waitForLine('node-1: emptying');

  cancelled.signalGroup('SIGTERM');

  expect((await cancelled.done).code).not.toBe(0);
  await eventually(async () => expect([await ineligible(cluster), await leases()]).toEqual([['node-1'], []]));
  exited(0, await project.destroy());
  expect(await ineligible(cluster)).toEqual([]);
  expect(work.log.alive('report')).toHaveLength(1);
});

test("drainOn: 'destroy' empties a machine before it is replaced or destroyed, and not when it is edited", async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('web', { count: 2 }), ['node-1', 'node-2']);
  const stack = new TestStack(cluster);
  // The machine's own end keeps the tasks' log as it was at that moment.
  const command = `cp ${work.log.path} ${work.dir}/at-end-of-\${self.triggers_replace}`;
  const deploy = async (node: string, tags: string) => {
    await stack.synth((s) => {
      const provisioner = [{ 'local-exec': { when: 'destroy', command } }];
      const host = machine(s, { triggers_replace: node, input: tags, provisioner });
      const nodes = new NodeGroup(s, 'host', { names: [host.getStringAttribute('triggers_replace')] });
      new NodeDrain(s, 'retire', { nodes, drainOn: 'destroy', dependsOn: [host], reason: tags });
    });
    exited(0, await stack.apply());
    return ineligible(cluster);
  };
  const runningAtEndOf = (node: string) =>
    new WorkloadLog(join(work.dir, `at-end-of-${node}`)).instances().flatMap((one) => (one.end ? [] : [one.node]));

  expect(await deploy('node-1', 'a')).toEqual([]);
  expect(await deploy('node-1', 'b')).toEqual([]);
  expect(work.log.movesPerJob()).toEqual({ web: 0 });

  expect(await deploy('node-2', 'b')).toEqual(['node-1']);
  expect(runningAtEndOf('node-1')).toEqual(Array(2).fill(expect.stringMatching(/node-[23]/)));
  exited(0, await stack.destroy());
  expect(runningAtEndOf('node-2')).toEqual(['node-3', 'node-3']);
});

test('a reopened node of a NodeDrain is a warning, and replacing the resource drains it again', async () => {
  const { cluster } = real;
  const stack = new TestStack(cluster);
  await stack.synth((s) => new NodeDrain(s, 'retire', { nodes: new NodeGroup(s, 'old', { names: ['node-1'] }) }));
  exited(0, await stack.apply());
  await cluster.api(`/v1/node/${cluster.client('node-1').id}/drain`, { DrainSpec: null, MarkEligible: true });
  await cluster.setEligible('node-1', true);

  const drift = exited(0, await stack.plan());
  expect(drift).toMatch(/test\/retire has drifted.*node-1/s);
  const [, TF_CLI_ARGS_apply] = /TF_CLI_ARGS_apply='(.*)'/.exec(drift) ?? [];
  exited(0, await stack.apply([], { env: { TF_CLI_ARGS_apply } }));
  expect(await ineligible(cluster)).toEqual(['node-1']);
});

test('a saved plan runs from another folder on the reviewed nodes alone; the rest is drift', async () => {
  const { cluster, work } = real;
  const stack = new TestStack(cluster);
  writeFileSync(join(stack.dir, 'token'), `${cluster.token}\n`);
  await stack.synth((s) => {
    new Maintenance(s, 'monthly', {
      nodes: new NodeGroup(s, 'workers', { names: ['node-1', 'joiner'] }),
      job: new MaintenanceJob(s, 'patch', { script: work.script() }),
      cluster: new NomadCluster(s, 'local', { tokenFile: 'token' }),
      hooks: { afterReturn: 'echo "$MAINTENANCE_NODE_NAME" >> returned' },
    });
  });
  const env = { NOMAD_TOKEN: undefined };
  const outputs = [exited(2, await stack.plan(['-out=plan'], { env }))];
  await cluster.addClient({ name: 'joiner' });

  const moved = join(work.dir, 'checkout');
  renameSync(stack.dir, moved);
  const there = { env, cwd: join(moved, 'cdktf.out/stacks/test') };
  outputs.push(exited(0, await stack.apply(['plan'], there)));
  expect(outputs[1]).toContain('joiner');
  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
  expect(readFileSync(join(moved, 'returned'), 'utf8')).toBe('node-1\n');

  const drift = exited(0, await stack.plan([], there));
  expect(drift).toMatch(/No changes.*test\/monthly has drifted.*1 node to do: joiner/s);
  const [, advice = ''] = /nomad-maintenance (apply .*)/.exec(drift) ?? [];
  exited(0, await runCli(cluster, [...advice.split(' '), '--yes'], { env, cwd: moved }));
  expect(work.log.runsPerNode()).toEqual({ 'node-1': 1, joiner: 1 });
  expect(exited(0, await stack.plan([], there))).not.toContain('Warning');

  const state = readFileSync(join(moved, 'terraform.tfstate'), 'utf8');
  const preview = JSON.parse(state).resources.find(({ mode }: { mode: string }) => mode === 'data');
  const payload = JSON.stringify(unpackPayload(preview.instances[0].attributes.result));
  const saved = exited(0, await stack.spawn(['show', '-json', 'plan'], there).done);
  for (const text of [state, payload, saved]) expect(text).toContain('tokenFile');
  for (const text of [state, payload, saved, drift, ...outputs]) expect(text).not.toContain(cluster.token);
});
