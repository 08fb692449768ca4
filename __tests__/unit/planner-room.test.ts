import { withEarlierDefaults } from '../../lib/manifest/policy';
import type { Group } from '../../lib/model/cluster';
import { demandsOn } from '../../lib/planner/demands';
import { isListed } from '../../lib/planner/globs';
import { fewestOpen } from '../../lib/planner/open-nodes';
import { healthyFloor } from '../../lib/planner/pace';
import { Fleet, manifestOf } from './planner-support';

const drain = (policy = {}) => ({ kind: 'drain', policy: { surge: 'singletons', ...policy } });

describe('room', () => {
  test.each([{ pool: 'gpu' }, { datacenter: 'far' }])(
    'on a node with %j is not counted as free for other work',
    (place) => {
      const freeIn = (fleet: Fleet) =>
        fleet.deploy('web', 'a', { job: { datacenters: ['dc1'] } }).plan({}, 'a').waves[0]?.room.free;
      const alone = freeIn(new Fleet('a b'));
      expect(alone?.memory).toBe(1000);
      expect(freeIn(new Fleet('a b').node('c', place))).toEqual(alone);
      expect(freeIn(new Fleet('a b c'))?.memory).toBe(2000);
    },
  );

  test('is refused for jobs that each fit elsewhere, but not together', () => {
    const fleet = new Fleet('a b').node('a', { memory: 2000 });
    for (const job of ['x', 'y']) fleet.deploy(job, 'a', { memory: 400 });
    expect(fleet.plan(drain(), 'a').verdict).toBe('ready');
    const plan = fleet.deploy('z', 'a', { memory: 400 }).plan(drain(), 'a');
    expect(plan.verdict).toBe('refused');
    expect(plan.findings[0]).toMatchObject({
      message: 'no room for default/z (group "main", 1 x 400 MB and 100 MHz) outside the drained nodes',
      details: ['the 1 open node has at most 200 MB of memory free, once the other moving work is placed'],
    });
  });

  test.each<[string, number, Partial<Group>]>([
    ['by size', 300, {}],
    ['by distinct_hosts', 100, { distinctHosts: 'group' }],
  ])('of a hundred nodes is used to the last copy, %s', (_, most, group) => {
    const codes = (copies: number) =>
      new Fleet(Array.from({ length: 100 }, (_, i) => `n${i}`).join(' '))
        .node('a', { memory: 100_000, cpu: 100_000 })
        .deploy('web', Array<string>(copies).fill('a').join(' '), { memory: 300, group })
        .plan(drain(), 'a').codes;
    expect([codes(most), codes(most + 1)]).toEqual([[], ['no-room']]);
  });

  test("adds up over a drain's waves, and not over those of a maintenance", () => {
    const fleet = new Fleet('a b c').deploy('web', 'a b', { memory: 600 });
    expect(fleet.plan(drain(), 'a b').waves.map((wave) => wave.room.fits)).toEqual([true, false]);
    expect(fleet.plan({}, 'a b').waves.map((wave) => wave.room.fits)).toEqual([true, true]);
  });

  test.each([
    ['in another pool', { pool: 'gpu' }],
    ['in another datacenter', { datacenter: 'us-1' }],
    ['cordoned', { eligible: false }],
    ['down', { status: 'down' }],
    ['short of CPU', { cpu: 50 }],
  ])('is not found on a node that is %s', (_, fields) => {
    const fleet = new Fleet('a b').deploy('solo', 'a', { job: { datacenters: ['dc*'] } });
    expect(fleet.plan(drain(), 'a').codes).toEqual([]);
    expect(fleet.node('b', fields).plan(drain(), 'a').codes).toEqual(['no-room']);
  });

  test('is not found on a node in Consul maintenance', () => {
    const inConsulMaintenance = new Map([['b', 'disk swap']]);
    expect(new Fleet('a b').deploy('solo', 'a').plan(drain(), 'a', { inConsulMaintenance }).codes).toEqual(['no-room']);
  });

  test('honours distinct_hosts, which allowUnplaced turns from a refusal into a warning', () => {
    const fleet = new Fleet('a b c').deploy('db', 'a b c', { group: { distinctHosts: 'group' } });
    expect(fleet.plan()).toMatchObject({ verdict: 'refused', codes: ['no-room'] });
    const plan = fleet.plan({ policy: { allowUnplaced: ['db'] } });
    expect(plan).toMatchObject({ verdict: 'ready', codes: ['runs-short'] });
    expect(plan.waves[0]!.moves).toEqual([{ job: 'default/db', group: 'main', allocations: 1, method: 'short' }]);
  });

  test('goes first to the jobs that may not run short', () => {
    const fleet = new Fleet('a b')
      .node('a', { memory: 2000 })
      .deploy('cache', 'a', { memory: 900 })
      .deploy('web', 'a', { memory: 500 });
    expect(fleet.plan(drain({ allowUnplaced: ['cache'] }), 'a')).toMatchObject({
      verdict: 'ready',
      codes: ['runs-short'],
    });
  });
});

