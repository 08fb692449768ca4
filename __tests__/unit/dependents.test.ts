import { summarizeJob } from '../../lib/clients/job-summary';
import { writesToNode, type Group } from '../../lib/model/cluster';
import type { Plan } from '../../lib/model/plan';
import { effectsOf, factsOf } from '../../lib/report/plan-summary';
import { Fleet } from './planner-support';

const groupWith = (task: object, group: object = {}): Group =>
  summarizeJob({ ID: 'db', TaskGroups: [{ Name: 'main', Tasks: [{ Name: 'work', ...task }], ...group }] }).groups[0]!;
const reading = (EmbeddedTmpl: string, more: object = {}) =>
  groupWith({ Templates: [{ EmbeddedTmpl, ...more }] }).reading;
const goesDown = (plan: Plan) => new Map(factsOf(plan, effectsOf(plan))).get('goes down');

test.each<[string, object, string[]]>([
  ['{{ range nomadService "db" }}{{ end }}', {}, ['nomad db']],
  ['{{- range nomadService 1 (env "NOMAD_ALLOC_ID") "db" -}}', {}, ['nomad db']],
  [
    '{{ with index (service "primary.db@east|any") 0 }}{{ connect `api` "any" | len }}',
    {},
    ['consul db', 'consul api'],
  ],
  ['{{ range nomadServices }}{{ range nomadService .Name }}', {}, ['nomad *']],
  ['{{ range service (env "UPSTREAM") }}', {}, ['consul *']],
  ['[[ range service "db" ]] {{ service "other" }}', { LeftDelim: '[[', RightDelim: ']]' }, ['consul db']],
  ['service "db" {{ key "service/db" }} {{ .service }} {{ $service }} {{/* service "db" */}}', {}, []],
  ['{{ nomadService "db" }}', { ChangeMode: 'signal' }, []],
  ['{{ nomadService "db" }}', { Once: true }, []],
])('the template %s with %j is restarted by %j', (text, more, expected) => {
  expect((reading(text, more)?.services ?? []).map(({ provider, name }) => `${provider} ${name}`)).toEqual(expected);
});

test.each([
  ['nomad', 'db', 'nomadService "db"', 'default', true],
  ['nomad', 'db', 'nomadService "db"', 'other', false],
  ['nomad', 'db', 'service "db"', 'default', false],
  ['consul', 'db', 'service "db"', 'other', true],
  ['consul', '${NOMAD_JOB_ID}-rw', 'service "db-rw"', 'default', true],
  ['consul', '${NOMAD_JOB_ID}-rw', 'service "cache-rw"', 'default', false],
  ['consul', 'db-${NOMAD_ALLOC_INDEX}', 'service "db-0"', 'default', true],
])('a %s service %s, read by %s in the namespace %s, has a reader: %s', (Provider, Name, call, namespace, expected) => {
  const { registers } = groupWith({ Services: [{ Provider, Name }] });
  const fleet = new Fleet('a b')
    .deploy('db', 'a', { group: { registers } })
    .deploy('web', 'b', { job: { namespace }, group: { reading: reading(`{{ ${call} }}`) } });

  expect(fleet.plan({}, 'a').codes.includes('restarts-reader')).toBe(expected);
});

describe('a system job', () => {
  const few = { constrained: true };
  const serves = { registers: [{ provider: 'nomad', name: 'ingress' } as const] };
  const two = (policy: object) => ({ policy: { canaryNodes: 0, ...policy } });

  test.each<[string, string, string, Partial<Group>, object, string]>([
    ['on one node of three', 'a b c', 'a', few, {}, 'default/edge'],
    ['that is left running', 'a b c', 'a', few, { policy: { ignoreSystemJobs: true } }, 'no service'],
    ['on two nodes that go in turn', 'a b c', 'a b', few, {}, 'no service'],
    ['on two nodes that go together', 'a b c', 'a b', few, two({ maxUnavailable: 2 }), 'default/edge'],
    ['on two nodes that may overlap', 'a b c', 'a c', few, two({ maxUnavailable: 2 }), 'perhaps default/edge'],
    ['on two nodes that are drained', 'a b c', 'a b', few, { kind: 'drain' }, 'default/edge'],
    ['that is the agent of the only node', 'a', 'a', few, {}, 'no service'],
    ['that registers a service on the only node', 'a', 'a', serves, {}, 'default/edge'],
  ])('%s', (_, nodes, on, group, input, expected) => {
    const plan = new Fleet(nodes).deploy('edge', on, { job: { type: 'system' }, group }).plan(input);

    expect([goesDown(plan), plan.codes.includes('system-job-down')]).toEqual([expected, expected !== 'no service']);
  });

  test('that goes down does not void a plan that was saved without the warning', () => {
    const fleet = new Fleet('a b').deploy('edge', 'a', { job: { type: 'system' }, group: few });
    const { settings, bounds } = fleet.plan();

    expect(fleet.plan({}, undefined, { review: { risks: [], settings, bounds } }).verdict).toBe('ready');
  });
});

test.each([
  ['containerd-driver', { mounts: [{ type: 'bind', source: '/srv/db', options: ['rbind', 'rw'] }] }, true],
  ['containerd-driver', { mounts: [{ type: 'bind', source: '/srv/db', options: ['rbind', 'ro'] }] }, false],
  ['singularity', { binds: ['/srv/db:/data'] }, true],
  ['exec2', { unveil: ['rwc:/srv/db'] }, true],
  ['exec2', { unveil: ['rx:/srv/bin', 'rw:/tmp'] }, false],
])('a task of %s with %j has local data: %s', (Driver, Config, expected) => {
  expect(writesToNode(groupWith({ Driver, Config }))).toBe(expected);
});

test.each([
  [{ Resources: { Cores: 2 } }, {}, true],
  [{}, { Networks: [{ Mode: 'cni/storage' }] }, true],
  [{}, { Networks: [{ DynamicPorts: [{ HostNetwork: 'public' }] }] }, true],
  [{ Resources: { Cores: 0 } }, { Networks: [{ Mode: 'bridge', DynamicPorts: [{ HostNetwork: 'default' }] }] }, false],
])('free room does not show a place for a task with %j in a group with %j: %s', (task, group, expected) => {
  expect(groupWith(task, group).constrained).toBe(expected);
});
