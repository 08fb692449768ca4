import { NullProvider } from '@cdktf/provider-null/lib/provider';
import { App, Fn, TerraformIterator, TerraformResource, TerraformStack, TerraformVariable, Token } from 'cdktf';
import { Construct } from 'constructs';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DrainPolicy, Maintenance, MaintenanceJob, NodeDrain, NodeGroup, NomadCluster } from '../../lib';
import { runsIn } from '../../lib/cli/terraform/outdir';
import { HOSTILE_TEXT } from '../support/stack';

let dir: string;
let app: App;
let stack: TerraformStack;

function newApp(config = {}) {
  const context = { cdktfJsonPath: join(dir, 'cdktf.json') };
  app = new App({ outdir: join(dir, 'cdktf.out'), stackTraces: false, context, ...config });
  stack = new TerraformStack(app, 'prod');
}

beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), 'constructs-'));
  newApp();
});
afterEach(() => rmSync(dir, { recursive: true }));

function synth(name = 'prod') {
  app.synth();
  return JSON.parse(readFileSync(join(app.outdir, 'stacks', name, 'cdk.tf.json'), 'utf8'));
}

function warnings() {
  app.synth();
  return app.manifest.forStack(stack).annotations.map(({ message }) => message);
}

/** Props as JavaScript lets them through. */
const loose = (props: unknown) => props as never;
const variable = (id = 'value') => new TerraformVariable(stack, id, {});
const group = (props = {}, id = 'workers') => new NodeGroup(stack, id, { meta: { role: 'worker' }, ...props });
const job = (props = {}) => new MaintenanceJob(stack, 'patch', { script: 'true', ...props });
const machine = (config = {}, id = 'machine') =>
  new TerraformResource(stack, id, { terraformResourceType: 'terraform_data', ...config });

