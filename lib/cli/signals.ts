import { childController } from '../model/async';
import { EXIT_CODES } from '../model/events';
import type { Output } from './output';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** npm and sudo pass a Ctrl-C on to a child that the terminal has signalled too. That is not a second one. */
const ECHO_MS = 100;

/** Runs `work` with a signal that Ctrl-C, SIGTERM or a lost terminal aborts. A second Ctrl-C or SIGTERM exits. */
export async function cancellable<T>(
  output: Pick<Output, 'notice' | 'close'>,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = childController();
  let firstAt = 0;
  const onSignal = (name: NodeJS.Signals): void => {
    if (!controller.signal.aborted) {
      firstAt = Date.now();
      output.notice(`${name}: winding down, and evicting nothing more; signal again to exit at once`);
      controller.abort();
    } else if (name !== 'SIGHUP' && Date.now() - firstAt > ECHO_MS) {
      output.close();
      output.notice(`${name}: exiting at once; the same command resumes, and \`nomad-maintenance abort\` cleans up`);
      process.exit(EXIT_CODES.halted);
    }
  };
  for (const name of SIGNALS) process.on(name, onSignal);
  try {
    return await work(controller.signal);
  } finally {
    for (const name of SIGNALS) process.off(name, onSignal);
  }
}
