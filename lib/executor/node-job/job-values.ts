// A command that has no manifest learns from the parked job which values it must hide.
import type { Nomad, Submission } from '../../clients/nomad';
import type { MaintenanceJobSpec } from '../../manifest/job';
import type { JobRef } from '../../model/cluster';
import { hideValuesOf, type Valued } from '../../model/secrets';
import { isWrapped } from './parked-job';

const OURS = /^MAINTENANCE_(NODE_ID|NODE_NAME|REVISION)$/;

/** A parsed jobspec no longer tells its variables apart, so they go where `nomad job run -var` keeps them. */
export function submissionOf({ jobspec, variables }: MaintenanceJobSpec): Submission | undefined {
  if (typeof jobspec !== 'string' || !variables) return undefined;
  const flags = Object.entries(variables).map(([name, value]) => [name, JSON.stringify(value ?? null)] as const);
  return { Source: jobspec, Format: 'hcl2', VariableFlags: Object.fromEntries(flags) };
}

/** Gives whether Nomad has the job. */
export async function hideValuesOfParked(nomad: Nomad, ref: JobRef, run: Omit<Valued, 'job'>): Promise<boolean> {
  const groups = (await nomad.job(ref))?.TaskGroups;
  if (!groups) return false;
  const given = groups.flatMap(({ Tasks }) => Tasks).flatMap((task) => Object.entries(task.Env ?? {}));
  const env = given.filter(([name]) => !OURS.test(name)).map(([, value]) => value);
  const flags = groups.every(({ Name }) => isWrapped(Name)) ? {} : await nomad.submittedVariables(ref);
  const variables = Object.values(flags).map((json) => JSON.parse(json) as unknown);
  hideValuesOf({ ...run, job: { env, variables } });
  return true;
}
