import type { Consul, ConsulScope } from '../../lib/clients/consul';
import type { JobDocument } from '../../lib/clients/job-document';
import { summarizeJob } from '../../lib/clients/job-summary';
import { Nomad } from '../../lib/clients/nomad';
import type { Transport } from '../../lib/clients/transport';
import { ConsulView } from '../../lib/cluster/consul-view';
import { Health } from '../../lib/cluster/health';
import type { View } from '../../lib/cluster/view';
import { healthyIn } from '../../lib/executor/workloads/pacing';
import { systemClock } from '../../lib/model/clock';
import type { Allocation, Group } from '../../lib/model/cluster';
import { Random } from '../support/simulator/random';
import { Fleet } from './planner-support';

const Checks = [{ Name: 'alive' }, { Name: 'primary of ${NOMAD_JOB_NAME} (rw)', OnUpdate: 'ignore' }];

const consulWith = (of: (id: string, scope: ConsulScope) => Promise<unknown>) =>
  Object.assign(new ConsulView({} as Consul, {} as Nomad, systemClock), {
    checks: { of },
    recentForeignMaintenance: async () => new Map(),
  });

async function stateOf(Provider: string, failing: string[], fields: Partial<Allocation> = {}, laterMs = 10_000) {
  const job: JobDocument = { TaskGroups: [{ Name: 'main', Tasks: [], Services: [{ Provider, Checks }] }] };
  const results = ['alive', 'primary of db (rw)'].map((Check) => [
    Check,
    {
      Check,
      Status: failing.includes(Check) ? 'failure' : 'success',
      Mode: Check === 'alive' ? 'healthiness' : 'readiness',
    },
  ]);
  const body = Buffer.from(JSON.stringify(Object.fromEntries(results)));
  const transport = { send: async () => ({ status: 200, headers: {}, body }) } as unknown as Transport;
  const own = ['alive', 'primary of db (rw)'].map((name) => ({
    name,
    status: failing.includes(name) ? 'critical' : 'passing',
  }));
  const consul = consulWith(async () => ({ own }));
  let now = 0;
  const clock = { ...systemClock, now: () => now };
  const fleet = new Fleet('a').deploy('db', 'a');
  const nomad = new Nomad({ address: 'http://nomad.invalid', transport }, systemClock);
  const health = new Health(nomad, fleet as unknown as View, clock, consul);
  const allocation = { ...fleet.allocationsOn('a')[0]!, startedHealthy: true, ...fields };
  const group = summarizeJob(job).groups[0]!;
  await health.of(allocation, group);
  now = laterMs;
  return (await health.of(allocation, group)).state;
}

describe.each(['nomad', 'consul'])('a copy with %s checks', (provider) => {
  test.each<[string, string[], Partial<Allocation>, string]>([
    ['that all pass', [], {}, 'healthy'],
    ['that has broken since it started', ['alive'], {}, 'down'],
    ['that fails only a check with on_update = "ignore"', ['primary of db (rw)'], {}, 'healthy'],
    ['that has recovered since a bad start', [], { startedHealthy: false }, 'healthy'],
    ['that has not yet been judged', [], { startedHealthy: undefined }, 'unproven'],
    ['beside a restarting sidecar', [], { restarting: true }, 'unproven'],
    [
      'beside a sidecar that has restarted since the start',
      [],
      { restarting: true, startedHealthy: false },
      'unproven',
    ],
    ['that is pending', [], { clientStatus: 'pending' }, 'down'],
  ])('%s', async (_, failing, fields, state) => {
    expect(await stateOf(provider, failing, fields)).toBe(state);
  });

  test('that gets no verdict is healthy once it has passed for its min_healthy_time, and a little more', async () => {
    expect(await stateOf(provider, [], { startedHealthy: undefined }, 13_000)).toBe('healthy');
    expect(await stateOf(provider, [], { startedHealthy: false }, 9000)).toBe('unproven');
  });
});

