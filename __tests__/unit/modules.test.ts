import { z } from 'zod';
import { inSnakeCase, propsOfVariables, snakeCase } from '../../lib/cli/terraform/module-variables';
import { HOOK_ENV, RESOURCE_ID } from '../../lib/manifest/hook-protocol';
import { drainSchema, maintenanceSchema } from '../../lib/manifest/manifest';
import { Invalid } from '../../lib/manifest/validate';
import { badInput } from '../../lib/model/finding';
import { read } from '../support/examples';

/** The names of a prop's own props, however deep. */
function namesIn(schema: z.ZodType): string[] {
  const names: string[] = [];
  JSON.stringify(z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' }), (key, value: object) => {
    if (key === 'properties') names.push(...Object.keys(value));
    return value;
  });
  return names.map(snakeCase);
}

describe.each([
  ['maintenance', maintenanceSchema],
  ['node-drain', drainSchema],
])('the module %s', (module, schema) => {
  const file = (name: string) => read(`terraform/${module}/${name}.tf`);
  const blocks = (file('shared-variables') + file('variables')).matchAll(/^variable "(\w+)" \{\n(.*?)^\}/gms);
  const variables = new Map([...blocks].map(([, name, body]) => [name!, body!]));
  const props = Object.entries<z.ZodType>(schema.shape).filter(([prop]) => prop !== 'version' && prop !== 'kind');
  const names = props.map(([prop]) => snakeCase(prop)).sort();

  test('has a variable for each prop, and hands each to the executor', () => {
    expect([...variables.keys()].sort()).toEqual([...names, 'after'].sort());
    const [, settings = ''] = /^ {2}settings = \{\n(.*?)\}/ms.exec(file('main')) ?? [];
    expect([...settings.matchAll(/(\w+) += var\.\1\n/g)].map(([, name]) => name).sort()).toEqual(names);
  });

  test('gives each variable a type and a description, and requires what a manifest requires', () => {
    for (const body of variables.values()) expect(body).toMatch(/^ {2}description += .*^ {2}type += /ms);
    const required = [...variables].filter(([, body]) => !/^ {2}default +=/m.test(body)).map(([name]) => name);
    expect(required).toEqual(module === 'maintenance' ? ['name', 'nodes', 'job'] : ['name', 'nodes']);
  });

  test('names every attribute in the description of its variable', () => {
    const criteria = new Set(namesIn(schema.shape.nodes));
    expect(criteria).toContain('node_pools');
    const missing = props.flatMap(([prop, shape]) =>
      namesIn(shape)
        .filter((name) => prop === 'nodes' || !criteria.has(name))
        .filter((name) => !new RegExp(`\\b${name}\\b`).test(variables.get(snakeCase(prop))!))
        .map((name) => `${prop}.${name}`),
    );
    expect(missing).toEqual([]);
  });

  test('has no object type, from which Terraform would drop a misspelt attribute', () => {
    for (const body of variables.values()) expect(body).not.toMatch(/^ {2}type += .*object/m);
  });

  test('speaks the protocol of the hooks', () => {
    const used = file('main').match(/NOMAD_MAINTENANCE_HOOK_\w+/g)!;
    expect(Object.values(HOOK_ENV)).toEqual(expect.arrayContaining(used));
    expect(file('main')).toContain(`"${RESOURCE_ID}"`);
  });
});

test("the modules ask for the package's version of the command", () => {
  const { version } = JSON.parse(read('package.json')) as { version: string };
  expect(read('terraform/from-path.sh').split('\n')).toContain(`version=${version}`);
});

test('both modules have the same shared variables', () => {
  expect(read('terraform/node-drain/shared-variables.tf')).toBe(read('terraform/maintenance/shared-variables.tf'));
});

describe("a module's variables", () => {
  test("become props, without nulls, and keep the user's own keys", () => {
    const own = { my_key: 'a', MyKey: 'b' };
    const variables = {
      on_skipped: null,
      nodes: { meta: own, exclude: { node_pools: ['a_b'], attributes: own } },
      policy: { checks: [{ prometheus: { token_env: 'A_B' } }], max_duration: null },
      job: { env: own, variables: { a_b: { c_d: null } }, jobspec: { TaskGroups: [] } },
    };
    expect(propsOfVariables(variables)).toStrictEqual({
      nodes: { meta: own, exclude: { nodePools: ['a_b'], attributes: own } },
      policy: { checks: [{ prometheus: { tokenEnv: 'A_B' } }] },
      job: variables.job,
    });
  });

  test('are refused in camel case, which the triggers would not follow', () => {
    expect(() => propsOfVariables({ job: { scriptFile: 'a.sh' } })).toThrow(/"job\.scriptFile" is not a known option/);
  });

  test('are named as they are spelt, while values and paths stay as they were given', () => {
    const message = 'prod/myRun: policy.waveInterval cannot go with onDeadline (got "verySoon")';
    const remedy = 'did you mean maxUnavailable?';
    const complaint = { field: 'policy.waveInterval', fault: 'cannot go with onDeadline', got: '"verySoon"', remedy };
    for (const error of [badInput('', message, remedy), new Invalid([complaint], 'prod/myRun')]) {
      expect(inSnakeCase(error)).toMatchObject([
        {
          message: 'prod/myRun: policy.wave_interval cannot go with on_deadline (got "verySoon")',
          remedy: 'did you mean max_unavailable?',
        },
      ]);
    }
  });

  test("leave the run's name, and a value that was cut short, as they were given", () => {
    const error = new Invalid([{ field: 'onSkipped', fault: 'is wrong', got: '"veryLong...' }], 'myRun');
    expect(inSnakeCase(error)[0]?.message).toBe('myRun: on_skipped is wrong (got "veryLong...)');
  });
});
