import { script } from '@bomb.sh/tab';
import { EXIT_CODES } from '../../model/events';

/** The script asks `nomad-maintenance complete` for the words, so it need not be printed again after an upgrade. */
export function completionCommand(shell: string): Promise<number> {
  script(shell, 'nomad-maintenance', 'nomad-maintenance');
  return Promise.resolve(EXIT_CODES.done);
}
