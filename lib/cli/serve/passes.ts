// What the controller shows of its passes: lines in its log, and for its page what the cluster does not store.
import type { RunEvent } from '../../model/events';
import { formatTime } from '../../model/words';
import { render, type Line } from '../../report/lines';
import { Timeline } from '../../report/page';
import { plainLine } from '../../report/plain';
import { ProgressLog } from '../../report/progress';
import type { Scripted } from '../../report/script-output';
import { redactAll } from '../secrets';
import { isVerbose } from '../switch';

type Emit = (event: RunEvent) => void;

const TICK_MS = 1000;

export function log(text: string, run?: string): void {
  logLines([redactAll({ text }).text], run);
}

function logLines(lines: readonly Line[], run?: string): void {
  const prefix = `${formatTime(Date.now())} ${run === undefined ? '' : `${plainLine(run)}: `}`;
  for (const line of render(lines).split('\n')) if (line.trim()) process.stdout.write(`${prefix}${line}\n`);
}

export class Passes {
  /** Of the pass that runs, or that ran last. */
  readonly timelines = new Map<string, Timeline>();

  /** Whoever can reach the page can read it, so it has the scripts' output only if that was asked for. */
  constructor(private readonly options: { readonly showOutput?: boolean; readonly verbose?: boolean } = {}) {}

  /** Shows the events of one pass, and passes them on to `also`. */
  async follow<T>(scripted: Scripted, also: Emit, pass: (emit: Emit) => Promise<T>): Promise<T> {
    const run = scripted.name;
    const progress = new ProgressLog(Date.now(), { verbose: isVerbose(this.options.verbose) });
    const timeline = new Timeline(this.options.showOutput ? undefined : scripted);
    this.timelines.set(run, timeline);
    const timer = setInterval(() => logLines(progress.tick(Date.now()), run), TICK_MS);
    try {
      return await pass((raw) => {
        also(raw);
        const event = redactAll(raw);
        timeline.add(event);
        logLines(progress.take(event), run);
      });
    } finally {
      clearInterval(timer);
    }
  }

  keepOnly(runs: readonly { readonly name: string }[]): void {
    for (const name of this.timelines.keys()) if (!runs.some((run) => run.name === name)) this.timelines.delete(name);
  }
}
