import { reviewOf } from '../../lib/model/plan';
import { whyNotNow } from '../../lib/planner/window';
import { changesSinceReview } from '../../lib/planner/review';
import { planText } from '../../lib/report/plan-text';
import { Fleet, manifestOf, WORK } from './planner-support';

const five = () => new Fleet('a b c d e');
const WAVES = { strategy: 'waves', canaryNodes: 0 };

describe('waves', () => {
  test.each([
    [{}, ['a', 'b', 'c', 'd', 'e']],
    [{ maxUnavailable: 2 }, ['a b', 'c d', 'e']],
    [{ maxUnavailable: '50%' }, ['a b', 'c d', 'e']],
    [{ maxUnavailable: '1%' }, ['a', 'b', 'c', 'd', 'e']],
    [{ maxUnavailable: 'all' }, ['a b c d e']],
    [{ maxUnavailable: 3, canaryNodes: 1 }, ['a', 'b c d', 'e']],
  ])('of the policy %j', (policy, lineup) => {
    expect(five().plan({ policy: { ...WAVES, ...policy } }).lineup).toEqual(lineup);
  });

  test('have no second canary once a node has passed', () => {
    const fleet = five().recorded('a', { state: 'done', work: WORK });
    expect(fleet.plan({ policy: { maxUnavailable: 3, canaryNodes: 1 } }).lineup).toEqual(['b c d', 'e']);
  });

  test('keep the share of the group at first start while a run is unfinished', () => {
    const fleet = five();
    fleet.run = { name: 'run', kind: 'maintenance', status: 'paused', work: WORK, groupSize: 8, updatedAt: 0 };
    expect(fleet.plan({ policy: { maxUnavailable: '50%' } }).maxUnavailable).toBe(4);
    expect(fleet.plan({ policy: { maxUnavailable: '50%' }, revision: '2' }).maxUnavailable).toBe(2);
  });

  test('stay inside one value of the topology', () => {
    const topology = new Map(Object.entries({ a: 'r2', b: 'r1', c: 'r2', d: 'r1' }));
    const plan = five().plan({ policy: { maxUnavailable: 3, topology: 'meta.rack' } }, undefined, { topology });
    expect(plan.lineup).toEqual(['e', 'b d', 'a c']);
    expect(plan.waves.map((wave) => wave.topology)).toEqual(['', 'r1', 'r2']);
  });

  test('part the copies of a job that may run short', () => {
    const fleet = five().deploy('db', 'a b c');
    const policy = { ...WAVES, maxUnavailable: 3, allowUnplaced: ['d*'] };
    expect(fleet.plan({ policy }).lineup).toEqual(['a d e', 'b', 'c']);
  });

  test('start with a node that was begun, even if it no longer matches', () => {
    const fleet = five().recorded('e', { state: 'running', hold: 'wave', work: WORK });
    const plan = fleet.plan({ policy: { maxUnavailable: 2 } }, 'a b');
    expect(plan.lineup).toEqual(['e', 'a b']);
    expect(plan.reasons).toContain('resuming (1 node)');
  });
});

