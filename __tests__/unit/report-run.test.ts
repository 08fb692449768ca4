import type { EventBody } from '../../lib/model/events';
import type { Status } from '../../lib/model/status';
import { execLines } from '../../lib/report/exec-report';
import { historyLines, historyMarkdown } from '../../lib/report/history';
import { render } from '../../lib/report/lines';
import { liveFrame } from '../../lib/report/live-frame';
import { ProgressLog, type ProgressOptions } from '../../lib/report/progress';
import { reportMarkdown } from '../../lib/report/run-markdown';
import { reportLines } from '../../lib/report/run-text';
import { statusLines, statusMarkdown, watchFrame } from '../../lib/report/status';
import { GAP, node, range, samplePlan, sampleReport, START } from './report-samples';

function follow(options?: ProgressOptions) {
  const progress = new ProgressLog(START, options);
  const at = (seconds: number, ...events: EventBody[]) =>
    render(events.flatMap((event) => progress.take({ ...event, time: START + seconds * 1000 })));
  const tick = (seconds: number) => render(progress.tick(START + seconds * 1000));
  return { progress, at, tick };
}

const firstWave: EventBody[] = [
  { type: 'planned', plan: samplePlan() },
  { type: 'wave', wave: 1, waves: 3, nodes: [node(1), node(2)] },
];
const move: EventBody = { type: 'step', step: 'move', nodes: [node(1), node(2)] };
const wait: EventBody = { type: 'waiting', subject: 'prod/web', reason: '2 of 3 are healthy' };

