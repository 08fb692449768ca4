import { runAction } from '../../lib/clients/actions';
import { Http } from '../../lib/clients/http';
import { summarizeJob } from '../../lib/clients/job-summary';
import type { Transport } from '../../lib/clients/transport';
import { firstMissing } from '../../lib/cluster/disk-listing';
import { systemClock } from '../../lib/model/clock';
import type { Allocation } from '../../lib/model/cluster';
import { ownerFindings, ownerWindowFindings } from '../../lib/planner/owner-findings';
import { Fleet } from './planner-support';

function groupOf(Meta: object, { job = {}, task = {} } = {}) {
  const TaskGroups = [{ Name: 'main', Meta: { ...Meta }, Tasks: [{ Name: 'db', ...task }] }];
  return summarizeJob({ ID: 'db', TaskGroups, ...job }).groups[0]!;
}
const termsOf = (...args: Parameters<typeof groupOf>) => groupOf(...args).terms;

describe('reading the terms', () => {
  test.each([
    ...['true', 'True', ' YES ', 'on', '1'].map((text) => [text, true] as const),
    ...['false', 'False', 'no', 'OFF', '0'].map((text) => [text, false] as const),
  ])('%j is %s', (text, expected) => {
    expect(termsOf({ maintenance_stay: text, maintenance_surge: text })).toMatchObject({
      stay: expected,
      surge: expected,
      faults: [],
    });
  });

  test("a group's meta overrides its job's, and an empty value takes a term back", () => {
    const job = { Meta: { maintenance_set: 'a', maintenance_stay: 'true', maintenance_window: '01:00-02:00' } };
    expect(termsOf({ maintenance_set: 'b', maintenance_window: '' }, { job })).toEqual({
      set: 'b',
      stay: true,
      actions: [],
      faults: [],
    });
  });

  test.each([
    ['sat,sun 22:00-04:00 Europe/Berlin', ['sat sun 22:00 04:00 Europe/Berlin']],
    ['Saturday, SUN  22:00 – 24:00 utc', ['sat sun 22:00 00:00 utc']],
    ['Fri-Mon 1:00-2:00; wed 03:00-04:00;', ['fri sat sun mon 1:00 2:00 UTC', 'wed 03:00 04:00 UTC']],
    ['22:00-04:00 America/Port-au-Prince', ['mon tue wed thu fri sat sun 22:00 04:00 America/Port-au-Prince']],
  ])('the window %j', (maintenance_window, expected) => {
    const windows = termsOf({ maintenance_window })?.windows ?? [];
    expect(windows.map(({ days, start, end, timeZone }) => [...days, start, end, timeZone].join(' '))).toEqual(
      expected,
    );
  });

  test.each<[object, object]>([
    ...[
      'weekends',
      's 01:00-02:00',
      '22-04',
      '25:00-26:00',
      '01:00-02:00 BST',
      '01:00-02:00 Europe/Berln',
      '01:00-02:00; soon',
      ';',
      'sat '.repeat(100_000),
    ].map((maintenance_window): [object, object] => [{ maintenance_window }, {}]),
    [{ maintenance_stay: 'maybe' }, {}],
    [{ maintenance_set: '${NOMAD_JOB_ID}' }, {}],
    [{ maintenance_set: 'a' }, { job: { Type: 'system' } }],
    ...[
      'maintenance-stay',
      'MAINTENANCE_SET',
      'maintenanceWindow',
      'maintainance_window',
      'maintenance_windows',
      'maintenance_stya',
      'maintenance_may_stop',
    ].map((key): [object, object] => [{ [key]: 'true' }, {}]),
    [{}, { task: { Meta: { maintenance_stay: 'true' } } }],
    [{}, { task: { Actions: [{ Name: 'maintenance-maystop' }] } }],
    [{}, { task: { Actions: [{ Name: 'maintenance-pre-stop' }] } }],
    [{}, { task: { Actions: [{ Name: 'maintenance-may-stop' }], Lifecycle: { Hook: 'prestart' } } }],
  ])('case %# is a fault', (meta, more) => {
    expect(termsOf(meta, more)?.faults).toHaveLength(1);
  });

  test("other names are the owner's own, and batch work has no terms", () => {
    const own = ['team', 'start', 'state', 'sla', 'day', 'mode', 'contact', 'user'].map((word) => [
      `maintenance_${word}`,
      'x',
    ]);
    expect(
      termsOf(Object.fromEntries([...own, ['set', 'x'], ['window', 'x']]), {
        task: { Actions: [{ Name: 'maintenance' }] },
      }),
    ).toBeUndefined();
    expect(termsOf({ maintenance_stay: 'maybe' }, { job: { Type: 'batch' } })).toBeUndefined();
  });
});

