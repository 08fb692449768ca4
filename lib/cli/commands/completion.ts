import { script } from '@bomb.sh/tab';
import { EXIT_CODES } from '../../model/events';

/** The script asks `nomad-maintenance complete` for the words, so it need not be printed again after an upgrade. */
export function completionCommand(shell: string): Promise<number> {
  script(shell, 'nomad-maintenance', 'nomad-maintenance');
  // Unlike the others, bash completes a file only if it is told that it may.
  if (shell === 'bash') console.log('compopt -o default nomad-maintenance');
  return Promise.resolve(EXIT_CODES.done);
}