describe('lines for a pipeline', () => {
  test('give the time, wave, node and step', () => {
    const { at } = follow();
    expect(at(1, ...firstWave)).toMatch(
      /^prod\/monthly: ready[^]*\n\[00:01] wave 1\/3 starts with worker-1, worker-2$/,
    );
    expect(at(65, move, { type: 'log', node: node(1), task: 'script', line: 'hello' })).toBe(
      '[01:05] wave 1/3 worker-1, worker-2: moving work away\n' + '[01:05] wave 1/3 worker-1 script | hello',
    );
    expect(at(3725, { type: 'node', node: sampleReport().nodes[1]! })).toBe(
      '[1:02:05] wave 1/3 worker-2: failed after 2m8s, 1 move (the job exited with code 100)',
    );
  });

  test('tell of a wait once it has lasted 2 s, and of a new reason at most every 10 s', () => {
    const { at, tick } = follow();
    expect([at(0, wait), tick(1), tick(2), tick(3)]).toEqual([
      '',
      '',
      '[00:02] waiting for prod/web: 2 of 3 are healthy',
      '',
    ]);
    at(4, { ...wait, reason: 'soon' });
    expect([tick(11), tick(12), tick(25)]).toEqual(['', '[00:12] waiting for prod/web: soon', '']);
    at(26, { type: 'waiting', subject: 'prod/web' }, { ...wait, reason: 'soon' });
    expect(tick(28)).toBe('[00:28] waiting for prod/web: soon');
  });

  const turn: EventBody[] = [
    { type: 'start', nodes: [node(1)] },
    { type: 'action', message: 'cordoned 2 waiting nodes', routine: true },
    ...(['check', 'park', 'cordon', 'move', 'settle', 'empty', 'job', 'verify', 'return', 'prove'] as const).map(
      (step): EventBody => ({ type: 'step', step, nodes: [node(1)], copies: step === 'move' ? 2 : undefined }),
    ),
    { type: 'log', node: node(1), task: 'script', line: 'hello' },
    { type: 'action', message: 'worker-1 stays cordoned' },
    { type: 'node', node: { ...node(1), result: 'done' } },
  ];

  test('are few for each node, and keep its output and what is unusual', () => {
    expect(
      follow()
        .at(0, ...turn)
        .replaceAll('[00:00] ', '')
        .split('\n'),
    ).toEqual([
      'worker-1: moving 2 copies',
      'worker-1: running the job',
      'worker-1 script | hello',
      'worker-1 stays cordoned',
      'worker-1: done',
    ]);
  });

  test.each([false, true])('have every step if verbose, with a live view: %s', (live) => {
    expect(
      follow({ verbose: true, live })
        .at(0, ...turn)
        .split('\n'),
    ).toHaveLength(turn.length);
  });

  test('tell of a usual wait once it has lasted 15 s, or 2 s if verbose', () => {
    const [quiet, verbose] = [follow(), follow({ verbose: true })];
    for (const { at } of [quiet, verbose]) at(0, { ...wait, usual: true });
    const told = 'waiting for prod/web: 2 of 3 are healthy';
    expect([quiet.tick(14), quiet.tick(15), verbose.tick(2)]).toEqual(['', `[00:15] ${told}`, `[00:02] ${told}`]);
  });

  test('have a heartbeat after 30 s of silence that says what is waited for', () => {
    const { at, tick } = follow();
    at(0, ...firstWave, move, wait);
    tick(2);
    expect(tick(31)).toBe('');
    expect(tick(32)).toBe(
      '[00:32] wave 1/3 still working; 0 of 6 nodes finished; worker-1, worker-2 moving work away\n' +
        '  waiting 32s for prod/web: 2 of 3 are healthy',
    );
    expect(tick(33)).toBe('');
    at(40, { type: 'waiting', subject: 'prod/web' });
    expect(tick(62)).toMatch(/^\[01:02] .*moving work away$/);
  });

  test('have none while a watch is idle', () => {
    const { at, tick } = follow({ idles: true });
    expect(tick(100)).toBe('');
    at(100, move);
    expect(tick(130)).toContain('still working');
  });

  test('do not repeat a plan or a warning that has been shown', () => {
    const { progress, at } = follow();
    progress.plan(samplePlan());
    expect(at(0, { type: 'planned', plan: samplePlan() }, { type: 'finding', finding: GAP })).toBe('');
    expect(at(0, { type: 'planned', plan: samplePlan({ done: 2 }) })).toContain('2 already done');
  });

  test('are bounded for a wave of 1,000 nodes, yet show its one failure and count the rest', () => {
    const { at, tick } = follow();
    const nodes = range(1000).map((n) => node(n));
    const events = nodes.flatMap((each, n): EventBody[] => [
      ...(['move', 'job', 'reboot'] as const).map((step): EventBody => ({ type: 'step', step, nodes: [each] })),
      ...range(10).map((line): EventBody => ({ type: 'log', node: each, task: 'script', line: String(line) })),
      { type: 'node', node: { ...each, result: n === 999 ? 'failed' : 'done' } },
    ]);
    const lines = at(1, { type: 'wave', wave: 1, waves: 1, nodes }, ...events).split('\n');
    expect(lines.length).toBeLessThan(700);
    expect(lines.at(-1)).toContain('worker-1000: failed');
    expect(tick(31)).toContain(`${events.length + 1 - lines.length} lines left out`);
    expect(at(32, { type: 'step', step: 'move', nodes: [node(2000)] })).toContain('worker-2000');
  });

  test('repeat why a run is blocked only if the plan has scrolled away', () => {
    const report = sampleReport();
    const planned: EventBody = { type: 'planned', plan: samplePlan({ verdict: 'blocked', findings: report.findings }) };
    const mentions = (...events: EventBody[]) =>
      follow()
        .at(0, ...events, { type: 'finished', report })
        .split('mend it').length - 1;
    expect([mentions(planned), mentions(planned, move)]).toEqual([1, 2]);
  });

  test('close with the failed log, the remedy and the outcome', () => {
    expect(follow().at(131, { type: 'finished', report: sampleReport() })).toMatchSnapshot();
  });
});

