// A value means the same however it is typed, and what could mean two things is rejected.
import { App, TerraformResource, TerraformStack, TerraformVariable, Testing } from 'cdktf';
import { DrainPolicy, Maintenance, MaintenanceJob, NodeDrain, NodeGroup } from '../../lib';
import { policyOf } from '../../lib/cli/policy-flags';
import { Template } from '../../lib/constructs/template';
import { maintenanceSchema, parseManifest, respeltManifest } from '../../lib/manifest/manifest';
import { readManifest } from '../../lib/manifest/manifest-file';
import { fillPlaceholders } from '../../lib/manifest/placeholders';
import { AMBIGUOUS, BASE, SPELLINGS } from '../support/spellings';
import { parseArguments, useFolder } from './cli-support';

const { dir, file } = useFolder();
// A run for the controller also keeps its manifest as it was written, and has all of it in a trigger.
const whole = (part: object) => ({ ...BASE, runBy: 'controller', ...part });

function synthesized(declare: (stack: TerraformStack) => unknown) {
  const stack = new TerraformStack(new App({ outdir: dir }), 'prod');
  declare(stack);
  return Testing.synth(stack);
}

function asConstructs(part: object) {
  const { version, kind, nodes, job, policy, ...rest } = whole(part) as unknown as Record<string, never>;
  expect([version, kind]).toEqual([1, 'maintenance']);
  return synthesized(
    (stack) =>
      new Maintenance(stack, 'run', {
        ...rest,
        nodes: new NodeGroup(stack, 'nodes', nodes!),
        job: new MaintenanceJob(stack, 'job', job!),
        policy: new DrainPolicy(stack, 'policy', policy ?? {}),
      }),
  );
}

describe.each(SPELLINGS)('%j', (typed, clean) => {
  test('is its clean spelling in a manifest, which stays as it is', () => {
    const inFile = readManifest(file('m.json', JSON.stringify(whole(typed))));
    for (const read of [inFile, parseManifest(whole(typed), 'm')]) expect(read.written).toStrictEqual(whole(clean));
    expect(inFile).toEqual(parseManifest(whole(clean), 'm'));
    expect(respeltManifest(whole(clean))).toStrictEqual(whole(clean));
  });

  test('gives the same stack', () => {
    expect(asConstructs(typed)).toBe(asConstructs(clean));
  });
});

test.each([...AMBIGUOUS, [{ revision: 2026.1 }, 'revision'], [{ revision: 2 ** 60 }, 'revision']] as const)(
  '%j is rejected',
  (part, subject) => {
    const findings = [expect.objectContaining({ code: 'bad-input', subject })];
    expect(() => parseManifest(whole(part), 'm')).toThrow(expect.objectContaining({ findings }));
  },
);

const YAML = 'version: "1"\nkind: Maintenance\nname: m\njob: { script: ls }\n';

test.each(['20261201', '1.10', '010', '2026-12-01', '1e3', '0x1F', '2.0', '12345678901234567890'])(
  'where text is due, YAML keeps %s as it was typed',
  (text) => {
    const fields = `revision: &r ${text}\nnodes: { names: ${text}, meta: { <<: { a: *r }, b: [${text}], c: True } }`;
    expect(readManifest(file('m.yaml', YAML + fields))).toMatchObject({
      revision: text,
      nodes: { names: [text], meta: { a: text, b: [text], c: 'True' } },
    });
  },
);

test("a jobspec's variables keep their types", () => {
  const job = { jobspec: 'job "a" {}', variables: { count: 2, on: 'yes' } };
  expect(readManifest(file('m.json', JSON.stringify({ ...BASE, job })))).toMatchObject({ job });
});

test("a Terraform value for a list is read once it is known, as any other's spelling is", () => {
  const excluded = (value: unknown) => {
    const stack = new TerraformStack(new App({ outdir: dir }), 'prod');
    const names = new TerraformVariable(stack, 'names', {}).stringValue;
    const { data } = new Template(stack, maintenanceSchema, { ...BASE, nodes: { all: true, exclude: { names } } });
    return parseManifest(
      fillPlaceholders(data, () => JSON.stringify(value)),
      'm',
    ).nodes.exclude?.names;
  };
  expect(excluded('db-1')).toEqual(['db-1']);
  const findings = [expect.objectContaining({ code: 'bad-input', subject: 'nodes.exclude.names' })];
  expect(() => excluded('db-1,db-2')).toThrow(expect.objectContaining({ findings }));
});

test.each(['create', 'destroy'])('one dependency stands for a list of it, in a drain on %s', (drainOn) => {
  const drain = (listed: boolean) =>
    synthesized((stack) => {
      const machine = new TerraformResource(stack, 'machine', { terraformResourceType: 'terraform_data' });
      return new NodeDrain(stack, 'run', {
        nodes: new NodeGroup(stack, 'nodes', { all: true }),
        drainOn: (listed ? drainOn : drainOn.toUpperCase()) as never,
        dependsOn: listed ? [machine] : machine,
      });
    });
  expect(drain(false)).toBe(drain(true));
});

test('flags take the same spellings', () => {
  expect(parseArguments('drain --on-skipped Warn --format JSON').options).toMatchObject({
    onSkipped: 'warn',
    format: 'json',
  });
  const policy = (...flags: string[]) => policyOf(parseArguments(['drain', ...flags]).options);
  expect(policy('--deadline', '1 hour', '--window', 'Friday-SAT/10pm-24:00', '--surge', 'All')).toEqual(
    policy('--deadline', '1h', '--window', 'fri,sat/22:00-00:00', '--surge', 'all'),
  );
});
