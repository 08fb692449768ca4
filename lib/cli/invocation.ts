import type { Services } from '../executor/services';
import { portNumber, type ClusterSettings } from '../manifest/cluster';
import { EXIT_CODES, type RunReport } from '../model/events';
import { badInput } from '../model/finding';
import { validateFlags } from './flag-values';
import type { ConnectionOptions, RunOptions } from './options';
import { checkOutputs } from './out-files';
import { createOutput, type Output } from './output';
import { colourOf } from './print';
import { cancellable } from './signals';
import { withServices, type Wiring } from './wiring';

/** The cluster that a command is about, before its flags. */
export interface Target {
  readonly cluster: ClusterSettings;
  readonly baseDir?: string;
  readonly needsConsul?: boolean;
}

function wiringOf(target: Target, options: ConnectionOptions): Omit<Wiring, 'signal' | 'emit'> {
  const consulAgentPort = validateFlags(portNumber.optional(), options.consulAgentPort, () => '--consul-agent-port');
  return { ...target, flags: { ...options, consulAgentPort } };
}

/** Runs an operation that prints its own output, and that winds down on `signal`. */
export function connect<T>(
  target: Target,
  options: ConnectionOptions,
  signal: AbortSignal,
  use: (services: Services) => Promise<T>,
): Promise<T> {
  return withServices({ ...wiringOf(target, options), signal, emit: () => undefined }, use);
}

/** Runs an operation that changes nothing, so a signal may simply end the process. */
export function read<T>(
  target: Target,
  options: ConnectionOptions,
  use: (services: Services) => Promise<T>,
): Promise<T> {
  return connect(target, options, new AbortController().signal, use);
}

/** A command that may change the cluster. */
export class Invocation {
  readonly output: Output;

  constructor(
    private readonly target: Target,
    private readonly options: ConnectionOptions & RunOptions,
    { inputs = [], idles }: { inputs?: readonly string[]; idles?: boolean } = {},
  ) {
    const { format, events, report = [], plain, verbose } = options;
    if (events === '-' && format !== 'text') {
      throw badInput('--events', `--events - and --format ${format} both need standard output`, 'give --events a file');
    }
    if (report.includes('-')) throw badInput('--report', '--report needs a file', 'for standard output, use --format');
    checkOutputs(events && events !== '-' ? [...report, events] : report, inputs);
    this.output = createOutput({ live: !plain, format, events, report, idles, verbose, colour: colourOf(options) });
  }

  read<T>(use: (services: Services) => Promise<T>): Promise<T> {
    return read(this.target, this.options, use);
  }

  /** Gives the exit code. */
  async act(operation: (services: Services) => Promise<RunReport>): Promise<number> {
    const { emit, close } = this.output;
    const wiring = wiringOf(this.target, this.options);
    this.output.start();
    const report = await cancellable(this.output, (signal) =>
      withServices({ ...wiring, signal, emit }, operation),
    ).finally(close);
    return EXIT_CODES[report.outcome];
  }

  /** Reports an outcome that no operation has reported, and gives its exit code. */
  finish(report: Omit<RunReport, 'version' | 'endedAt'>): number {
    const time = Date.now();
    this.output.emit({ type: 'finished', time, report: { version: 1, ...report, endedAt: time } });
    return EXIT_CODES[report.outcome];
  }
}
