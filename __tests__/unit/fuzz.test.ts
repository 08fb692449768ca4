// No input crashes what we parse ourselves. The huge ones would not end if their time grew faster than their size.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { policyOf } from '../../lib/cli/policy-flags';
import { summarizeJob } from '../../lib/clients/job-summary';
import { parseBoot, parseResult, splitResult } from '../../lib/executor/node-job/wrappers';
import { digestsOf } from '../../lib/manifest/identity';
import { parseManifest } from '../../lib/manifest/manifest';
import { readManifest } from '../../lib/manifest/manifest-file';
import { readPlan } from '../../lib/manifest/plan-file';
import { settingsOf } from '../../lib/manifest/review-settings';
import { duration, parseDuration } from '../../lib/manifest/durations';
import { reviewOf } from '../../lib/model/plan';
import { doubtFindings, jobListsOf, unmatchedFindings, unmatchedJobs } from '../../lib/planner/unmatched';
import { isInWindow, nextOpening, whyNotNow } from '../../lib/planner/window';
import { planMarkdown } from '../../lib/report/plan-markdown';
import { planText } from '../../lib/report/plan-text';
import { damaged, madeOf, seeded, unlessRefused } from '../support/fuzz';
import { samplePlan } from './report-samples';

const dir = mkdtempSync(join(tmpdir(), 'fuzz-test-'));
afterAll(() => rmSync(dir, { recursive: true }));

function file(content: string) {
  writeFileSync(join(dir, 'file'), content);
  return join(dir, 'file');
}

const sample = (name: string): object => JSON.parse(readFileSync(join(__dirname, `samples/${name}.json`), 'utf8'));
const BASE = { version: 1, kind: 'maintenance', name: 'x', nodes: { all: true }, job: { script: 'true' } };
const parse = (rest: object) => parseManifest({ ...BASE, ...rest }, 'test');
const NOW = Date.parse('2026-10-24T12:00Z');
const huge = (piece: string) => piece.repeat(Math.ceil(1e6 / piece.length));

describe('durations', () => {
  test('are the sum of their parts', () => {
    const units = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
    const parts = fc.array(fc.tuple(fc.nat(9999), fc.constantFrom(...Object.entries(units))), {
      minLength: 1,
      maxLength: 6,
    });
    const check = fc.property(parts, (each) => {
      const sum = each.reduce((total, [n, [, ms]]) => total + n * ms, 0);
      expect(parseDuration(each.map(([n, [unit]]) => `${n}${unit}`).join(''))).toBe(sum);
    });
    fc.assert(check, seeded(200));
  });

  test('are refused, or can be added to a date', () => {
    const check = fc.property(madeOf('0', '1', '99999999999', '.', '-', 'e', 'ms', 's', 'h', 'd', ' '), (text) => {
      expect(new Date(NOW + (duration().safeParse(text).data ?? 0)).getTime()).toBeGreaterThanOrEqual(NOW);
    });
    fc.assert(check, seeded(1000));
  });
});

const TIMES = [
  '22:00',
  '4:00',
  '24:00',
  '02:30',
  '-',
  '-',
  '22:00-04:00',
  ' ',
  ',',
  ';',
  '/',
  'sat',
  'Mon-Fri',
  'BST',
  ' Europe/Berlin',
];