test("Consul checks are read in the node's datacenter and partition, and in the group's namespace", async () => {
  const job: JobDocument = {
    TaskGroups: [
      { Name: 'main', Tasks: [], Consul: { Namespace: 'shop' }, Services: [{ Checks: [{ Name: 'alive' }] }] },
    ],
  };
  const of = jest.fn(async (_: string, { dc, partition, ns }: ConsulScope) => ({
    own: `${dc} ${partition} ${ns}` === 'east blue shop' ? [{ name: 'alive', status: 'critical' }] : [],
  }));
  const fleet = Object.assign(new Fleet('a').deploy('db', 'a'), {
    factsOf: async () => ({ consul: { name: 'a', datacenter: 'east', partition: 'blue' } }),
  });
  const consul = consulWith(of);
  const health = new Health({} as Nomad, fleet as unknown as View, systemClock, consul);

  expect(await health.of(fleet.allocationsOn('a')[0]!, summarizeJob(job).groups[0]!)).toMatchObject({ state: 'down' });
});

test.each([
  [{}, 2],
  [{ DisableDefaultTCPCheck: true }, 1],
])(
  "a Connect service with no check of its own is unproven without its sidecar's: %j",
  async (SidecarService, checks) => {
    const job: JobDocument = { TaskGroups: [{ Name: 'main', Tasks: [], Services: [{ Connect: { SidecarService } }] }] };
    const fleet = Object.assign(new Fleet('a').deploy('db', 'a'), { factsOf: async () => undefined });
    const stateWith = async (passing: number): Promise<string> => {
      const own = Array(passing).fill({ name: 'sidecar', status: 'passing' });
      const consul = consulWith(async () => ({ own }));
      const health = new Health({} as Nomad, fleet as unknown as View, systemClock, consul);
      return (await health.of({ ...fleet.allocationsOn('a')[0]!, startedHealthy: true }, summarizeJob(job).groups[0]!))
        .state;
    };

    expect([await stateWith(checks - 1), await stateWith(checks)]).toEqual(['unproven', 'healthy']);
  },
);

test.each<[string, Partial<Group>, Partial<Allocation>, number]>([
  ["with no verdict after migrate's time, and a little more", {}, {}, 33],
  ["with a deployment's verdict after migrate's time", {}, { inDeployment: true, startedHealthy: true }, 30],
  ['at once by a verdict outside a deployment', {}, { startedHealthy: true }, 1],
  ['at once if both blocks agree', { migrateHealthyMs: 1000 }, { inDeployment: true, startedHealthy: true }, 1],
])('a new copy is healthy %s', async (_, fields, verdict, seconds) => {
  const fleet = new Fleet('a').deploy('db', 'a', {
    group: { minHealthyMs: 1000, migrateHealthyMs: 30_000, ...fields },
  });
  let now = 0;
  const health = new Health({} as Nomad, fleet as unknown as View, { ...systemClock, now: () => now });
  const [old] = fleet.allocationsOn('a');
  const copy = { ...old!, id: 'new', inDeployment: verdict.inDeployment };
  const isHealthy = async () => healthyIn(await health.census('default/db', fleet.job('default/db')!.groups[0]!)) === 1;
  fleet.hear({ ...old!, wanted: false, modifyIndex: 100 });
  fleet.hear({ ...copy, clientStatus: 'pending', modifyIndex: 101 });
  fleet.hear({ ...copy, modifyIndex: 102 });

  expect(await isHealthy()).toBe(false);
  now = 1000;
  fleet.hear({ ...copy, ...verdict, modifyIndex: 103 });

  while (now < 60_000 && !(await isHealthy())) now += 1000;

  expect(now).toBe(seconds * 1000);
});

