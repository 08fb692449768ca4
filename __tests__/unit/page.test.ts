import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { createOutput } from '../../lib/cli/output';
import { keepSecret } from '../../lib/cli/secrets';
import type { EventBody, RunEvent } from '../../lib/model/events';
import { note, warning, type Finding } from '../../lib/model/finding';
import { HealthSeries } from '../../lib/model/health-series';
import { downMsOf } from '../../lib/model/story';
import type { Overview, RunOverview } from '../../lib/model/controller';
import { timeAxis } from '../../lib/report/page/axis';
import { controllerPage, planPage, reportPage, Timeline } from '../../lib/report/page';
import { storyOf } from '../support/made-up-story';
import { parseArguments, useFolder } from './cli-support';
import { GAP, node, range, samplePlan, sampleReport, SHORT_OF_ROOM, START } from './report-samples';

const { file } = useFolder();

const at = (seconds: number, event: EventBody): RunEvent => ({ ...event, time: START + seconds * 1000 });
const log = (n: number, line: string) => at(0, { type: 'log', node: node(n), task: 'script', line });
const copies = (seconds: number, running: number, healthy: number) =>
  at(seconds, { type: 'copies', job: 'prod/web', group: 'main', count: 2, running, healthy });

function timelineOf(...events: RunEvent[]): Timeline {
  const timeline = new Timeline();
  for (const event of events) timeline.add(event);
  timeline.tell(timeline.report?.story ?? storyOf(events), !timeline.report);
  return timeline;
}

function pageOf(events: RunEvent[], report = sampleReport()): string {
  return reportPage(report, timelineOf(...events, { type: 'finished', report, time: report.endedAt }));
}

test("a node's steps are merged into phases, with a gap while it waits for its turn", () => {
  const steps = (['cordon', 'move', 'settle', 'empty', 'consul', 'job'] as const).map((step, i) =>
    at(10 + i, { type: 'step', step, nodes: [node(1)] }),
  );
  const timeline = timelineOf(
    at(0, { type: 'step', step: 'prepare', nodes: [node(1)] }),
    at(3, { type: 'rest', node: node(1) }),
    ...steps,
    at(20, { type: 'node', node: { ...node(1), result: 'failed' } }),
  );
  expect(
    timeline.tracks.get(node(1).id)?.spans.map(({ phase, from, to }) => `${phase} ${from - START}-${to! - START}`),
  ).toEqual(['prepare 0-3000', 'drain 10000-12000', 'settle 12000-13000', 'drain 13000-15000', 'job 15000-20000']);
});

describe('copies', () => {
  test.each([
    ['at least 1 of 2 healthy<', [copies(0, 2, 2), copies(5, 1, 1), copies(9, 2, 2)]],
    ['none healthy for 30s<', [copies(0, 2, 2), copies(5, 0, 0), copies(20, 2, 0), copies(35, 2, 2)]],
    ['at least 1 of 2 healthy; last seen with 1<', [copies(0, 2, 2), copies(5, 1, 1)]],
    ['none healthy for 2m; last seen with 0<', [copies(0, 2, 2), copies(11, 0, 0)]],
    ['at least 1 of 2 running<', [copies(0, 2, 0), copies(5, 1, 0), copies(9, 2, 0)]],
  ])('say "%s"', (words, events) => {
    expect(pageOf(events)).toContain(`>${words}`);
  });

  test('are thinned without losing the lowest point, the last one or the time without any', () => {
    const steps = fc.array(fc.tuple(fc.nat(100_000), fc.nat(400)), { minLength: 300, maxLength: 2000, size: 'max' });
    const property = fc.property(steps, (changes) => {
      let last = { time: 0, count: 400, running: 400, healthy: 400 };
      const series = new HealthSeries({ job: 'web', group: 'main', points: [last] });
      let down = 0;
      for (const [ms, healthy] of changes) {
        down += last.healthy === 0 ? ms : 0;
        series.add((last = { ...last, time: last.time + ms, healthy }));
      }
      expect(series.points.length).toBeLessThanOrEqual(120);
      expect(Math.min(...series.points.map((each) => each.healthy))).toBe(Math.min(...changes.map(([, n]) => n)));
      expect([series.points.at(-1), downMsOf(series, last.time)]).toEqual([last, down]);
    });
    fc.assert(property, { numRuns: 30 });
  });
});

