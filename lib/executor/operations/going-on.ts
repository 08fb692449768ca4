// Who takes a run up again, for the messages that say so.
import type { RunRecords } from '../../journal/run-records';

export const runByOf = ({ handed, actor }: RunRecords): 'controller' | 'deploy' =>
  (handed ?? actor?.by.controller) ? 'controller' : 'deploy';

/** What happens once nothing holds the run back any more. */
export const howItGoesOn = (records: RunRecords): string =>
  runByOf(records) === 'controller' ? 'the controller goes on with it' : 'to go on, run the same apply or deploy again';