describe('windows and blackouts', () => {
  test('as flags are refused, or open some time', async () => {
    const days = madeOf('2026-10-25', '2026-02-30', '9999-12-31', '..', 'T02:30', ' 25:00', 'Z', '+14:00');
    const given = fc.record({
      window: fc.array(madeOf(...TIMES), { maxLength: 1 }),
      blackout: fc.array(days, { maxLength: 1 }),
    });
    const check = fc.asyncProperty(given, async (flags) => {
      const policy = await unlessRefused(() => policyOf(flags));
      if (policy && whyNotNow(policy, NOW)) expect(nextOpening(policy, NOW)).toBeGreaterThan(NOW);
    });
    await fc.assert(check, seeded(500));
  });

  test('open next at the first hour at which nodes may start', () => {
    const HOUR = 3_600_000;
    const hour = fc.nat(23).map((n) => `${n}:00`);
    const window = fc.record({ days: fc.subarray(['mon', 'sat', 'sun'], { minLength: 1 }), start: hour, end: hour });
    const at = (hours: number) => new Date(NOW + hours * HOUR).toISOString().slice(0, 16);
    const blackout = fc
      .tuple(fc.nat(200), fc.nat(500))
      .map(([from, length]) => ({ from: at(from - 50), to: at(from - 49 + length) }));
    const given = fc.record({
      window: fc.array(window, { minLength: 1, maxLength: 2 }),
      blackouts: fc.array(blackout, { maxLength: 3 }),
    });
    const check = fc.property(given, (written) => {
      const { policy } = parse({ policy: written });
      let first = NOW;
      while (whyNotNow(policy, first)) first += HOUR;
      if (first > NOW) expect(nextOpening(policy, NOW)).toBe(first);
    });
    fc.assert(check, seeded(60));
  });

  test('at their limits give an opening', () => {
    const day = (n: number) => new Date(NOW + n * 86_400_000).toISOString().slice(0, 10);
    const blackouts = Array.from({ length: 1000 }, (_, n) => ({ from: day(n), to: day(n) }));
    const { policy } = parse({ policy: { window: Array(100).fill({ start: '1:00', end: '2:00' }), blackouts } });
    expect(nextOpening(policy, NOW)).toBe(Date.parse(`${day(1000)}T01:00Z`));
  });
});

describe("owners' meta", () => {
  const termsOf = (Meta: Record<string, string>) =>
    summarizeJob({ ID: 'db', TaskGroups: [{ Name: 'main', Meta, Tasks: [{ Name: 'db' }] }] }).groups[0]?.terms;

  test.each([
    ['maintenance_window', 'windows'],
    ['maintenance_stay', 'stay'],
    ['maintenance_surge', 'surge'],
    ['maintenance_set', 'set'],
  ] as const)('%s is read or is a fault, and never passed over', (key, term) => {
    const check = fc.property(madeOf(...TIMES, 'False', 'no', '${'), (text) => {
      const terms = termsOf({ [key]: text });
      expect(Number(terms?.[term] !== undefined) + (terms?.faults.length ?? 0)).toBe(text.trim() ? 1 : 0);
      for (const window of terms?.windows ?? []) isInWindow(window, NOW);
    });
    fc.assert(check, seeded(300));
    for (const piece of [' -', '1 ', 'sat,']) expect(termsOf({ [key]: huge(piece) })?.faults).toHaveLength(1);
  });

  test('a key is a term, a fault or its own', () => {
    const check = fc.property(
      madeOf('maintenance', 'maintenence', '_', '-', 'surge', 'window', 'pre', 'stop'),
      (key) => {
        expect(termsOf({ [key]: '' })?.faults.length ?? 0).toBeLessThanOrEqual(1);
      },
    );
    fc.assert(check, seeded(300));
    expect(termsOf({ [huge('maintenance')]: 'x' })).toBeUndefined();
  });
});

describe("wrappers' output", () => {
  const RESULT = 'nomad-maintenance result: ';
  const PIECES = [RESULT, 'nomad-maintenance boot: ', '[other] ', 'when ', 'unknown', '0', '17', '-', '\n', '\r'];

  test("only the allocation's own last words are its result, whatever a script printed", () => {
    const check = fc.property(madeOf(...PIECES), fc.nat(255), (printed, code) => {
      expect(splitResult(printed, 'id')).toEqual({ text: printed });
      expect(splitResult(`${printed}[id] ${RESULT}${code}`, 'id')).toEqual({ text: printed, result: code });
      expect(parseResult(printed)).not.toBeNaN();
      expect(parseBoot(`${printed}\nnomad-maintenance boot: ${code}-1\n`)).toBe(`${code}-1`);
    });
    fc.assert(check, seeded(500));
  });

  test.each([RESULT, `\n${RESULT}1 `, '\n', '[id] '])('a megabyte of %j holds none', (piece) => {
    expect([parseResult(huge(piece)), parseBoot(huge(piece)), splitResult(huge(piece), 'id').result]).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
  });
});