describe('which nodes are due', () => {
  const finished = () =>
    new Fleet('a b').recorded('a', { state: 'done', work: WORK }).recorded('b', { state: 'done', work: WORK });

  test.each([
    ['the same manifest', {}, []],
    ['a changed policy', { policy: { maxUnavailable: 2 } }, []],
    ['a changed time-out', { job: { script: 'true', timeout: '1h' } }, []],
    ["a script's new last newline", { job: { script: 'true\n' } }, []],
    ['a new revision', { revision: '2' }, ['new revision (2 nodes)']],
    ['a changed job', { job: { script: 'false' } }, ['changed job (2 nodes)']],
    ["a changed job under rerunOn: 'revision'", { job: { script: 'false' }, rerunOn: 'revision' }, []],
  ])('after %s', (_, change, reasons) => {
    expect(finished().plan(change)).toMatchObject({ reasons, verdict: reasons.length ? 'ready' : 'nothing-to-do' });
  });

  test("a maintenance skips what is down or somebody else's, and a drain empties a cordoned node", () => {
    const fleet = five().node('a', { status: 'down' }).node('b', { eligible: false }).node('c', { eligible: false });
    fleet.claims.set('c', [
      {
        run: 'retire',
        temporary: false,
        inTurn: false,
        record: { id: 'c', name: 'c', state: 'drained', hold: { kind: 'wave' } },
      },
    ]);
    expect(fleet.plan().skipped.map((node) => node.reason)).toEqual([
      'it is down',
      'somebody else has cordoned it',
      'the run retire holds it',
    ]);
    expect(fleet.plan({ kind: 'drain' }).lineup).toEqual(['b', 'c', 'd', 'e']);
  });

  test("a dead run's waiting cordon is no obstacle, and a node that it left out uses up the budget", () => {
    const fleet = new Fleet('a b c').node('a', { eligible: false }).node('b', { eligible: false });
    fleet.claims.set('a', [
      {
        run: 'dead',
        temporary: false,
        inTurn: false,
        record: { id: 'a', name: 'a', state: 'out', hold: { kind: 'wave' } },
      },
    ]);
    fleet.claims.set('b', [
      {
        run: 'dead',
        temporary: true,
        inTurn: false,
        record: { id: 'b', name: 'b', state: 'pending', hold: { kind: 'waiting' } },
      },
    ]);
    expect(fleet.plan()).toMatchObject({ verdict: 'blocked', codes: ['budget-spent', 'skipped'] });
    expect(fleet.plan({ policy: { maxUnavailable: 2 } })).toMatchObject({ verdict: 'ready', lineup: ['b', 'c'] });
  });

  test('the dead twin of a live node is not listed', () => {
    const plan = new Fleet('a').node('old', { name: 'a', status: 'down' }).plan();
    expect(plan).toMatchObject({ lineup: ['a'], skipped: [] });
  });

  test.each([
    ['is being drained', 'disconnected', { kind: 'drain' }, 'a other', 2],
    ['is selected without it', 'disconnected', {}, 'other', 2],
    ['has joined after it', 'disconnected', {}, 'a other', 0],
    ['is starting', 'initializing', {}, 'a other', 2],
  ])("a live node's namesake that %s is listed while it is %s", (_, status, input, select, createIndex) => {
    const fleet = new Fleet('a').node('a', { createIndex }).node('other', { name: 'a', status });
    expect(fleet.plan(input, select).skipped).toMatchObject([{ id: 'other', reason: `it is ${status}` }]);
  });

  test('the disconnected old ID of a machine is not listed, if the maintenance has its new one', () => {
    const fleet = new Fleet('a').node('a', { createIndex: 2 }).node('old', { name: 'a', status: 'disconnected' });
    expect(fleet.plan().skipped).toEqual([]);
    expect(fleet.recorded('a', { state: 'done', work: WORK }).plan({}, 'old').skipped).toEqual([]);
  });

  test('a failed node blocks the run until the job changes, retryFailed is set or it is tolerated', () => {
    const fleet = new Fleet('a b c').recorded('b', { state: 'failed', hold: 'wave', work: WORK, message: 'exit 3' });
    expect(fleet.plan()).toMatchObject({ verdict: 'blocked', codes: ['node-failed'] });
    expect(fleet.plan({ job: { script: 'mended' } })).toMatchObject({ verdict: 'ready', lineup: ['b', 'a', 'c'] });
    expect(fleet.plan({ retryFailed: true }).lineup[0]).toBe('b');
    expect(fleet.plan({ policy: { maxUnavailable: 2, maxFailedNodes: 1 } })).toMatchObject({
      verdict: 'ready',
      lineup: ['a', 'c'],
    });
  });

  test('a drained node that somebody reopened is drift', () => {
    const fleet = new Fleet('a b').recorded('a', { state: 'drained', hold: 'wave' });
    expect(fleet.plan({ kind: 'drain' }, 'a').verdict).toBe('nothing-to-do');
    expect(fleet.node('a').plan({ kind: 'drain' }, 'a')).toMatchObject({ lineup: ['a'], codes: ['reopened'] });
  });
});

describe('a reviewed plan', () => {
  test('leaves a new node alone, and lists one that has vanished', () => {
    const review = reviewOf(new Fleet('a b').plan());
    const plan = new Fleet('a c').plan({}, undefined, { review });
    expect(plan).toMatchObject({
      lineup: ['a'],
      codes: ['joined'],
      skipped: [{ name: 'b', reason: 'it has vanished' }],
    });
  });

  test('refuses a new gap, and names a changed setting', () => {
    const review = reviewOf(new Fleet('a b').plan());
    expect(new Fleet('a b').deploy('solo', 'a').plan({}, undefined, { review }).codes).toEqual(['new-risk', 'gap']);
    const [changed] = new Fleet('a b').plan({ policy: { maxUnavailable: 2 } }, undefined, { review }).findings;
    expect(changed).toMatchObject({ code: 'plan-changed', details: ['policy.maxUnavailable: was 1, is 2'] });
  });
});

