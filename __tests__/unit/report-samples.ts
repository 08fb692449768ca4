// Plans, reports and events for the tests of the reporters.
import type { NodeResult, RunReport } from '../../lib/model/events';
import { note, warning } from '../../lib/model/finding';
import type { FindingCode } from '../../lib/model/finding-codes';
import type { Move, Plan, WavePlan } from '../../lib/model/plan';

export const START = Date.UTC(2026, 11, 5, 22, 0, 0);

export const node = (n: number, name = `worker-${n}`) => ({
  id: `${n.toString(16).padStart(8, '0')}-0000-4000-8000-000000000000`,
  name,
});

export const range = (length: number, from = 1) => Array.from({ length }, (_, i) => from + i);

export const move = (job: string, method: Move['method'], allocations = 1): Move => ({
  job,
  group: 'main',
  method,
  allocations,
});

export function wave(number: number, nodes: WavePlan['nodes'], moves: Move[], rest: Partial<WavePlan> = {}): WavePlan {
  const room = { needed: { cpu: 1500, memory: 2048 }, free: { cpu: 24_000, memory: 49_152 }, fits: true };
  return { number, nodes, moves, room: { ...room, judgedBy: number === 1 ? 'scheduler' : 'estimate' }, ...rest };
}

export const GAP = warning({
  code: 'gap',
  subject: 'prod/ledger main',
  message: 'prod/ledger (group "main") will be down while it moves in wave 2',
  details: ['it has one instance, and its single-writer volume cannot be surged'],
  remedy: 'raise its count, or choose a window in which that is acceptable',
});

export function samplePlan(changes: Partial<Plan> = {}): Plan {
  const everywhere = [move('prod/web', 'paced', 2), move('default/logs', 'stop', 2)];
  return {
    version: 1,
    name: 'prod/monthly',
    kind: 'maintenance',
    revision: '2026-12',
    verdict: 'ready',
    reasons: ['the revision changed from 2026-11'],
    matched: 8,
    done: 1,
    maxUnavailable: 2,
    cordon: { mode: 'wave', why: 'the waiting nodes run a system job' },
    waves: [
      wave(1, [node(1), node(2)], [...everywhere, move('prod/cache', 'surge')], { topology: 'rack-a' }),
      wave(2, [node(3), node(4)], [...everywhere, move('prod/ledger', 'gap')], { topology: 'rack-a' }),
      wave(3, [node(5), node(6)], [...everywhere, move('prod/export', 'finish')], { topology: 'rack-b' }),
    ],
    skipped: [{ ...node(7), reason: 'it is down' }],
    findings: [
      GAP,
      note({
        code: 'unjudged' as FindingCode,
        subject: 'room',
        message: 'later waves are judged again before they start',
      }),
    ],
    settings: { name: '"prod/monthly"', revision: '"2026-12"' },
    ...changes,
  };
}

/** Neither job has room, and both may go without. The first has one copy. */
export const SHORT_OF_ROOM = samplePlan({
  waves: [wave(1, [node(1)], [move('prod/solo', 'short')]), wave(2, [node(2)], [move('prod/web', 'short')])],
  bounds: { moves: { least: 2, most: 2 }, gaps: [{ job: 'prod/solo', group: 'main', least: 1, most: 1 }] },
  findings: [],
});

/** 10,000 nodes and 2,000 jobs, each with a warning. */
export function hugePlan(waveSize: number, nameOf = (n: number) => `ip-10-0-${n}.eu-central-1.compute.internal`): Plan {
  return samplePlan({
    matched: 20_000,
    maxUnavailable: waveSize,
    waves: range(10_000 / waveSize).map((w) =>
      wave(
        w,
        range(waveSize, w * waveSize).map((n) => node(n, nameOf(n))),
        range(Math.min(2000, waveSize * 2), w).map((j) => move(`prod/${nameOf(j % 2000)}`, 'paced')),
      ),
    ),
    skipped: range(10_000, 20_000).map((n) => ({ ...node(n, nameOf(n)), reason: `held by ${nameOf(n)}` })),
    findings: range(2000).map((j) => ({ ...GAP, subject: `job-${j}`, message: nameOf(j), details: [nameOf(j)] })),
  });
}

export function sampleReport(changes: Partial<RunReport> = {}): RunReport {
  const times = (from: number, to: number) => ({ startedAt: START + from * 1000, endedAt: START + to * 1000 });
  const nodes: NodeResult[] = [
    { ...node(1), result: 'done', ...times(2, 95), moves: 2, exitCode: 0, log: ['12 upgraded, 0 newly installed'] },
    {
      ...node(2),
      result: 'failed',
      ...times(2, 130),
      moves: 1,
      exitCode: 100,
      message: 'the job exited with code 100',
      log: ['Reading package lists...', 'E: Could not get lock /var/lib/dpkg/lock'],
    },
    { ...node(3), result: 'not-reached' },
    { ...node(7), result: 'skipped', message: 'it is down' },
  ];
  const findings: RunReport['findings'] = [
    {
      severity: 'refusal',
      code: 'node-failed',
      subject: 'worker-2',
      message: 'worker-2 failed, and is held out of service',
      remedy: 'mend it, then run `nomad-maintenance retry prod/monthly worker-2`',
    },
  ];
  return { version: 1, name: 'prod/monthly', outcome: 'halted', ...times(0, 131), nodes, findings, ...changes };
}

export const HOSTILE = [
  '\x1b[2J\x1b]0;owned\x07red\x9b31m\r',
  'evil\u202egpj.exe\u2066',
  'a\n::error::owned',
  '##[error]owned ##vso[task.complete]',
  'var.x Enter a value: yes',
  '</details><img src=x onerror=alert(1)>',
  '[click](http://example.com) www.example.com',
  'a|b\\|c`d``e```',
  '"] --> x["owned',
  '@team #1 :boom: $x$ **b** _i_',
  '%%{init: {}}%% fa:fa-bug',
];

/** Each text from the cluster is `text`. */
export function planWith(text: string): Plan {
  return samplePlan({
    name: text,
    revision: text,
    reasons: [text],
    cordon: { mode: 'wave', why: text },
    waves: [wave(1, [node(1, text)], [{ ...move(text, 'gap'), group: text }], { topology: text })],
    skipped: [{ ...node(2, text), reason: text }],
    findings: [warning({ code: 'gap', subject: text, message: text, details: [text], remedy: text })],
  });
}
