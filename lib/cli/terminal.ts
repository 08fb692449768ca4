import { createLogUpdate } from 'log-update';
import { render, truncated, wrapped, type Line } from '../report/lines';
import type { Screen } from '../report/live-frame';
import { redact } from './secrets';

/** The part of `process.stdout` that is used. */
export interface Stream extends Partial<Screen> {
  readonly isTTY?: boolean;
  write(text: string): unknown;
}

export function canRedraw(stream: Stream): boolean {
  return Boolean(stream.isTTY) && process.env.TERM !== 'dumb' && !process.env.CI;
}

/** `wanted` is from --no-color or --force-color. */
export function usesColour(stream: Stream, wanted?: boolean): boolean {
  const { NO_COLOR, NOMAD_CLI_NO_COLOR, TERM } = process.env;
  return wanted ?? (Boolean(stream.isTTY) && TERM !== 'dumb' && !NO_COLOR && !NOMAD_CLI_NO_COLOR);
}

/** A terminal that a script has opened may report a size of 0. */
const screenOf = ({ columns, rows }: Stream): Screen => ({ columns: columns || 80, rows: rows || 24 });

/** A log that only grows, with a frame under it that can be redrawn. */
export class Terminal {
  private readonly redraw: ReturnType<typeof createLogUpdate>;
  private frameHeight = 0;

  constructor(
    private readonly stream: Stream,
    private readonly colour: boolean,
  ) {
    const sized = {
      isTTY: stream.isTTY,
      write: (text: string) => stream.write(text),
      get columns() {
        return screenOf(stream).columns;
      },
      get rows() {
        return screenOf(stream).rows;
      },
    };
    // Hiding the cursor would install signal handlers that end the process before a run has cleaned up.
    this.redraw = createLogUpdate(sized as NodeJS.WriteStream, { showCursor: true });
  }

  get screen(): Screen {
    return screenOf(this.stream);
  }

  /** Adds `lines` to the log, and draws `frame` in place of the last one. */
  write(lines: readonly Line[], frame: readonly Line[] = []): void {
    const { columns } = this.screen;
    const rows = canRedraw(this.stream) ? lines.flatMap((line) => wrapped(line, columns)) : lines;
    // log-update rewrites only the rows that differ, and does not move those below a row that is added.
    if (rows.length > 0 || frame.length !== this.frameHeight) this.redraw.clear();
    if (rows.length > 0) this.stream.write(`${this.printable(rows)}\n`);
    if (frame.length > 0) this.redraw(this.printable(frame.map((line) => truncated(line, columns - 1))));
    this.frameHeight = frame.length;
  }

  private printable(lines: readonly Line[]): string {
    return redact(render(lines, this.colour));
  }
}