describe('bad props', () => {
  const maintenance = (props: object) => new Maintenance(stack, 'monthly', { nodes: group(), job: job(), ...props });
  const drain = (props: object) => new NodeDrain(stack, 'retire', { nodes: group(), ...props });
  const policy = (props: object) => new DrainPolicy(stack, 'gentle', props);

  test.each<[() => unknown, RegExp]>([
    [() => drain({ policy: policy({ window: { start: '1:00', end: '2:00', timeZone: 'BST' } }) }), /Europe\/London/],
    [() => new NodeGroup(stack, 'none', {}), /prod\/none: selects nothing: give all: true/],
    [() => new NodeGroup(stack, 'none', loose(undefined)), /prod\/none: selects nothing/],
    [() => group({ datacenter: ['dc1'] }), /prod\/workers: datacenter is not a known.*did you mean datacenters/s],
    [() => group({ names: [] }), /prod\/workers: names must not be an empty list/],
    [() => group({ names: ['a', ...variable().listValue] }), /names\.1 holds a part of a Terraform list.*Fn\.concat/s],
    [() => group({ meta: { [variable().stringValue]: 'a' } }), /meta has a Terraform value as a key/],
    [() => group({ filter: variable() }), /filter must be plain data.*stringValue/s],
    [() => group({ meta: { $token: 'a' } }), /meta has a reserved key/],
    [() => policy({ deadline: '90' }), /prod\/gentle: deadline has no unit: write '90s'.*\(got "90"\)/],
    [() => policy({ grace: 'soon', deadline: variable().stringValue }), /grace must be a duration.*\(got "soon"\)$/],
    [() => policy({ maxUnavailable: 2, maxFailedNodes: 2 }), /maxFailedNodes must be below maxUnavailable \(2\)/],
    [() => job({ jobspec: 'job "a" {}' }), /prod\/patch: needs exactly one of .* script and jobspec/],
    [() => job({ script: undefined, jobspec: '{"ID": ' }), /prod\/patch: jobspec starts like JSON but does not parse/],
    [() => job({ script: undefined, scriptFile: 'nope.sh' }), /prod\/patch: scriptFile .*nope\.sh cannot be read/],
    [() => job({ script: undefined, scriptFile: variable().stringValue }), /scriptFile is read at synth.*Fn\.file/s],
    [() => job({ script: 'x'.repeat(600_000) }), /prod\/patch: props are 586 KiB, over the limit of 512 KiB/],
    [() => new NomadCluster(stack, 'eu', { address: 'ftp://nomad' }), /prod\/eu: address must be an HTTP address/],
    [() => maintenance({ nodes: { all: true } }), /prod\/monthly: nodes must be a NodeGroup \(got a plain object\)/],
    [() => maintenance({ job: undefined }), /prod\/monthly: job must be a MaintenanceJob \(got none\)/],
    [() => maintenance({ policy: group({}, 'other') }), /policy must be a DrainPolicy \(got a NodeGroup\)/],
    [() => maintenance({ revision: 2026.1 }), /revision must be text.*put it in quotes \(got 2026\.1\)/],
    [() => maintenance({ dependOn: [] }), /dependOn is not a known option.*did you mean dependsOn/s],
    [() => maintenance({ dependsOn: ['aws_instance.a'] }), /dependsOn must be a list of resources/],
    [() => maintenance({ kind: 'drain' }), /kind is not a known option/],
    [() => maintenance({ waitFor: { nodes: group({}, 'new'), count: 0 } }), /waitFor\.count must be at least 1/],
    [() => drain({ revision: '1' }), /prod\/retire: revision is not a known option/],
    [() => drain({ drainOn: 'destroy', state: 'released' }), /state cannot go with drainOn: 'destroy'/],
    [() => drain({ drainOn: variable().stringValue }), /drainOn decides which resources there are/],
    [() => drain({ drainOn: 'destroy' }).fqn, /nothing can depend on this drain/],
    [() => maintenance({ runBy: variable().stringValue }), /runBy decides which resources there are/],
    [() => maintenance({ schedule: { cron: '0 2 * * sat' } }), /schedule needs runBy: 'controller'/],
    [() => maintenance({ runBy: 'controller', schedule: { cron: 'soon' } }), /schedule\.cron must be a cron/],
    [
      () => machine({ dependsOn: [maintenance({ runBy: 'controller' })] }) && synth(),
      /monthly: runBy is 'controller'.*nothing can depend/,
    ],
    [() => drain({ runBy: 'controller' }).fqn, /retire: runBy is 'controller'.*nothing can depend/],
    [() => drain({ runBy: 'controller', drainOn: 'destroy' }), /drainOn cannot go with the controller/],
  ])('case %# is rejected with its construct, field and fix', (define, message) => {
    expect(define).toThrow(message);
  });

  test('a value that contains itself is rejected', () => {
    const selector: Record<string, unknown> = { all: true };
    selector.exclude = selector;
    expect(() => group(selector)).toThrow('is nested more than 32 levels deep');
  });

  test('a token given in place of its name is not repeated', () => {
    const define = () => new NomadCluster(stack, 'eu', { tokenEnv: '8176afd3-772d-0b71-8f85-7fa5d903e9d4' });
    expect(define).toThrow(/^prod\/eu: tokenEnv must be the name of an environment variable, not the token$/);
  });

  test('two runs of one app cannot share a name', () => {
    maintenance({ name: 'shared' });
    const other = new TerraformStack(app, 'other');
    const nodes = new NodeGroup(other, 'all', { all: true });
    expect(() => new NodeDrain(other, 'retire', { nodes, name: 'shared' })).toThrow(
      'other/retire: name is also that of prod/monthly (got "shared")',
    );
  });

  test('HCL output is rejected', () => {
    newApp({ hclOutput: true });
    maintenance({});
    expect(() => app.synth()).toThrow('needs JSON output; leave out --hcl');
  });
});