describe('logs', () => {
  function chatter(timeline: Timeline, n: number, result: 'done' | 'failed'): void {
    for (const line of range(300)) timeline.add(log(n, `line ${line} ${'x'.repeat(80)}`));
    timeline.add(at(1, { type: 'node', node: { ...node(n), result } }));
  }
  const sizeOf = ({ tracks, tails }: Timeline) =>
    [...tracks.keys()].flatMap((id) => tails.of(id)!.lines).join('').length;

  test('of nodes that pass grow shorter, and never push out that of a node that fails', () => {
    const timeline = new Timeline();
    for (const n of range(500)) chatter(timeline, n, n === 2 || n === 500 ? 'failed' : 'done');
    const kept = (n: number) => timeline.tails.of(node(n).id)!;
    expect(sizeOf(timeline)).toBeLessThan(1_100_000);
    expect([2, 500].map((n) => [kept(n).dropped, kept(n).lines.length])).toEqual([
      [100, 200],
      [100, 200],
    ]);
    expect(kept(1).lines.at(-1)).toContain('line 300');
    expect(kept(1).dropped + kept(1).lines.length).toBe(300);
  });

  test('of the first failures stay useful when every node fails', () => {
    const timeline = new Timeline();
    for (const n of range(500)) chatter(timeline, n, 'failed');
    expect(sizeOf(timeline)).toBeLessThan(1_000_000);
    expect(timeline.tails.of(node(1).id)?.lines).toHaveLength(25);
  });

  test('come from the report if no line was seen, and earlier nodes are listed', () => {
    const html = pageOf([], sampleReport({ earlier: [{ ...node(9), result: 'done' }] }));
    expect(html).toContain('E: Could not get lock');
    expect(html).toMatch(/worker-9.*done/);
  });
});

test('a run that goes on and on does not grow its timeline, and the page says what is left out', () => {
  const timeline = new Timeline();
  const sizeAfter = (from: number) => {
    for (const i of range(2000, from)) {
      timeline.add(at(i, { type: 'step', step: i % 2 ? 'move' : 'settle', nodes: [node(1)] }));
      timeline.add(at(i, { type: 'action', message: `action ${i}` }));
      timeline.add(at(i, { type: 'finding', finding: { ...GAP, message: `finding ${i}` } }));
      timeline.add(log(1, `line ${i}`));
    }
    return JSON.stringify(timeline, (_, value) => (value instanceof Map ? [...value] : value)).length;
  };
  expect(sizeAfter(2000)).toBe(sizeAfter(4000));
  expect(reportPage(sampleReport(), timeline)).toMatch(
    /first 3800 lines.*findings of the same kinds.*last 300 actions/s,
  );
});

test("the controller's page counts 10,000 nodes, but lists only those that failed or are asked for", () => {
  const timeline = new Timeline();
  for (const n of range(10_000)) {
    timeline.add(at(n, { type: 'step', step: 'job', nodes: [node(n)] }));
    timeline.add(at(n + 1, { type: 'node', node: { ...node(n), result: n === 5 ? 'failed' : 'done' } }));
  }
  const overview = { leads: true, runs: [{ name: 'all', state: 'running' as const }] };
  const pageWith = (...opened: string[]) =>
    controllerPage(overview, new Map([['all', timeline]]), { now: START + 10_001_000, opened: new Set(opened) });
  const listed = (html: string) => [5, 6, 7777].filter((n) => html.includes(`>worker-${n}<`));
  const html = pageWith();
  expect(html).toContain('9999 done');
  expect(listed(html)).toEqual([5]);
  const asked = pageWith(`${/id="(run-\w+)"/.exec(html)![1]}-${node(7777).id}`);
  expect(listed(asked)).toEqual([5, 7777]);
  expect(asked.length).toBeLessThan(150_000);
});

test('a plan that is refused comes before the others', () => {
  const refused = samplePlan({ name: 'late', verdict: 'refused', findings: [{ ...GAP, severity: 'refusal' }] });
  const unplanned = {
    version: 1,
    name: 'retire',
    verdict: 'not-planned',
    reasons: ['it waits for a destroy'],
  } as const;
  expect(planPage([samplePlan(), unplanned, refused])).toMatch(
    /<h1>late<.*Refused:.*<h1>prod\/monthly<.*<h1>retire<.*it waits for a destroy/s,
  );
});

describe('the command', () => {
  test('prints the page alone on standard output, and saves the same, without the token', () => {
    keepSecret('the-secret-token');
    const text = { stdout: '', stderr: '' };
    const stream = (name: keyof typeof text) => ({ write: (more: string) => (text[name] += more) });
    const report = file('run.HTML', 'old');
    const { emit } = createOutput({
      format: 'html',
      report: [report],
      streams: { stdout: stream('stdout'), stderr: stream('stderr') },
    });

    [log(4, 'using the-secret-token'), at(131, { type: 'finished', report: sampleReport() })].forEach(emit);

    expect(text.stdout).toMatch(/^<!doctype html>.*using \[redacted\].*<\/html>\n$/s);
    expect(readFileSync(report, 'utf8')).toBe(text.stdout);
  });

  test.each(['status', 'history', 'exec'])('%s has no page, and says which formats it has', (command) => {
    expect(() => parseArguments(`${command} --format html`)).toThrow(/'html' is invalid. Allowed choices are text/);
  });
});

test('a plan tells the wave in which an only copy has no room from one in which a service runs short', () => {
  const legendOf = (index: number) =>
    planPage([{ ...SHORT_OF_ROOM, waves: [SHORT_OF_ROOM.waves[index]!] }]).match(/in its wave, [^<]*/g);
  expect(legendOf(0)).toEqual(['in its wave, a service goes down or the work does not fit']);
  expect(legendOf(1)).toEqual(['in its wave, a service runs short']);
});

