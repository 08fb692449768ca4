import type { Line } from '../report/lines';
import type { ViewOptions } from './options';
import { Terminal, usesColour } from './terminal';

export const colourOf = ({ color, forceColor }: ViewOptions): boolean | undefined =>
  color === false ? false : forceColor;

export const terminalFor = (options: ViewOptions): Terminal =>
  new Terminal(process.stdout, usesColour(process.stdout, colourOf(options)));

/** Prints text on standard output. */
export function print(options: ViewOptions, lines: readonly Line[]): void {
  terminalFor(options).write(lines);
}
