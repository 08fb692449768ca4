import { createInterface } from 'node:readline';
import { isatty } from 'node:tty';
import { Problem } from '../model/finding';

/** Returns only if the person at the terminal agrees. `question` must be safe to print. */
export async function confirm(question: string): Promise<void> {
  const stop = (message: string, remedy?: string): Problem =>
    Problem.of({ code: 'not-confirmed', subject: '--yes', message, remedy });
  if (!isatty(0)) {
    throw stop('there is no terminal to ask on, so nothing was changed', 'add --yes to go on without a question');
  }
  process.stderr.write(`${question} [y/N] `);
  // The terminal's own line editing is enough, and leaves Ctrl-C its usual meaning.
  const lines = createInterface({ input: process.stdin, terminal: false });
  const answer = await new Promise<string>((resolve) => lines.once('line', resolve).once('close', () => resolve('')));
  lines.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw stop('not confirmed, so nothing was changed');
}