test.each([
  [{ InitialStatus: 'passing' }, 32],
  [{ InitialStatus: 'passing', FailuresBeforeCritical: 2 }, 64],
  [{ InitialStatus: 'critical' }, 10],
])('a new copy with the check %j is healthy after %i s', async (fields, seconds) => {
  const Checks = [{ Name: 'alive', Interval: 30e9, Timeout: 2e9, ...fields }];
  const document = { Name: 'main', Tasks: [], Migrate: { MinHealthyTime: 10e9 }, Services: [{ Checks }] };
  const group = summarizeJob({ TaskGroups: [document] }).groups[0]!;
  const fleet = new Fleet('a').deploy('db', 'a', { group });
  let now = 0;
  const consul = consulWith(async () => ({ own: [{ name: 'alive', status: 'passing' }] }));
  const health = new Health({} as Nomad, fleet as unknown as View, { ...systemClock, now: () => now }, consul);
  const copy = { ...fleet.allocationsOn('a')[0]!, id: 'new', startedHealthy: undefined };
  fleet.hear({ ...fleet.allocationsOn('a')[0]!, wanted: false, modifyIndex: 100 });
  fleet.hear({ ...copy, clientStatus: 'pending', modifyIndex: 101 });
  fleet.hear({ ...copy, modifyIndex: 102 });
  now = 10_000;
  fleet.hear({ ...copy, startedHealthy: true, modifyIndex: 103 });

  while (now < 90_000 && healthyIn(await health.census('default/db', group)) === 0) now += 1000;

  expect(now).toBe(seconds * 1000);
});

test('a copy whose Nomad check has not run yet may be serving, so it does not go for free', async () => {
  const job: JobDocument = { TaskGroups: [{ Name: 'main', Tasks: [], Services: [{ Provider: 'nomad', Checks }] }] };
  const body = Buffer.from(JSON.stringify({ id: { Check: 'alive', Status: 'pending', Mode: 'healthiness' } }));
  const transport = { send: async () => ({ status: 200, headers: {}, body }) } as unknown as Transport;
  const fleet = new Fleet('a').deploy('db', 'a');
  const nomad = new Nomad({ address: 'http://nomad.invalid', transport }, systemClock);
  const health = new Health(nomad, fleet as unknown as View, systemClock);

  const { state } = await health.of(fleet.allocationsOn('a')[0]!, summarizeJob(job).groups[0]!);

  expect(state).toBe('unproven');
});

test('a census agrees with a look at every copy, whatever has happened to the copies and their nodes', async () => {
  const nodes = ['a', 'b', 'c'];
  const fleet = new Fleet(nodes.join(' ')).deploy('db', 'a a b b c c', { group: { tasks: ['work'] } });
  const health = new Health({} as Nomad, fleet as unknown as View, { ...systemClock, now: () => 0 });
  const group = fleet.job('default/db')!.groups[0]!;
  const copies = fleet.allocationsOf('default/db');
  const chance = new Random(1);
  const changes: Partial<Allocation>[] = [
    ...Array<object>(6).fill({}),
    { startedHealthy: undefined },
    { startedHealthy: false },
    { restarting: true },
    { pendingTasks: ['work'] },
    { wanted: false },
    { clientStatus: 'pending' },
    { clientStatus: 'failed' },
  ];
  const counted = new Set<number>();

  for (let index = 100; index < 2000; index++) {
    if (index % 7 === 0) fleet.node(chance.pick(nodes)!, { status: chance.pick(['ready', 'ready', 'disconnected']) });
    else fleet.hear({ ...chance.pick(copies)!, startedHealthy: true, ...chance.pick(changes), modifyIndex: index });
    const all = await health.ofGroup('default/db', group);
    const named = all.slice(0, index % 3).map(({ allocation }) => allocation);
    const { conditions, alsoHealthy } = await health.census('default/db', group, named);

    const listed = new Set(conditions.map(({ allocation }) => allocation));
    const rest = all.filter(({ allocation }) => !listed.has(allocation));
    expect(all).toEqual(expect.arrayContaining([...conditions]));
    expect(named.filter((each) => !listed.has(each))).toEqual([]);
    expect(rest.map(({ state }) => state)).toEqual(Array<string>(alsoHealthy).fill('healthy'));
    expect(conditions.length + alsoHealthy).toBe(all.length);
    counted.add(alsoHealthy);
  }
  expect(counted.size).toBeGreaterThan(4);
});