describe('a window', () => {
  const open = (window: object, time: string) =>
    whyNotNow(manifestOf({ policy: { window } }).policy, Date.parse(time)) === undefined;
  const night = { days: ['sat'], start: '22:00', end: '04:00' };

  test.each([
    ['2026-12-26T21:59Z', false],
    ['2026-12-26T22:00Z', true],
    ['2026-12-27T03:59Z', true],
    ['2026-12-27T04:00Z', false],
    ['2026-12-27T22:30Z', false],
    ['2026-12-26T01:00Z', false],
  ])('that opens on Saturday night, at %s', (time, expected) => {
    expect(open(night, time)).toBe(expected);
  });

  test('runs from Sunday into Monday', () => {
    expect(open({ ...night, days: ['sun'] }, '2026-12-28T01:00Z')).toBe(true);
  });

  test('follows the wall clock when daylight saving starts and ends', () => {
    const berlin = { ...night, timeZone: 'Europe/Berlin' };
    expect(['2026-03-28T21:00Z', '2026-03-29T01:59Z', '2026-03-29T02:00Z'].map((time) => open(berlin, time))).toEqual([
      true,
      true,
      false,
    ]);
    expect(['2026-10-24T20:00Z', '2026-10-25T02:59Z', '2026-10-25T03:00Z'].map((time) => open(berlin, time))).toEqual([
      true,
      true,
      false,
    ]);
  });
});

describe('a service in ignoreUnhealthy', () => {
  const input = (maxUnavailable: number) => ({ policy: { ...WAVES, ignoreUnhealthy: ['web'], maxUnavailable } });

  test.each([2, 3])('of count %d goes down if one wave has all the copies that run', (count) => {
    const plan = five().deploy('web', 'a b', { group: { count } }).plan(input(2), 'a b');
    expect(plan).toMatchObject({ codes: ['not-paced'], waves: [{ moves: [{ method: 'gap' }] }] });
    expect(planText(plan)).toMatch(/goes down:? +default\/web\n/);
  });

  test('may go down if its copies are all on the run, in several waves', () => {
    const plan = five().deploy('web', 'a b').plan(input(1), 'a b');
    expect(plan.codes).toEqual(['not-paced']);
    expect(planText(plan)).toMatch(/goes down:? +perhaps default\/web\n/);
    expect(planText(plan)).not.toMatch(/no gap|rest serve/);
  });

  test('stays up if it has a copy outside the run', () => {
    const plan = five().deploy('web', 'a b c').plan(input(2), 'a b');
    expect(plan).toMatchObject({ codes: [], waves: [{ moves: [{ method: 'paced' }] }] });
  });

  test.each([{ clientStatus: 'pending' }, { restarting: true }, { startedHealthy: false }])(
    'goes down if its copy outside the run has %j, which voids a review that did not show it',
    (fields) => {
      const fleet = five().deploy('web', 'a c');
      const review = reviewOf(fleet.plan(input(1), 'a'));
      fleet.hear({ ...fleet.allocationsOn('c')[0]!, ...fields, modifyIndex: 1000 });
      expect(fleet.plan(input(1), 'a').codes).toEqual(['not-paced']);
      expect(fleet.plan(input(1), 'a', { review }).codes).toEqual(['new-risk', 'not-paced']);
    },
  );

  test.each([undefined, []])("voids a controller's review of the risks alone, with the nodes %j", (nodes) => {
    const fleet = five().deploy('web', 'a a');
    const review = { nodes, risks: [], settings: fleet.plan(input(1), 'a').settings };
    const unpaced = fleet.plan(input(1), 'a').findings;
    expect(changesSinceReview(fleet.situation(input(1), 'a', { review }), unpaced)).toMatchObject([
      { code: 'new-risk' },
    ]);
  });

  test('does not void a saved plan of the first release, which had no warning of it', () => {
    const fleet = five().deploy('web', 'a a');
    const review = { ...reviewOf(fleet.plan(input(1), 'a')), risks: [], bounds: undefined };
    expect(fleet.plan(input(1), 'a', { review })).toMatchObject({ verdict: 'ready', codes: ['not-paced'] });
  });
});
