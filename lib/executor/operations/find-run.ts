import { recordedStatus } from '../../executor/operations/status';
import type { Services } from '../../executor/services';
import { Problem } from '../../model/finding';
import type { RunStatus } from '../../model/status';

export async function findRun(services: Services, name: string): Promise<RunStatus | undefined> {
  try {
    return (await recordedStatus(services, name)).runs[0];
  } catch (error) {
    if (error instanceof Problem && error.findings[0]?.code === 'unknown-run') return undefined;
    throw error;
  }
}
