import { Problem } from '../../model/finding';
import type { RunStatus } from '../../model/status';
import type { Services } from '../services';
import { recordedStatus } from './status';

export async function findRun(services: Services, name: string): Promise<RunStatus | undefined> {
  try {
    return (await recordedStatus(services, name)).runs[0];
  } catch (error) {
    if (error instanceof Problem && error.findings[0]?.code === 'unknown-run') return undefined;
    throw error;
  }
}
