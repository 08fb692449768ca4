import { readLease } from '../../journal/lease';
import type { RunRecords } from '../../journal/run-records';
import type { Services } from '../services';

const CLOCKS_DIFFER_MS = 5000;

/** Whether a process works on the run, by its last sign of life. A dead one's runs out. */
export async function isUnderWay({ nomad, clock }: Services, records: RunRecords): Promise<boolean> {
  const lease = await readLease(nomad.variables);
  const signs = [
    ...records.presences.values(),
    ...(lease?.run === records.name ? [{ at: lease.renewedAt, ms: lease.ms }] : []),
  ];
  return signs.some(({ at, ms }) => clock.date() - at < ms + CLOCKS_DIFFER_MS);
}