describe('the manifest', () => {
  test('holds the props of every construct that the run is given', () => {
    const selector = { names: ['web-*'] };
    const nodes = new NodeGroup(stack, 'workers', selector);
    selector.names.push('changed-later');
    new Maintenance(new Construct(stack, 'fleet'), 'monthly', {
      nodes,
      policy: new DrainPolicy(stack, 'gentle', { maxUnavailable: '25%', deadline: '90s' }),
      job: job({ script: HOSTILE_TEXT }),
      cluster: new NomadCluster(stack, 'eu', { region: 'eu', tokenEnv: 'EU_TOKEN' }),
      waitFor: { nodes: group({}, 'new'), count: 2 },
      hooks: { beforeDrain: 'echo "${HOME}"' },
      revision: '2026-12',
    });
    app.synth();
    expect(runsIn(app.outdir)).toMatchObject([
      {
        name: 'prod/fleet/monthly',
        baseDir: dir,
        unresolved: [],
        manifest: {
          revision: '2026-12',
          nodes: { names: ['web-*'] },
          policy: { maxUnavailable: '25%', deadline: 90_000 },
          job: { script: HOSTILE_TEXT },
          cluster: { region: 'eu', tokenEnv: 'EU_TOKEN' },
          waitFor: { nodes: { meta: { role: 'worker' } }, count: 2 },
          hooks: { beforeDrain: 'echo "${HOME}"' },
        },
      },
    ]);
  });

  test('takes a token of any kind in any prop, and names each as unresolved', () => {
    const value = variable();
    new Maintenance(stack, 'monthly', {
      nodes: new NodeGroup(stack, 'workers', {
        names: value.listValue,
        datacenters: ['dc1', value.stringValue],
        meta: Token.asStringMap(value.value),
      }),
      policy: new DrainPolicy(stack, 'gentle', { maxUnavailable: value.numberValue, force: loose(value.booleanValue) }),
      job: job({
        script: undefined,
        jobspec: Fn.file('job.hcl'),
        variables: { n: `${value.numberValue} of ${value.stringValue}` },
      }),
      cluster: new NomadCluster(stack, 'eu', { address: `https://${value.stringValue}:4646` }),
      name: value.stringValue,
    });
    app.synth();
    const [run] = runsIn(app.outdir);
    expect(run).toMatchObject({ name: 'prod/monthly', manifest: undefined });
    expect(run!.unresolved.sort()).toEqual([
      'cluster.address',
      'job.jobspec',
      'job.variables.n',
      'name',
      'nodes.datacenters.1',
      'nodes.meta',
      'nodes.names',
      'policy.force',
      'policy.maxUnavailable',
    ]);
  });

  test("takes another stack's group and its tokens", () => {
    const id = machine().getStringAttribute('id');
    const nodes = group({ meta: { instance: id } });
    new NodeDrain(new TerraformStack(app, 'ops'), 'retire', { nodes });
    expect(JSON.stringify(synth('ops').locals)).toContain('data.terraform_remote_state.');
  });

  test('is found in one stack, and not in a stack that the app no longer has', () => {
    new NodeDrain(stack, 'retire', { nodes: group() });
    app.synth();
    expect(runsIn(join(app.outdir, 'stacks', 'prod'))).toMatchObject([{ name: 'prod/retire', baseDir: dir }]);
    app = new App({ outdir: app.outdir });
    new TerraformStack(app, 'renamed');
    app.synth();
    expect(runsIn(app.outdir)).toEqual([]);
    expect(() => runsIn(dir)).toThrow(/manifest\.json cannot be read.*run `cdktf synth`/s);
  });
});

