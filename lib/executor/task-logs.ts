import { StringDecoder } from 'node:string_decoder';
import { eachAtOnce } from '../model/async';
import type { Allocation, NodeRef } from '../model/cluster';
import { clip } from '../model/words';
import { isWrapped } from './parked-job';
import type { Run } from './run';
import { hasStarted, readLog } from './stage-state';

const LINES_KEPT = 20;
const LINE_LENGTH = 500;
/** Past this much output only its end is shown. Offsets would also shift once Nomad rotates the file. */
const FOLLOWED_BYTES = 512 * 1024;
const TAIL_BYTES = 4096;

interface Stream {
  offset: number;
  rest: string;
  readonly decoder: StringDecoder;
}

/** Relays what one stage's tasks print, and keeps the end of it for the report. */
export class TaskLogs {
  private readonly streams = new Map<string, Stream>();

  constructor(
    private readonly run: Run,
    private readonly node: NodeRef,
  ) {}

  async read(allocations: readonly Allocation[], last: boolean): Promise<void> {
    const logs = allocations.flatMap((allocation) =>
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
    await eachAtOnce(logs, async ({ allocation, task, type }) => {
      const key = `${allocation.id} ${task} ${type}`;
      const stream = this.streams.get(key) ?? { offset: 0, rest: '', decoder: new StringDecoder() };
      this.streams.set(key, stream);
      const skipping = stream.offset >= FOLLOWED_BYTES;
      if (skipping && !last) return;
      const bytes = await readLog(this.run, allocation, task, type, skipping ? -TAIL_BYTES : stream.offset);
      this.take(task, stream, bytes ?? Buffer.alloc(0), last);
    });
  }

  private take(task: string, stream: Stream, bytes: Buffer, last: boolean): void {
    const before = stream.offset;
    stream.offset += bytes.length;
    const tooLong = stream.offset >= FOLLOWED_BYTES;
    if (tooLong && before < FOLLOWED_BYTES) this.relay(task, '[the output is long, so only its end follows]');
    if (tooLong && !last) return;
    const text = tooLong ? bytes.subarray(-TAIL_BYTES).toString() : stream.rest + stream.decoder.write(bytes);
    const lines = text.split(/\r*\n/);
    stream.rest = lines.pop() ?? '';
    if (last && stream.rest) lines.push(stream.rest);
    // A progress bar redraws its line after each carriage return.
    for (const line of lines) this.relay(task, clip(line.slice(line.lastIndexOf('\r') + 1), LINE_LENGTH));
  }

  private relay(task: string, line: string): void {
    const { run, node } = this;
    run.logs.set(node.id, [...(run.logs.get(node.id) ?? []), line].slice(-LINES_KEPT));
    run.emit({ type: 'log', node, task: isWrapped(task) ? task.replace('maintenance-', '') : task, line });
  }
}
