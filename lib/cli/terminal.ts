import { render, wrapped, type Line } from '../report/lines';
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

/** A log that only grows, with a frame under it that can be redrawn. */
export class Terminal {
  private frameHeight = 0;

  constructor(
    private readonly stream: Stream,
    private readonly colour: boolean,
  ) {}

  get screen(): Screen {
    return { columns: this.stream.columns || 80, rows: this.stream.rows || 24 };
  }

  /** Erases the last frame, adds `lines` to the log and draws `frame`, in one write so that nothing flickers. */
  write(lines: readonly Line[], frame: readonly Line[] = []): void {
    let text = this.frameHeight > 0 ? `\r\x1b[${this.frameHeight}A\x1b[J` : '';
    const rows = canRedraw(this.stream) ? lines.flatMap((line) => wrapped(line, this.screen.columns)) : lines;
    if (rows.length > 0) text += `${render(rows, this.colour)}\n`;
    // Wrapping is off for the frame: a line of wide characters would take two rows, and one would never be erased.
    if (frame.length > 0) text += `\x1b[?7l${render(frame, this.colour, this.screen.columns - 1)}\n\x1b[?7h`;
    this.frameHeight = frame.length;
    if (text) this.stream.write(redact(text));
  }
}