describe('what starts a run', () => {
  function triggers({ nodes = {}, policy = {}, work = {}, run = {} }) {
    newApp();
    const props = { nodes: group(nodes), policy: new DrainPolicy(stack, 'gentle', policy), job: job(work), ...run };
    new Maintenance(stack, 'monthly', props);
    const [main] = Object.values<{ triggers: object }>(synth().resource.null_resource).filter(
      (r) => 'name' in r.triggers,
    );
    return { ...main!.triggers, options: 'ignored' };
  }

  test.each([
    { run: { revision: '2' } },
    { run: { name: 'other' } },
    { nodes: { meta: { role: ['worker', 'edge'] } } },
    { work: { script: 'false' } },
    { work: { env: { A: 'b' } } },
    { work: { verify: 'true' } },
    { work: { reboot: {} } },
  ])('%j does', (change) => {
    expect(triggers(change)).not.toEqual(triggers({}));
  });

  test.each([
    { policy: { maxUnavailable: 3, surge: 'all' } },
    { nodes: { allowEmpty: true } },
    { work: { timeout: '1h', resources: { cpu: 500 } } },
    { work: { driver: 'raw_exec', env: {} } },
    { run: { accept: ['disk-left-behind:db'] } },
    { run: { retryFailed: true, keepIneligible: true, onSkipped: 'fail', hooks: { beforeDrain: 'true' } } },
  ])('%j does not', (change) => {
    expect(triggers(change)).toEqual(triggers({}));
  });

  test("an edited job does not, with rerunOn: 'revision'", () => {
    const run = { rerunOn: 'revision' };
    expect(triggers({ run, work: { script: 'false' } })).toEqual(triggers({ run }));
  });

  test('for the controller, any change does but one of the cluster', () => {
    const run = { runBy: 'controller' };
    const plain = triggers({ run });
    expect(triggers({ run: { ...run, accept: [] } })).toEqual(plain);
    expect(triggers({ run: { ...run, accept: ['disk-left-behind'] } })).not.toEqual(plain);
    expect(triggers({ run, policy: { maxUnavailable: 3 } })).not.toEqual(plain);
    expect(triggers({ run, work: { timeout: '1h' } })).not.toEqual(plain);
    expect(triggers({ run: { ...run, schedule: { cron: '0 2 * * sat' } } })).not.toEqual(plain);
    expect(triggers({ run: { ...run, cluster: new NomadCluster(stack, 'eu', { region: 'eu' }) } })).toEqual(plain);
  });

  test("runBy: 'deploy' does not", () => {
    expect(triggers({ run: { runBy: 'deploy' } })).toEqual(triggers({}));
  });

  test('the way in which a script was saved does not', () => {
    writeFileSync(join(dir, 'patch.sh'), '\ufeffecho é\r\ntrue\r\n', 'utf16le');
    const fromFile = triggers({ work: { script: undefined, scriptFile: 'patch.sh' } });
    expect(fromFile).toEqual(triggers({ work: { script: 'echo é\ntrue\n' } }));
  });
});