describe('the waiting nodes', () => {
  test('under the earlier defaults are cordoned only if the other nodes hold the work and no system job runs', () => {
    const fleet = () => new Fleet('a b c').deploy('web', 'a b', { memory: 400 });
    const earlier = { manifest: withEarlierDefaults(manifestOf()) };
    expect(fleet().plan({}, 'a b').cordon.mode).toBe('brief');
    expect(fleet().plan({}, 'a b', earlier).cordon.mode).toBe('group');
    expect(fleet().node('c', { memory: 500 }).plan({}, 'a b', earlier).cordon).toEqual({
      mode: 'wave',
      why: expect.stringContaining('cannot hold'),
    });
    const withSystem = fleet().deploy('logs', 'b', { job: { type: 'system' } });
    expect(withSystem.plan({}, 'a b', earlier).cordon).toEqual({
      mode: 'wave',
      why: expect.stringContaining('default/logs'),
    });
    expect(withSystem.plan(drain(), 'a b').cordon.mode).toBe('group');
  });

  test.each([
    [100, 1],
    [600, 3],
  ])('are left open as few as a wave of 3 x %i MB needs', (memory, open) => {
    const fleet = new Fleet('a b c d e f').node('a', { memory: 2000 }).deploy('web', 'a a a', { memory });
    const situation = fleet.situation();
    const [wave, waiting] = [situation.matched.slice(0, 1), situation.matched.slice(1)];
    expect(fewestOpen(situation, demandsOn(fleet, situation.manifest.policy, wave), wave, waiting).open).toBe(open);
  });
});

describe('a singleton', () => {
  const planned = (policy: object, options = {}) => {
    const plan = new Fleet('a b').deploy('solo', 'a', options).plan({ policy }, 'a');
    return [plan.waves[0]!.moves[0]!.method, ...plan.codes];
  };
  const surge = 'singletons';

  test.each([
    ['has a gap by default', {}, {}, ['gap', 'gap']],
    ['is surged by policy', { surge }, {}, ['surge']],
    ['is surged by its meta', {}, { group: { terms: { surge: true, actions: [], faults: [] } } }, ['surge']],
    [
      'is spared by its meta',
      { surge },
      { group: { terms: { surge: false, actions: [], faults: [] } } },
      ['gap', 'gap'],
    ],
    [
      'is spared by neverSurge, whatever its meta',
      { neverSurge: ['default/*'] },
      { group: { terms: { surge: true, actions: [], faults: [] } } },
      ['gap', 'gap'],
    ],
    ['with a single-writer volume is never surged', { surge }, { group: { singleWriterVolume: true } }, ['gap', 'gap']],
    ['with a migrating disk is never surged', { surge }, { group: { disk: 'migrating' } }, ['gap', 'gap']],
    ['with a sticky disk is refused', { surge }, { group: { disk: 'sticky' } }, ['gap', 'disk-left-behind', 'gap']],
    ['with max_parallel 0 is refused', {}, { group: { maxParallel: 0 } }, ['gap', 'immovable', 'gap']],
  ])('%s', (_, policy, options, expected) => {
    expect(planned(policy, options)).toEqual(expected);
  });
});

test.each([
  [1, 1, 0],
  [2, 1, 1],
  [2, 2, 1],
  [5, 2, 3],
  [3, 9, 1],
])('a group of %i with max_parallel %i keeps %i healthy', (size, maxParallel, floor) => {
  expect(healthyFloor({ maxParallel } as Group, size)).toBe(floor);
});

test.each([
  ['web', 'prod', 'web', true],
  ['web*', 'webshop', 'db', false],
  ['prod/*', 'prod', 'report/periodic-1', true],
  ['report*', 'prod', 'report/periodic-1', true],
  ['*/db', 'prod', 'db', true],
  ['!web', 'prod', 'db', false],
  ['a(b', 'prod', 'a(b', true],
])('the pattern %s on %s/%s is %s', (pattern, namespace, jobId, expected) => {
  expect(isListed([pattern], { namespace, jobId })).toBe(expected);
});

describe('the mirror', () => {
  const one = () => {
    const fleet = new Fleet('a').deploy('web', 'a');
    return { fleet, running: fleet.allocationsOn('a')[0]! };
  };

  test('does not let a slow answer bring back an ended allocation', () => {
    const { fleet, running } = one();
    fleet.hear({ ...running, clientStatus: 'complete', modifyIndex: 9 });
    fleet.hear({ ...running, modifyIndex: 8 });
    expect(fleet.allocationsOn('a')).toEqual([]);
  });

  test("takes a copy's version from a list, though an event of the same age came first", () => {
    const { fleet, running } = one();
    const copy = { ...running, id: 'new', job: 'default/unread' };
    fleet.hear({ ...copy, jobVersion: undefined });
    fleet.hear({ ...copy, jobVersion: 3 }, 'list');
    expect(fleet.allocation('new')?.jobVersion).toBe(3);
  });

  test('keeps a stop, a size and a type that later news leaves out', () => {
    const { fleet, running } = one();
    fleet.markLeaving(running.id);
    fleet.hear({ ...running, jobType: '', cpu: 0, memory: 0, modifyIndex: 9 });
    expect(fleet.allocationsOn('a')).toMatchObject([{ wanted: false, leaving: true, jobType: 'service', memory: 100 }]);
  });
});