describe('a report', () => {
  const planned = (...findings: Finding[]) => at(0, { type: 'planned', plan: samplePlan({ findings }) });

  test('of a command that carries no run out is not a green "done", and its commands are code', () => {
    const summary = 'aborted; to let it go on, run `nomad-maintenance retry monthly`';
    const html = pageOf([], sampleReport({ outcome: 'done', summary, nodes: [], findings: [] }));
    expect(html).toContain('<title>prod/monthly: aborted</title>');
    expect(html).toMatch(/<p class="verdict ">Aborted; .*<code>nomad-maintenance retry monthly<\/code>/);
    expect(html).not.toContain('`');
  });

  test.each(['may-need-nothing', 'waits-for-capacity', 'window-closed', 'approval'] as const)(
    "leaves out the plan's note %s, which is past",
    (code) => {
      const html = pageOf([planned(GAP, note({ code, subject: 'run', message: 'as it was planned' }))]);
      expect([html.includes(GAP.details![0]!), html.includes('as it was planned')]).toEqual([true, false]);
    },
  );

  test('that is paused says why before its nodes', () => {
    const findings = [warning({ code: 'paused', subject: 'run', message: 'paused: it needs an approval' })];
    expect(pageOf([], sampleReport({ outcome: 'paused', findings }))).toMatch(/it needs an approval.*<h2>Nodes/s);
  });
});

describe("the controller's page", () => {
  const pageWith = (run: Partial<RunOverview>, rest: Partial<Overview> = {}) =>
    controllerPage({ leads: true, runs: [{ name: 'monthly', state: 'running', ...run }], ...rest }, new Map(), {
      now: START,
    }).replace(/<\/?time>/g, '');
  const expectedEnd = { endsAt: START + 600_000, leftOut: [] };

  test('says when a run should end, but not of one that has stopped', () => {
    expect(pageWith({ expectedEnd })).toContain('2026-12-05T22:10:00Z');
    for (const state of ['halted', 'paused', 'done'] as const)
      expect(pageWith({ state, expectedEnd })).not.toContain('22:10:00');
  });

  test.each([3, 300])('counts the nodes that have not begun, beside %i that the records name', (done) => {
    const timeline = new Timeline();
    const turns = range(done).map((n) => ({ ...node(n), result: 'done' as const, endedAt: START }));
    timeline.tell({ turns, inFlight: [], failed: [], services: [] }, true);
    const nodes = { done, left: 900, failed: 0, skipped: 0 };
    const html = controllerPage(
      { leads: false, runs: [{ name: 'all', state: 'running', nodes }] },
      new Map([['all', timeline]]),
      { now: START },
    );
    expect(html).toContain('>900 more nodes<');
    expect(html.match(/All \d+ nodes/g)).toEqual(done > 100 ? ['All 1200 nodes'] : null);
  });

  test('shows a pause while the nodes in flight finish', () => {
    const html = pageWith({ expectedEnd, pausing: { by: { host: 'ci-runner' }, at: START } });
    expect(html).toMatch(/<title>monthly pausing.*verdict caution">Pausing.*ci-runner.*resume monthly/s);
    expect(html).not.toContain('22:10:00');
  });

  test("on standby, links to the leader's page only if that is a web address", () => {
    const linksOf = (leaderPage: string) =>
      pageWith({}, { leads: false, leaderPage }).match(/(?<=<a href=")[^#][^"]*/g);
    expect(linksOf('http://10.0.0.2:4649/')).toEqual(['http://10.0.0.2:4649/']);
    expect(linksOf('javascript:alert(1)')).toBeNull();
  });
});

test("a report groups the nodes by their last turn's outputs, which stay text", () => {
  const turn = (n: number, kernel: string, result: 'done' | 'failed' = 'done') => ({
    ...node(n),
    result,
    endedAt: START + 1000,
    outputs: { kernel },
  });
  const turns = [turn(1, 'old', 'failed'), turn(3, '<b>6.0'), turn(2, '6.1'), turn(1, '6.1')];
  const html = pageOf([], sampleReport({ nodes: [], story: { turns, inFlight: [], failed: [], services: [] } }));
  expect(html.match(/<table>.*<\/table>/)![0].match(/(?<=<span>)[^<]*/g)).toEqual([
    'kernel',
    '6.1',
    'worker-1, worker-2',
    'kernel',
    '&lt;b>6.0',
    'worker-3',
  ]);
  expect(html).toContain('kernel=old');
});

test('a week between two windows leaves their turns room on the axis', () => {
  const [hour, week] = [3_600_000, 604_800_000];
  const busy = [0, week].map((ms) => ({ from: START + ms, to: START + ms + hour }));
  const axis = timeAxis(START, START + week + hour, busy);
  expect(busy.flatMap(({ from, to }) => [axis.x(from), axis.x(to)])).toEqual([0, 48, 52, 100]);
  expect(new Set(axis.ticks.map(({ label }) => label.slice(0, 5)))).toEqual(new Set(['12-05', '12-12']));
});
