import { StringDecoder } from 'node:string_decoder';
import type { Nomad } from '../../clients/nomad';
import { eachAtOnce } from '../../model/async';
import type { Allocation } from '../../model/cluster';
import { redactOutput } from '../../model/secrets';
import { clip } from '../../model/words';
import { hasStarted } from './endings';
import { isWrapped } from './parked-job';
import { ignoringSilentNode } from './task-states';
import { splitResult, type WrapperResult } from './wrappers';

export interface LogLimits {
  readonly lineLength: number;
  /** Past this much output only its end is shown. Offsets would also shift once Nomad rotates the file. */
  readonly bytes: number;
}

const DURING_A_RUN: LogLimits = { lineLength: 500, bytes: 512 * 1024 };
const TAIL_BYTES = 4096;

interface Stream {
  readonly allocation: Allocation;
  readonly task: string;
  readonly decoder: StringDecoder;
  offset: number;
  rest: string;
  /** What was last shown of output that is too long. */
  tail?: string;
  /** The wrapper's own last line has been read. */
  result?: WrapperResult;
  hasOutputs?: true;
}

/** Relays what one stage's tasks print. */
export class TaskLogs {
  private readonly streams = new Map<string, Stream>();

  constructor(
    private readonly nomad: Nomad,
    private readonly onLine: (task: string, line: string) => void,
    private readonly limits = DURING_A_RUN,
  ) {}

  async read(allocations: readonly Allocation[], last: boolean): Promise<void> {
    const reads = allocations.flatMap((allocation) =>
      Object.entries(allocation.tasks ?? {})
        .filter(([, state]) => hasStarted(state))
        // A wrapper's stderr carries its result, and nothing of the script's.
        .flatMap(([task]) =>
          (isWrapped(task) ? (['stdout'] as const) : (['stdout', 'stderr'] as const)).map((type) => ({
            allocation,
            task,
            type,
          })),
        ),
    );
    await eachAtOnce(reads, ({ allocation, task, type }) => this.readOn(allocation, task, type, last));
  }

  /** Relays a wrapped task's new output. Gives nothing if that cannot tell whether it has a result. */
  async readWrapped(allocation: Allocation): Promise<WrapperResult | 'none' | undefined> {
    const stream = await this.readOn(allocation, allocation.group, 'stdout', false);
    return stream && (stream.result ?? 'none');
  }

  /** Whether the result that was read has said that stderr has outputs. */
  hasOutputs({ id, group }: Allocation): boolean {
    return this.streams.get(`${id} ${group} stdout`)?.hasOutputs === true;
  }

  /** Gives the stream if it has been read to its end. */
  private async readOn(
    allocation: Allocation,
    task: string,
    type: 'stdout' | 'stderr',
    last: boolean,
  ): Promise<Stream | undefined> {
    const key = `${allocation.id} ${task} ${type}`;
    const stream = this.streams.get(key) ?? { allocation, task, offset: 0, rest: '', decoder: new StringDecoder() };
    this.streams.set(key, stream);
    const skipping = stream.offset >= this.limits.bytes;
    if (stream.result !== undefined) return stream;
    if (skipping && !last) return undefined;
    const bytes = await this.nomad
      .log(allocation, task, type, skipping ? -TAIL_BYTES : stream.offset, Math.max(this.limits.bytes, TAIL_BYTES))
      .catch(ignoringSilentNode);
    // The answer may have been cut short of the log's end.
    const isCut = !skipping && (bytes?.length ?? 0) >= this.limits.bytes;
    this.take(stream, bytes ?? Buffer.alloc(0), last && !isCut);
    if (isCut) return this.readOn(allocation, task, type, last);
    return bytes && stream.offset < this.limits.bytes ? stream : undefined;
  }

  private take(stream: Stream, bytes: Buffer, last: boolean): void {
    const before = stream.offset;
    const task = isWrapped(stream.task) ? stream.task.replace('maintenance-', '') : stream.task;
    stream.offset += bytes.length;
    const tooLong = stream.offset >= this.limits.bytes;
    if (tooLong && before < this.limits.bytes) this.onLine(task, '[the output is long, so only its end follows]');
    if (tooLong && !last) return;
    const output = tooLong ? bytes.subarray(-TAIL_BYTES).toString() : stream.rest + stream.decoder.write(bytes);
    if (tooLong && output === stream.tail) return;
    if (tooLong && output) stream.tail = output;
    const lines = output.split(/(?<!\r)\r*\n/);
    const unended = lines.pop() ?? '';
    stream.rest = last ? '' : unended;
    if (last && unended) lines.push(unended);
    for (const line of lines) {
      const { text, result, hasOutputs } = splitResult(line, stream.allocation.id);
      stream.result ??= result;
      stream.hasOutputs ??= hasOutputs;
      // A progress bar redraws its line after each carriage return.
      if (text || result === undefined)
        this.onLine(task, clip(redactOutput(text.slice(text.lastIndexOf('\r') + 1)), this.limits.lineLength));
    }
  }
}
