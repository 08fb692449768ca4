// Values that can be read, but not as they seem.
import { summarizeJob } from '../../lib/clients/job-summary';
import { policyOf } from '../../lib/cli/policy-flags';
import { fromSource } from '../../lib/controller/assignment';
import { doubtsIn } from '../../lib/manifest/doubts';
import { digestsOf } from '../../lib/manifest/identity';
import { scheduleOf } from '../../lib/manifest/kinds';
import { parseManifest } from '../../lib/manifest/manifest';
import { withEarlierDefaults } from '../../lib/manifest/policy';
import { asReviewed, settingsOf } from '../../lib/manifest/review-settings';
import { firingAfter } from '../../lib/manifest/schedule';
import { matchesGlob } from '../../lib/planner/globs';
import { doubtFindings } from '../../lib/planner/unmatched';
import { whyNotNow } from '../../lib/planner/window';

const BASE = {
  version: 1,
  kind: 'maintenance',
  name: 'x',
  nodes: { all: true },
  job: { script: 'true' },
  runBy: 'controller',
};
const parse = (rest: object) => parseManifest({ ...BASE, ...rest }, 'test');
const window = (timeZone?: string) => ({ start: '00:00', end: '00:00', timeZone });
const blackout = (timeZone?: string) => ({ from: '2026-12-25', to: '2026-12-25', timeZone });
const schedule = (timeZone?: string, cron = '0 2 * * sat') => ({ cron, timeZone });
const offered = (rest: object) =>
  [...doubtsIn(rest)[0]!.remedy!.matchAll(/['"]([^'"]+)['"]/g)].map(([, each]) => each!);

describe('an abbreviated zone', () => {
  test.each([
    ['BST', 'Europe/London'],
    ['ist', 'Europe/Dublin'],
    ['CST', 'Asia/Shanghai'],
    ['EST', 'America/New_York'],
    ['JST', 'Asia/Tokyo'],
  ])('%s is refused with %s, and what is stored still opens', (zone, meant) => {
    for (const rest of [
      { policy: { window: [window(zone)] } },
      { policy: { blackouts: [blackout(zone)] } },
      { schedule: schedule(zone) },
    ]) {
      expect(offered(rest)).toContain(meant);
      for (const each of offered(rest)) expect(doubtFindings(parse({ schedule: schedule(each) }))).toEqual([]);
      expect(doubtFindings(parse(rest))).toMatchObject([{ code: 'ambiguous', severity: 'refusal' }]);
    }
    expect(() => policyOf({ window: ['1:00-2:00'], windowTimeZone: zone })).toThrow(/^--window-time-zone/);
    const TaskGroups = [{ Name: 'main', Meta: { maintenance_window: `01:00-02:00 ${zone}` }, Tasks: [{ Name: 't' }] }];
    expect(summarizeJob({ ID: 'db', TaskGroups }).groups[0]?.terms?.faults).toEqual([expect.stringContaining(meant)]);
  });

  test.each(['UTC', 'gmt', 'CET', 'Japan', 'Etc/GMT+1', 'EST5EDT'])('%s is none', (zone) => {
    expect(doubtsIn(parse({ schedule: schedule(zone) }))).toEqual([]);
  });

  test.each([
    ['PDT', 'America/Los_Angeles'],
    ['New York', 'America/New_York'],
  ])('%s, which is no zone at all, is answered with %s', (zone, meant) => {
    expect(() => parse({ schedule: schedule(zone) })).toThrow(meant);
  });
});

describe('a time without a zone', () => {
  const ZONE = 'Pacific/Auckland';
  const christmasThere = Date.parse('2026-12-25T03:00+13:00');
  const written = { policy: { window: window(ZONE), blackouts: [blackout()] }, schedule: schedule() };

  test("takes the window's, or else the schedule's", () => {
    expect(whyNotNow(parse(written).policy, christmasThere)).toContain('blackout');
    expect(scheduleOf(parse(written))?.timeZone).toBe(ZONE);
    const { policy } = parse({
      policy: { window: [window()], blackouts: [blackout(), blackout('UTC')] },
      schedule: schedule(ZONE),
    });
    expect([policy.window, policy.blackouts].flat().map((each) => each?.timeZone)).toEqual([ZONE, ZONE, 'UTC']);
  });

  test('is refused beside windows in several zones', () => {
    const windows = [window(ZONE), window('Europe/Berlin')];
    expect(doubtsIn({ policy: { window: windows, blackouts: [blackout()] } })).toHaveLength(1);
    expect(doubtFindings(parse({ policy: { window: windows, blackouts: [blackout()] } }))).toHaveLength(1);
    expect(doubtFindings(parse({ policy: { window: windows, blackouts: [blackout(ZONE)] } }))).toEqual([]);
  });

  test('stays in UTC in a plan that an earlier release saved, and changes no identity', () => {
    const inUtc = parse({ policy: { window: window(ZONE), blackouts: [blackout('UTC')] }, schedule: schedule('UTC') });
    const settings = settingsOf(withEarlierDefaults(inUtc));
    expect(settingsOf(asReviewed(parse(written), { settings }))).toEqual(settings);
    expect(digestsOf(parse(written))).toEqual(digestsOf(inUtc));
    // The controller counts a changed source's firings from now, so the last one does not come round again.
    expect(fromSource(parse(written)).digest).not.toBe(fromSource(inUtc).digest);
    expect(fromSource(parse({ ...written, schedule: schedule('UTC') })).digest).toBe(fromSource(inUtc).digest);
  });
});

describe('a schedule with both kinds of day', () => {
  const daysOf = (cron: string) => {
    const days: number[] = [];
    for (
      let at = Date.parse('2027-01-01');
      (at = firingAfter({ cron, timeZone: 'UTC' }, at)) < Date.parse('2027-02-01');
    )
      days.push(new Date(at).getUTCDate());
    return days;
  };

  test.each([
    ['0 2 1-7 * sat', 2],
    ['0 2 8-14 * 6', 9],
    ['0 2 22-28 * sat', 23],
    ['0 2 25-31 * sat', 30],
  ])('%s is refused, with a form for either meaning', (cron, day) => {
    const [once = '', all = ''] = offered({ schedule: { cron } });
    expect(daysOf(once)).toEqual([day]);
    expect(daysOf(all)).toEqual(daysOf(cron));
    expect(doubtFindings(parse({ schedule: { cron: once } }))).toEqual([]);
    expect(doubtFindings(parse({ schedule: { cron: all } }))).toMatchObject([
      { code: 'ambiguous', severity: 'warning' },
    ]);
  });
});

test.each([
  ['n{1..12}', 'n12', 'n13'],
  ['n{08..10}', 'n09', 'n9'],
  ['n[!1]', 'n2', 'n1'],
])('the pattern %s is refused, with one that matches %s and not %s', (pattern, inside, outside) => {
  const [mended = ''] = offered({ nodes: { exclude: { names: [pattern] } } });
  expect([inside, outside].map((name) => matchesGlob(mended, name))).toEqual([true, false]);
  expect(doubtsIn(parse({ policy: { neverSurge: [mended, 'n{1..9}'] } }))).toEqual([]);
});