describe('the plan', () => {
  const SATURDAY_NOON = Date.parse('2026-12-05T12:00:00Z');
  const fleetWith = (...metas: object[]) =>
    metas.reduce<Fleet>((fleet, meta, i) => fleet.deploy(`job-${i}`, 'a', { group: groupOf(meta) }), new Fleet('a b'));
  function findingsOf(fleet: Fleet, input: object = {}, select = 'a') {
    const situation = fleet.situation(input, select);
    const all = [
      ...ownerFindings(situation, situation.matched),
      ...ownerWindowFindings(situation, situation.matched, SATURDAY_NOON),
    ];
    return all.filter(({ code }) => code !== 'owner-terms').map(({ severity, code }) => `${severity} ${code}`);
  }

  test('refuses a term that cannot be read, for the nodes that run its job', () => {
    const fleet = fleetWith({ maintenance_stay: 'maybe' });
    expect(findingsOf(fleet)).toEqual(['refusal bad-terms']);
    expect([findingsOf(fleet, {}, 'b'), findingsOf(fleet, { drain: false })]).toEqual([[], []]);
    for (const policy of [{ force: true }, { ignoreOwners: ['job-*'] }])
      expect(findingsOf(fleet, { policy })).toEqual(['warning owners-ignored']);
  });

  test.each([
    [['sat 11:00-13:00'], undefined, []],
    [['sun 01:00-03:00', '02:00-04:00'], undefined, ['note window-closed']],
    [['sun 01:00-02:00', '02:00-04:00'], undefined, ['refusal windows-apart']],
    [['sat 11:00-13:00'], { start: '22:00', end: '04:00' }, ['refusal windows-apart']],
  ])("with the windows %j and the policy's %j has %j", (windows, window, expected) => {
    expect(
      findingsOf(fleetWith(...windows.map((maintenance_window) => ({ maintenance_window }))), { policy: { window } }),
    ).toEqual(expected);
  });

  describe('for a set', () => {
    const set = (meta: object, ...homes: string[]) =>
      homes.reduce(
        (fleet, home, i) => fleet.deploy(`m${i}`, home, { group: groupOf({ maintenance_set: 'raft', ...meta }) }),
        new Fleet('a b c d'),
      );
    const all = { policy: { maxUnavailable: 'all' } };

    test("takes its members' nodes one at a time", () => {
      expect(set({}, 'a', 'b', 'c').plan(all, 'a b c').lineup).toEqual(['a', 'b', 'c']);
      expect(set({}, 'a', 'b', 'c').plan({ policy: { ...all.policy, ignoreOwners: ['*'] } }, 'a b c').lineup).toEqual([
        'a b c',
      ]);
    });

    test('is refused if a member has been scaled to none', () => {
      const fleet = set({}, 'a', 'b').deploy('m2', 'c', {
        group: { ...groupOf({ maintenance_set: 'raft' }), count: 0 },
      });
      expect(fleet.plan({}, 'a').codes).toContain('below-floor');
    });

    test('is refused if two members would wait for their nodes together', () => {
      const stay = { maintenance_stay: 'true' };
      expect(set(stay, 'a', 'b', 'c').plan({}, 'a b').verdict).toBe('ready');
      expect(set(stay, 'a', 'a', 'c').plan({}, 'a').codes).toContain('below-floor');
      expect(set(stay, 'a', 'b', 'c').plan({ kind: 'drain' }, 'a b').codes).toContain('below-floor');
    });
  });
});

describe('an action', () => {
  const said = (text: string | Buffer) => ({ stdout: { data: Buffer.from(text).toString('base64') } });
  const exit = (result: object) => ({ exited: true, result });
  function run(frames: unknown[], reason = '') {
    const converse: Transport['converse'] = async (_, onMessage) => {
      for (const frame of frames) onMessage(typeof frame === 'string' ? frame : JSON.stringify(frame));
      return { code: 1006, reason };
    };
    const http = new Http(
      'Nomad',
      { address: 'http://nomad.invalid', transport: { converse } as Transport },
      systemClock,
    );
    return runAction(http, { copy: { id: 'a', jobId: 'db' } as Allocation, task: 'db', name: 'x', timeoutMs: 1 });
  }

  test.each([
    [[{}, 'not JSON', said('fine'), exit({})], undefined],
    [[said('one\nt'), said('wo\n\n'), exit({ exit_code: 1 })], 'two'],
    [[said(Buffer.from('é').subarray(0, 1)), said(Buffer.from('é').subarray(1)), exit({ exit_code: 1 })], 'é'],
    [[said('50%\r\u001b[2Kbusy \u0007\u202e'), exit({ exit_code: 1 })], 'busy'],
    [[said('x'.repeat(1_000_000)), exit({ exit_code: 1 })], `${'x'.repeat(197)}...`],
    [[exit({ signal: 9 })], 'it exited with code 137'],
    [[said('fine')], 'its connection to Nomad failed'],
  ])('case %# gives one short line of text, unless it has passed', async (frames, expected) => {
    expect((await run(frames)).failure).toBe(expected);
  });

  test('is denied only by Nomad, and not by its own output', async () => {
    expect((await run([], 'rpc error: Permission denied')).denied).toBe(true);
    expect((await run([said('Permission denied'), exit({ exit_code: 1 })])).denied).toBeUndefined();
  });
});

test.each([
  [{ log: 120, lock: 1 }, undefined],
  [{ log: 100 }, undefined],
  [{ log: 10, lock: 1 }, 'alloc/data'],
  [{ other: 500 }, 'alloc/data'],
])('of a disk with 100 bytes of log, a new one with %j lacks %s', (now, expected) => {
  const disk = (sizes: Record<string, number | undefined>) => [
    {
      root: 'alloc/data',
      folders: [],
      uncopyable: [],
      sizes: new Map(Object.entries(sizes as Record<string, number>)),
    },
  ];
  expect(firstMissing(disk({ log: 100, lock: 1 }), disk(now))).toBe(expected);
});