describe('the live view', () => {
  const screen = { columns: 80, rows: 24 };

  test('has a bar, a line for each node in flight, and the waits', () => {
    const { progress, at } = follow({ live: true });
    at(0, ...firstWave, { type: 'node', node: { ...node(3), result: 'done' } });
    expect(at(5, move, wait)).toBe('');
    at(6, ...[1, 2].map((n): EventBody => ({ type: 'waiting', subject: `worker-${n}`, reason: 'it is busy' })));
    at(10, { type: 'step', step: 'job', nodes: [node(1)] }, { type: 'log', node: node(1), task: 't', line: 'hello' });
    expect(render(liveFrame(progress.state.view(), START + 12_000, screen)).split('\n')).toEqual([
      '',
      '⠋ █████▒▒▒▒▒▒▒▒▒▒··············· 1/6 nodes  wave 1/3  00:12',
      '  worker-1  running the job   2s  hello',
      '  worker-2  moving work away  7s  it is busy',
      '  waiting 7s for prod/web: 2 of 3 are healthy',
    ]);
  });

  test.each([24, 8, 2])('counts 1,000 nodes by step, within %i rows', (rows) => {
    const { progress, at } = follow({ live: true });
    at(0, { type: 'step', step: 'move', nodes: range(1000).map((n) => node(n)) });
    at(0, ...range(50).map((n): EventBody => ({ type: 'waiting', subject: `job-${n}`, reason: 'unhealthy' })));
    const frame = liveFrame(progress.state.view(), START, { ...screen, rows });
    expect(frame.length).toBeLessThan(rows);
    expect(render(frame).includes('1000 nodes  moving work away')).toBe(rows > 2);
  });
});

describe('the report of a run', () => {
  test('as text', () => {
    expect(render(reportLines(sampleReport()))).toMatchSnapshot();
  });

  test('as Markdown', () => {
    expect(reportMarkdown(sampleReport())).toMatchSnapshot();
  });

  test('of 10,000 nodes fits a comment, with the failed one and its log', () => {
    const log = range(20).map((n) => `line ${n} ${'x'.repeat(200)}`);
    const passed = range(9999).map((n) => ({ ...node(n), result: 'done' as const, log }));
    const nodes = [...passed, { ...node(10_000), result: 'failed' as const, log: ['the cause'] }];
    const markdown = reportMarkdown(sampleReport({ nodes }));
    expect(markdown.length).toBeLessThan(65_536);
    expect(markdown).toContain('1 node failed, 9999 done');
    expect(markdown).toContain('`worker-10000`:\n\n```text\nthe cause');
  });
});