test('accept and job patterns are refused, or can be matched', async () => {
  const pattern = madeOf(
    '*',
    '**',
    '?',
    '[',
    ']',
    '[!',
    '{',
    '}',
    ',',
    '1..12',
    '(',
    ')',
    '|',
    '+',
    '!',
    '\\',
    '/',
    ':',
    'web',
    'wbe',
  );
  const jobs = ['web', 'a'.repeat(40), 'web/periodic-1'].map((jobId) => ({ jobId, namespace: 'default' }));
  const check = fc.asyncProperty(
    fc.constantFrom('disk-left-behind:', 'disk-left-behind', ''),
    pattern,
    async (code, text) => {
      for (const rest of [{ accept: [code + text] }, { policy: { neverSurge: [text] } }]) {
        const manifest = await unlessRefused(() => parse(rest));
        if (!manifest) continue;
        const lists = unmatchedJobs(jobListsOf(manifest), jobs);
        for (const list of lists) expect(unmatchedFindings(list, { matters: () => true })).toHaveLength(1);
        expect(doubtFindings(manifest).length).toBeLessThanOrEqual(1);
      }
    },
  );
  await fc.assert(check, seeded(500));
});

describe('a manifest is refused, or has an identity and settings', () => {
  const use = async (content: string) => {
    const manifest = await unlessRefused(() => readManifest(file(content)));
    if (manifest)
      expect([digestsOf(manifest).job, settingsOf(manifest).kind]).toEqual([expect.any(String), `"${manifest.kind}"`]);
  };
  const scheduled = {
    ...BASE,
    runBy: 'controller',
    schedule: { cron: '0 2 * * sat' },
    job: { jobspec: { TaskGroups: [{ Tasks: [{ Env: { Resources: 'a' } }] }] } },
    policy: {
      window: [{ start: '1:00', end: '2:00', timeZone: 'Asia/Tokyo' }],
      blackouts: [{ from: '2027-01-01', to: '2027-01-02' }],
      checks: [{ name: 'up', http: 'http://a.invalid' }],
    },
  };

  test.each([sample('maintenance-v1'), sample('drain-v1'), scheduled])('when it is damaged (%#)', async (good) => {
    await fc.assert(
      fc.asyncProperty(damaged(good), (data) => use(JSON.stringify(data))),
      seeded(200),
    );
  });

  test('when it is any YAML', async () => {
    const yaml = madeOf(
      '\n',
      '  ',
      ': ',
      '- ',
      '? ',
      '&a ',
      '*a',
      '<<',
      '{',
      '}',
      '[',
      ']',
      '|',
      '"',
      '!!binary ',
      '%YAML 1.1\n---\n',
      'kind',
      '__proto__',
    );
    await fc.assert(
      fc.asyncProperty(fc.constantFrom('', 'kind: drain\n'), yaml, (start, rest) => use(start + rest)),
      seeded(500),
    );
  });
});

describe('a saved plan', () => {
  test.each([sample('plan-v1'), samplePlan()])('that is damaged is refused, or can be shown (%#)', async (good) => {
    const check = fc.asyncProperty(damaged(good), async (data) => {
      const plan = await unlessRefused(() => readPlan(file(JSON.stringify(data))));
      if (plan)
        expect([planText(plan), planMarkdown([plan]), reviewOf(plan).nodes]).toEqual([
          expect.any(String),
          expect.any(String),
          expect.any(Array),
        ]);
    });
    await fc.assert(check, seeded(100));
  });

  test.each(['`a', ' ', 'a', '\n', '\r'])('can be shown with the largest script, made of %j', (piece) => {
    const scripts = [{ field: 'script', title: 'script', text: `x${piece.repeat(5e5 / piece.length)}x` }];
    const plan = { ...samplePlan(), content: { scripts, inputs: [] } };
    for (const shown of [planText(plan), planMarkdown([plan])]) expect(shown).toContain(plan.name);
  });
});
