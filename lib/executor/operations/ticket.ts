import type { Services } from '../services';
import { partsFor } from './parts';

/** Whether the apply that was given this ticket got to its end. */
export async function hasFinished(services: Services, name: string, ticket: string): Promise<boolean> {
  const { journal, records } = partsFor(services, name);
  await journal.open(name);
  const { run, handed } = records;
  return handed?.ticket === ticket || (run?.ticket === ticket && (run.status === 'done' || run.status === 'released'));
}
