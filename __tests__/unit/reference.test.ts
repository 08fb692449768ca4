// A prop is described once, in the comment on its type. All else is made from that, or held to it here.
import Ajv from 'ajv';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { referenceFiles } from '../../dev/reference/files';
import { propsOf, type Row, rowsOf, valueOf } from '../../dev/reference/props';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { flagOf, policyOptions } from '../../lib/cli/options';
import { policyOf } from '../../lib/cli/policy-flags';
import { camelCase } from '../../lib/cli/terraform/module-variables';
import { JOB_DEFAULTS } from '../../lib/manifest/job';
import { parseManifest } from '../../lib/manifest/manifest';
import { readManifest } from '../../lib/manifest/manifest-file';
import { read } from '../support/examples';
import { AMBIGUOUS, BASE, SPELLINGS } from '../support/spellings';
import { parseArguments } from './cli-support';

test.each(Object.entries(referenceFiles()))('%s is as `npm run reference` writes it', (file, text) => {
  expect(read(file)).toBe(text);
});

const filesIn = (folder: string) => readdirSync(join(PROJECT_ROOT, folder)).map((file) => `${folder}/${file}`);

describe('the JSON Schema', () => {
  const schema = JSON.parse(read('manifest.schema.json'));
  const check = new Ajv({ allErrors: true, strictTypes: false }).compile(schema);
  const faultsOf = (manifest: unknown) => (check(manifest) ? [] : check.errors!);

  test.each(filesIn('examples/manifests'))('is named by %s, and accepts it as the product does', (file) => {
    const [, path = ''] = /(?:yaml-language-server: \$schema=|"\$schema": ")([\w./]+)/.exec(read(file)) ?? [];
    expect(join(file, '..', path)).toBe('manifest.schema.json');
    expect(faultsOf(parse(read(file)))).toEqual([]);
    expect(readManifest(join(PROJECT_ROOT, file))).toMatchObject({ version: 1 });
  });

  test('accepts every manifest in the manual, and every part of one', () => {
    const props = propsOf('MaintenanceProps').map(({ name }) => name);
    const manifests = ['README.md', ...filesIn('docs').filter((file) => file.endsWith('.md'))]
      .flatMap((page) => [...read(page).matchAll(/^```(?:yaml|json)\n(.*?)^```/gms)])
      .filter(([, block = '']) => new RegExp(`^(${props.join('|')}|kind):|"kind":`, 'm').test(block))
      .map(([, block = '']) => parse(block))
      .map((fields) => ('version' in fields ? fields : { ...BASE, ...fields }));
    expect(manifests.length).toBeGreaterThan(5);
    expect(manifests.flatMap(faultsOf)).toEqual([]);
  });

  test.each(SPELLINGS)('accepts %j', (typed, clean) => {
    expect([typed, clean].flatMap((part) => faultsOf({ ...BASE, ...part }))).toEqual([]);
  });

  test.each(AMBIGUOUS)('rejects %j', (part) => {
    expect(faultsOf({ ...BASE, ...part })).not.toEqual([]);
  });

  test.each([
    [{ polcy: {} }, 'polcy'],
    [{ reason: 'only a drain has one' }, 'reason'],
    [{ nodes: { all: true, exclude: { exclude: { name: 'a' } } } }, 'name'],
    [{ policy: { window: [{ start: '1:00', end: '2:00', timezone: 'UTC' }] } }, 'timezone'],
    [{ job: { script: 'ls', reboot: { wen: 'true' } } }, 'wen'],
  ])('rejects the key in %j', (part, additionalProperty) => {
    expect(faultsOf({ ...BASE, ...part }).map(({ params }) => params)).toContainEqual({ additionalProperty });
  });

  test('describes every prop', () => {
    const fields = Object.values<{ properties?: object }>(schema.definitions).flatMap((each) =>
      Object.entries(each.properties ?? {}),
    );
    expect(fields.length).toBeGreaterThan(100);
    expect(fields.filter(([, { description }]) => !description)).toEqual([]);
  });
});

describe('a stated default', () => {
  const { job, ...drain } = { ...BASE, kind: 'drain' };
  const FULL = {
    ...BASE,
    policy: { checks: [{ name: 'a', command: 'ls' }] },
    waitFor: { nodes: { all: true } },
    notify: [{ urlEnv: 'A' }],
    job: { ...job, prepare: 'ls', reboot: {} },
  };
  const under = (prop: string, kind: string) => rowsOf(propsOf(kind), `${prop}.`);
  const cases = [
    ...[...rowsOf(propsOf('MaintenanceProps')), ...under('job', 'MaintenanceJobProps')].map((row) => ({
      ...row,
      base: FULL,
    })),
    ...under('policy', 'DrainPolicyProps').map((row) => ({ ...row, base: FULL })),
    ...rowsOf(propsOf('NodeDrainProps').filter(({ owner }) => owner !== 'RunProps')).map((row) => ({
      ...row,
      base: drain,
    })),
  ].filter(({ literal, name }) => literal && name !== 'dependsOn');

  /** Where the schema leaves a prop out, this is what the code that reads it assumes. */
  const ASSUMED: Record<string, unknown> = {
    ...{ accept: [], notify: [], 'notify.output': false, runBy: 'deploy', state: 'applied', drain: true },
    ...{ 'job.variables': {}, 'job.reboot': false, 'job.aheadAtOnce': JOB_DEFAULTS.aheadAtOnce, 'job.runOn': 'node' },
  };
  type Tree = Record<string, unknown>;
  const parentOf = (tree: object, { path }: Row) =>
    path
      .split('.')
      .slice(0, -1)
      .reduce((part, key) => [part[key]].flat()[0] as Tree, tree as Tree);

  test.each(cases)('of $path, $literal, is the one that applies', ({ base, ...row }) => {
    const readWith = (value: unknown) => {
      const manifest = JSON.parse(JSON.stringify(base));
      parentOf(manifest, row)[row.name] = value;
      return parentOf(parseManifest(manifest, 'm'), row)[row.name];
    };
    const [stated, unset] = [valueOf(row.literal!), readWith(undefined)];
    if (unset === undefined) expect(stated).toEqual(ASSUMED[row.path]);
    else expect(readWith(stated)).toEqual(unset);
  });

  test.each([
    ['maintenance', 'MaintenanceProps'],
    ['node-drain', 'NodeDrainProps'],
  ])('is that of the variable in the module %s', (module, kind) => {
    const text = ['shared-variables', 'variables'].map((file) => read(`terraform/${module}/${file}.tf`)).join('');
    const variables = [...text.matchAll(/^variable "(\w+)" \{\n(?: .*\n|\n)*? {2}default += (?!null)(.*)/gm)].filter(
      ([, name]) => name !== 'after',
    );
    expect(variables.length).toBeGreaterThan(3);
    for (const [, name = '', value] of variables) {
      const { literal } = propsOf(kind).find((prop) => prop.name === camelCase(name))!;
      expect([name, value]).toEqual([name, literal?.replaceAll("'", '"')]);
    }
  });
});

describe.each(propsOf('DrainPolicyProps'))("the flag for the policy's $name", ({ name, literal }) => {
  const flag = { blackouts: '--blackout', checks: '--check-command' }[name] ?? flagOf(name);
  const option = policyOptions().find(({ long }) => long === flag);
  const { anyOf = [] } = JSON.parse(read('manifest.schema.json')).definitions.DrainPolicyProps.properties[name];
  const choices: string[] = anyOf[0]?.enum ?? [];

  test('names its choices and its default', () => {
    const help = option!.description;
    expect(choices.filter((choice) => !help.includes(choice))).toEqual([]);
    const [, stated] = /\(default: (.*)\)/.exec(help) ?? [];
    const read = (...flags: string[]) => policyOf(parseArguments(['drain', ...flags]).options)[name as 'deadline'];
    if (stated) expect(read(flag, stated)).toEqual(read());
    if (stated && literal) expect(stated).toBe(String(valueOf(literal)));
  });
});
