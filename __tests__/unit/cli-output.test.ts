import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { checkOutputs } from '../../lib/cli/out-files';
import { createOutput, type OutputOptions } from '../../lib/cli/output';
import { keepSecret } from '../../lib/cli/secrets';
import type { RunEvent } from '../../lib/model/events';
import { useFolder } from './cli-support';
import { node, samplePlan, sampleReport, START } from './report-samples';

const { dir, file } = useFolder();

const planned: RunEvent = { type: 'planned', plan: samplePlan(), time: START };
const step: RunEvent = { type: 'step', step: 'job', nodes: [node(1)], time: START };
const finished: RunEvent = { type: 'finished', report: sampleReport(), time: START };

function open(options: OutputOptions, { env = {}, isTTY = false } = {}) {
  jest.replaceProperty(process, 'env', env);
  const text = { stdout: '', stderr: '' };
  const stream = (name: keyof typeof text) => ({ isTTY, columns: 40, write: (more: string) => (text[name] += more) });
  return { text, ...createOutput({ ...options, streams: { stdout: stream('stdout'), stderr: stream('stderr') } }) };
}

beforeEach(() => jest.useFakeTimers({ now: START }));
afterEach(() => jest.useRealTimers().restoreAllMocks());

test('with --format json, standard output holds the report alone', () => {
  const { text, emit } = open({ format: 'json' });
  [planned, step, finished].forEach(emit);
  expect(JSON.parse(text.stdout)).toEqual(sampleReport());
  expect(text.stderr).toContain('worker-1: running the job');
});

test('a command that sums up how the run stands ends with that, and its JSON keeps the outcome', () => {
  const { text, emit } = open({ format: 'json' });
  emit({ ...finished, report: sampleReport({ outcome: 'done', summary: 'aborted', nodes: [], findings: [] }) });
  expect([text.stderr, JSON.parse(text.stdout).outcome]).toEqual(['prod/monthly: aborted\n', 'done']);
});

test('with --events -, it holds a JSON line for each event', () => {
  const { text, emit } = open({ events: '-' });
  [planned, step, finished].forEach(emit);
  expect(text.stdout.split('\n').map((line) => line && JSON.parse(line))).toEqual([planned, step, finished, '']);
});

test('reports go to their files by extension, and are added to the step summary', () => {
  const [json = '', md = '', txt = ''] = ['r.json', 'r.md', 'r.txt'].map((name) => file(name, 'old'));
  const summary = file('summary', 'earlier\n');
  open({ report: [json, md, txt] }, { env: { GITHUB_STEP_SUMMARY: summary } }).emit(finished);
  expect(JSON.parse(readFileSync(json, 'utf8'))).toEqual(sampleReport());
  expect(readFileSync(md, 'utf8')).toMatch(/^### ⛔ `prod\/monthly`: halted/);
  expect(readFileSync(txt, 'utf8')).toMatch(/^prod\/monthly: halted/);
  expect(readFileSync(summary, 'utf8')).toBe(`earlier\n${readFileSync(md, 'utf8')}\n`);
});

test('a file that cannot be written is one warning, and the run goes on', () => {
  const { text, emit } = open({ events: join(dir, 'gone/events') });
  [planned, step, finished].forEach(emit);
  expect(text.stdout.match(/warning: cannot write/g)).toHaveLength(1);
  expect(text.stdout).toContain('halted after');
});

test('a token is in nothing that is printed or saved, even where escaping or clipping would disguise it', () => {
  const token = 'hush_hush-0123456789';
  keepSecret(token);
  const [events, report] = [file('e.jsonl', ''), file('secret.md', '')];
  const { text, emit, problem, clean } = open({ events, report: [report] });
  const log = [`${'x'.repeat(485)} ${token}`];
  emit({ ...finished, report: sampleReport({ nodes: [{ ...node(1), result: 'failed', message: token, log }] }) });
  problem(new Error(token));
  for (const output of [text.stdout, text.stderr, clean(token), ...[events, report].map((f) => readFileSync(f))]) {
    expect(String(output)).toContain('redacted');
    expect(String(output)).not.toContain('hush');
  }
});

test('a pipeline gets a heartbeat until the run is over, and no escape codes', () => {
  const { text, emit } = open({ live: true });
  emit(step);
  jest.advanceTimersByTime(65_000);
  emit(finished);
  jest.advanceTimersByTime(65_000);
  expect(text.stdout.match(/still working/g)).toHaveLength(2);
  expect(text.stdout).not.toContain('\x1b');
});

describe('a terminal', () => {
  function watch(env: object, options: OutputOptions = { live: true }) {
    const { text, emit } = open(options, { env, isTTY: true });
    [planned, step].forEach(emit);
    jest.advanceTimersByTime(100);
    emit(finished);
    return text.stdout;
  }

  test('gets a frame that is erased before the summary', () => {
    const [before = '', after = ''] = watch({}).split('\x1b[31mprod/monthly: halted');
    expect(before).toMatch(/0\/6 nodes.*\n {2}worker-1 {2}running the job/);
    expect(before.slice(before.lastIndexOf('running the job')).split('\x1b[2K')).toHaveLength(5);
    expect(after).toMatch(/^ after/);
    expect(after).not.toContain('0/6 nodes');
  });

  test('gets long lines broken between words, but not inside a command', () => {
    expect(watch({ NO_COLOR: '1' })).toContain(
      'halted: worker-2 failed, and is held out\n    of service\n' +
        '  mend it, then run\n      `nomad-maintenance retry prod/monthly worker-2`\n',
    );
  });

  test('gets no colour with NO_COLOR', () => {
    expect(watch({ NO_COLOR: '1' })).toContain('0/6 nodes');
    expect(watch({ NO_COLOR: '1' })).not.toMatch(/\[\d+m/);
  });

  test('gets plain lines if it is dumb, or under Terraform', () => {
    expect(watch({ TERM: 'dumb' })).not.toContain('\x1b');
    expect(watch({}, {})).not.toContain('\x1b');
  });
});

test('an output file is refused if it cannot be made, or is an input under another name', () => {
  const manifest = file('manifest.json', '{}');
  symlinkSync(manifest, join(dir, 'link'));
  expect(() => checkOutputs([join(dir, 'new')], [manifest])).not.toThrow();
  expect(() => checkOutputs([join(dir, 'link')], [manifest])).toThrow('would be overwritten');
  expect(() => checkOutputs([join(dir, 'new'), join(dir, 'new')])).toThrow('would be overwritten');
  expect(() => checkOutputs([join(dir, 'gone/new')])).toThrow('cannot be written');
  expect(() => checkOutputs([dir])).toThrow('it is a folder');
});