describe('the stack', () => {
  // Users' state holds all of this. A change to it replaces resources on upgrade, which may start a run.
  test('keeps its addresses, triggers and inputs', () => {
    const nodes = group({ datacenters: [variable('datacenter').stringValue] });
    const policy = new DrainPolicy(stack, 'gentle', { maxUnavailable: 2 });
    const monthly = new Maintenance(stack, 'monthly', { nodes, policy, job: job(), revision: '2026-12' });
    new NodeDrain(stack, 'retire', { nodes, policy, reason: 'old', dependsOn: [monthly] });
    new NodeDrain(stack, 'last', { nodes, policy, drainOn: 'destroy', dependsOn: [machine()] });

    const { resource, data, check } = synth();
    const addresses = Object.entries<Record<string, Record<string, unknown>>>(resource).flatMap(([type, byName]) =>
      Object.entries(byName).map(([name, { triggers, input, triggers_replace, lifecycle, depends_on }]) => [
        `${type}.${name}`,
        JSON.parse(JSON.stringify({ triggers, input, triggers_replace, lifecycle, depends_on })),
      ]),
    );
    expect(Object.fromEntries(addresses)).toMatchSnapshot();
    expect([...Object.keys(data.external), ...Object.keys(check)]).toMatchSnapshot();
  });

  test("withdraws a controller's drain before it returns the nodes", () => {
    new NodeDrain(stack, 'retire', { nodes: group(), runBy: 'controller' });
    const { terraform_data: data, null_resource: resources } = synth().resource;
    const [release, withdraw] = Object.keys(data);
    expect([release, withdraw]).toEqual(['retire_Release_1319077F', expect.stringMatching(/^retire_Withdraw_/)]);
    expect(data[withdraw!].depends_on).toEqual([`terraform_data.${release}`]);
    expect(resources.retire_99A2195B.depends_on).toContain(`terraform_data.${withdraw}`);
  });

  test('names no path of this machine, and has one copy of the executor', () => {
    const nodes = group();
    new Maintenance(stack, 'monthly', { nodes, job: job() });
    new NodeDrain(stack, 'retire', { nodes });
    const { resource, data } = synth();
    const text = JSON.stringify({ resource, data });
    expect(text).not.toContain(dir);
    expect(new Set(text.match(/assets\/[^"]+/g)).size).toBe(1);
  });

  test('gets the providers that it lacks, in a range of versions', () => {
    new NodeDrain(stack, 'retire', { nodes: group() });
    expect(synth().terraform.required_providers).toEqual({
      external: { source: 'hashicorp/external', version: '~> 2.3' },
      null: { source: 'hashicorp/null', version: '~> 3.2' },
    });
  });

  test('keeps a provider of its own, even one that it declares later', () => {
    group();
    const own = new NullProvider(stack, 'own');
    const { provider, terraform } = synth();
    expect(provider).toEqual({ null: [{}] });
    expect(terraform.required_providers.null.version).toBe(own.terraformGeneratorMetadata!.providerVersion);
  });

  test('shows a long script as a digest, and no text that cdktf would take for a question', () => {
    job({ script: 'x'.repeat(100_000), verify: 'echo "var.a Enter a value:"' });
    const [shown] = Object.values<{ triggers: { settings: string } }>(synth().resource.null_resource);
    expect(JSON.parse(shown!.triggers.settings)).toEqual({
      script: expect.stringMatching(/^\(100002 characters with digest \w+\)$/),
      verify: 'echo "var.a Enter\u00a0a\u00a0value:"',
    });
  });

  test('warns of a run that was not given the NomadCluster', () => {
    const nodes = group();
    new NodeDrain(stack, 'forgot', { nodes });
    new NodeDrain(stack, 'given', { nodes, cluster: new NomadCluster(stack, 'eu', { region: 'eu' }) });
    expect(warnings()).toEqual([expect.stringContaining('uses NOMAD_ADDR, not prod/eu')]);
  });

  test("drainOn: 'destroy' follows each of a fixed count, and warns of what it cannot follow", () => {
    const dependsOn = [machine({ count: 2 }), machine({ forEach: TerraformIterator.fromList(['a']) }, 'each')];
    new NodeDrain(stack, 'last', { nodes: group(), drainOn: 'destroy', dependsOn });
    expect(warnings()).toEqual([expect.stringMatching(/before prod\/each is destroyed.*not before it is replaced/)]);
    expect(Object.values(synth().resource.terraform_data)).toContainEqual(
      expect.objectContaining({
        lifecycle: { replace_triggered_by: ['terraform_data.machine[0].id', 'terraform_data.machine[1].id'] },
      }),
    );
  });
});

test.each(['deploy', 'controller'] as const)('by %s, only the state undone makes an undo start a run', (runBy) => {
  const triggers = (undo?: string, state?: 'applied' | 'undone') => {
    newApp();
    new Maintenance(stack, 'monthly', { nodes: group(), job: job({ undo }), state, runBy });
    const resources = Object.values<{ triggers: object }>(synth().resource.null_resource);
    return { ...resources.find((each) => 'options' in each.triggers)!.triggers, options: undefined };
  };

  expect(triggers('false', 'applied')).toEqual(triggers());
  expect(triggers('false', 'undone')).toMatchObject({ state: 'undone' });
});