describe('status', () => {
  const work = { revision: 'r', job: 'j' };
  const run = { name: 'monthly', kind: 'maintenance', status: 'halted', revision: '2026-12' } as const;
  const status: Status = {
    version: 1,
    leases: [{ run: 'retire', holder: 'ci@runner-4, process 81', startedAt: START - 9000, renewedAt: START - 3000 }],
    runs: [
      {
        name: 'monthly',
        run: { ...run, work, groupSize: 3, updatedAt: START - 300_000 },
        aborted: false,
        surged: ['prod/cache'],
        nodes: [
          { ...node(1), state: 'done', current: true },
          {
            ...node(2),
            state: 'failed',
            hold: 'wave',
            current: true,
            message: 'the job exited with code 100',
            exitCode: 100,
          },
          { ...node(3), state: 'done', current: false },
        ],
      },
    ],
  };

  test('of one run lists every node', () => {
    expect(render(statusLines(status, START, true))).toMatchSnapshot();
    expect(statusMarkdown(status, START, true)).toMatchSnapshot();
  });

  test('of all runs lists only the nodes that need attention', () => {
    expect(render(statusLines(status, START, false)).match(/(?<=^ +)worker-\d/gm)).toEqual(['worker-2']);
  });

  test('tells a live run from one that has lost its process', () => {
    const runs = status.runs.map((each) => ({ ...each, run: each.run && { ...each.run, status: 'running' as const } }));
    const shown = (underWay: boolean) =>
      render(statusLines({ version: 1, runs: runs.map((each) => ({ ...each, underWay })) }, START, false));
    expect(shown(true)).toMatch(/^monthly: running \(/);
    expect(shown(false)).toMatch(/^monthly: unfinished, and no process is at work on it/);
  });

  describe('of a run that is going on elsewhere', () => {
    const emptying = (...numbers: number[]): Status['runs'][number] => ({
      name: 'weekly',
      run: { ...run, name: 'weekly', status: 'running', work, groupSize: 6, updatedAt: START },
      ...{ aborted: false, surged: [], underWay: true, total: 6 },
      nodes: numbers.map((n) => ({ ...node(n), state: 'out', hold: 'wave', current: true })),
      live: {
        ...{ startedAt: START - 65_000, total: 6, ended: 0, failed: 0, wave: { number: 1, of: 3 } },
        inFlight: numbers.map((n) => ({ node: node(n), step: 'move', since: START - 9000 })),
        waits: [{ subject: 'prod/web', reason: '2 of 3 are healthy', since: START - 7000 }],
      },
    });

    test("blames a job's wait on a node only if no other node can be the cause", () => {
      const shown = (...numbers: number[]) =>
        render(statusLines({ version: 1, runs: [emptying(...numbers)] }, START, true));
      expect(shown(1)).toMatch(/worker-1 .* waits for prod\/web: 2 of 3/);
      expect(shown(1, 2).match(/.*prod\/web.*/g)).toEqual(['  waiting 7s for prod/web: 2 of 3 are healthy']);
    });

    test('has its live view at the top of a watch, which fits the screen', () => {
      const runs = [...range(10).flatMap(() => status.runs), emptying(1, 2)];
      const frame = watchFrame({ version: 1, runs }, START, { columns: 80, rows: 12 });
      expect(frame.length).toBeLessThan(12);
      expect(render(frame)).toMatch(
        /^weekly: running[^]*0\/6 nodes {2}wave 1\/3 {2}01:05\n +worker-1 +moving work away +9s/,
      );
    });
  });

  test('says so when there is nothing', () => {
    expect(render(statusLines({ version: 1, runs: [] }, START, false))).toBe(
      'no runs are recorded\n\nno run holds a lease',
    );
  });
});

test('the history leaves blank what is not known, and has the newest first in Markdown', () => {
  const turn = { ...node(1), run: 'monthly', result: 'done', endedAt: START } as const;
  const known = { revision: '2026-12', startedAt: START, endedAt: START + 90_000, rebooted: true, by: { host: 'ci' } };
  const history = { version: 1, turns: [turn, { ...turn, ...known }] } as const;
  expect(render(historyLines(history)).split('\n')).toEqual([
    'Ended                 Run      Revision  Node      Result  Took   Rebooted  By  Remark',
    '2026-12-05T22:00:00Z  monthly            worker-1  done',
    '2026-12-05T22:01:30Z  monthly  2026-12   worker-1  done    1m30s  yes       ci',
  ]);
  expect(historyMarkdown(history).split('\n').slice(2)).toEqual([
    expect.stringMatching(/`monthly` \| 2026-12 \| `worker-1` \| done \| 1m30s \| yes \| ci \|/),
    expect.stringMatching(/`monthly` \| {2}\| `worker-1` \| done (\| {2}){4}\|$/),
  ]);
});

test.each([
  [3, '3'],
  [127, '127 (a program was not found)'],
  [137, '137 (it was killed, most often for using too much memory; raise --memory)'],
  [143, '143 (it was ended by signal 15)'],
])('exec gives the cause of exit code %i, whatever the message', (exitCode, shown) => {
  const nodes = [{ ...node(1), result: 'failed', exitCode, message: 'it failed (somehow)' } as const];
  const lines = execLines({ version: 1, command: ['true'], outcome: 'halted', nodes, findings: [] });
  expect(render(lines).split('\n')[0]).toBe(`worker-1: exit code ${shown}`);
});
