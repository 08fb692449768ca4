import { appendFileSync, writeFileSync } from 'node:fs';
import { extname } from 'node:path';
import type { RunEvent, RunReport } from '../model/events';
import { findingsOf } from '../model/finding';
import type { Plan } from '../model/plan';
import { messageOf } from '../model/words';
import { findingList } from '../report/findings';
import { render, toned, type Line } from '../report/lines';
import { liveFrame } from '../report/live-frame';
import { reportPage, Timeline } from '../report/page';
import { plainJson, plainText } from '../report/plain';
import { ProgressLog } from '../report/progress';
import { reportMarkdown } from '../report/run-markdown';
import { reportLines } from '../report/run-text';
import { redact, redactAll } from './secrets';
import { isVerbose } from './switch';
import { canRedraw, Terminal, usesColour, type Stream } from './terminal';

export type Format = 'text' | 'markdown' | 'json' | 'html';

export interface OutputOptions {
  /** Use the live view if the stream is a terminal. Terraform's hooks leave it out. */
  readonly live?: boolean;
  /** Of the report on standard output. With any but text, progress goes to standard error. */
  readonly format?: Format;
  /** A file to add JSON lines to, or `-` for standard output. */
  readonly events?: string;
  /** Files for the report, each in the format that its extension names. */
  readonly report?: readonly string[];
  /** @default - on a terminal unless NO_COLOR is set, and only if `live` is given */
  readonly colour?: boolean;
  /** No heartbeat while there is nothing to do. */
  readonly idles?: boolean;
  readonly verbose?: boolean;
  readonly streams?: { readonly stdout: Stream; readonly stderr: Stream };
}

export interface Output {
  readonly emit: (event: RunEvent) => void;
  /** Shows a plan ahead of the run, which then does not repeat it. */
  readonly preview: (plan: Plan) => void;
  /** Starts the clock and the heartbeat, which otherwise wait for the first event. */
  readonly start: () => void;
  readonly notice: (text: string) => void;
  readonly problem: (error: unknown) => void;
  /** Makes any text safe to print. */
  readonly clean: (text: string) => string;
  /** Stops the heartbeat, and erases the live view. */
  readonly close: () => void;
}

const REDRAW_MS = 100;
const TICK_MS = 500;

/** Everything that a run prints and saves. Nothing in it throws: a full disk must not stop a run halfway. */
export function createOutput(options: OutputOptions = {}): Output {
  const { format = 'text', events, idles, streams: { stdout, stderr } = process } = options;
  const stream = format === 'text' && events !== '-' ? stdout : stderr;
  const live = Boolean(options.live) && canRedraw(stream);
  const colour = options.colour ?? (options.live === undefined ? false : undefined);
  const terminal = new Terminal(stream, usesColour(stream, colour));
  const progress = new ProgressLog(Date.now(), { live, idles, verbose: isVerbose(options.verbose) });
  const unwritable = new Set<string>();
  const reports = options.report ?? [];
  // Only a page needs the run's past.
  let timeline = [format, ...reports.map(formatOf)].includes('html') ? new Timeline() : undefined;
  let timer: NodeJS.Timeout | undefined;

  const show = (lines: readonly Line[]): void =>
    terminal.write(lines, live && timer ? liveFrame(progress.state.view(), Date.now(), terminal.screen) : []);

  const keepTicking = (): void => {
    timer ??= setInterval(() => show(progress.tick(Date.now())), live ? REDRAW_MS : TICK_MS).unref();
  };

  const close = (): void => {
    clearInterval(timer);
    timer = undefined;
    terminal.write([]);
  };

  const save = (write: typeof appendFileSync, file: string, text: string): void => {
    try {
      write(file, `${text}\n`);
    } catch (error) {
      if (!unwritable.has(file)) show([toned('caution', `warning: cannot write ${file}: ${messageOf(error)}`)]);
      unwritable.add(file);
    }
  };

  const finish = (report: RunReport): void => {
    if (format !== 'text') stdout.write(`${reportAs(format, report, timeline)}\n`);
    for (const file of reports) save(writeFileSync, file, reportAs(formatOf(file), report, timeline));
    timeline &&= new Timeline();
    const summary = process.env.GITHUB_STEP_SUMMARY;
    if (summary) save(appendFileSync, summary, `${reportMarkdown(report)}\n`);
  };

  const emit = (raw: RunEvent): void => {
    const event = redactAll(raw);
    if (event.type === 'finished') close();
    else keepTicking();
    if (events === '-') stdout.write(`${plainJson(event)}\n`);
    else if (events) save(appendFileSync, events, plainJson(event));
    const lines = progress.take(event);
    if (lines.length > 0) show(lines);
    timeline?.add(event);
    if (event.type === 'finished') finish(event.report);
  };

  return {
    emit,
    close,
    start: () => {
      progress.restart(Date.now());
      keepTicking();
    },
    preview: (plan) => show(progress.plan(redactAll(plan), { scripts: true })),
    notice: (text) => show([toned('caution', text)]),
    clean: (text) => redact(plainText(text)),
    problem: (error) => {
      close();
      new Terminal(stderr, usesColour(stderr, colour)).write(findingList(redactAll(findingsOf(error)), 'error'));
    },
  };
}

function formatOf(file: string): Format {
  const extension = extname(file).toLowerCase();
  if (extension === '.json') return 'json';
  if (extension === '.html' || extension === '.htm') return 'html';
  return extension === '.md' || extension === '.markdown' ? 'markdown' : 'text';
}

function reportAs(format: Format, report: RunReport, timeline = new Timeline()): string {
  if (format === 'html') return reportPage(report, timeline);
  if (format === 'json') return plainJson(report, 2);
  return format === 'markdown' ? reportMarkdown(report) : render(reportLines(report));
}
