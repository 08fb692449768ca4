// A user's own job, checked for what cannot be parked.
import { ApiError } from '../../clients/http';
import { isPoststop, jobDocument, type JobDocument } from '../../clients/job-document';
import type { Nomad } from '../../clients/nomad';
import type { MaintenanceJobSpec } from '../../manifest/job';
import { badInput, type Problem } from '../../model/finding';
import { redactProse } from '../../model/secrets';
import { clip, some } from '../../model/words';
import { isWrapped } from './parked-job';

/** What is left of a variable's 128 characters once the job's ID is in its path. */
const NAMES_LENGTH = 52;

const badJobspec = (complaint: string, remedy: string): Problem =>
  badInput('job.jobspec', `the jobspec ${complaint}`, remedy);

export async function loadJobspec(nomad: Nomad, job: MaintenanceJobSpec): Promise<JobDocument | undefined> {
  if (job.jobspec === undefined) return undefined;
  const document = typeof job.jobspec === 'string' ? await parseHcl(nomad, job, job.jobspec) : parseJson(job.jobspec);
  check(document, job);
  return document;
}

/** JSON is HCL, once nothing in it starts a template. */
export const hclLiteral = (value: unknown): string =>
  JSON.stringify(value ?? null).replace(/([$%])(?=\{)/g, (c) => (c === '$' ? '\\u0024' : '\\u0025'));

async function parseHcl(nomad: Nomad, job: MaintenanceJobSpec, hcl: string): Promise<JobDocument> {
  const variables = Object.entries(job.variables ?? {}).map(([name, value]) => `${name} = ${hclLiteral(value)}\n`);
  try {
    return await nomad.parseJob(hcl, variables.join(''), job.namespace ?? 'default');
  } catch (error) {
    if (!(error instanceof ApiError) || error.transient || error.denied) throw error;
    const remedy = 'try it with `nomad job validate`; functions that read files are not available here';
    throw badJobspec(`does not parse: ${clip(redactProse(error.text).replace(/\s+/g, ' '), 600)}`, remedy);
  }
}

function parseJson(json: unknown): JobDocument {
  const { data, error } = jobDocument.safeParse(json);
  if (data) return data;
  const faults = error.issues.map((issue) => `${issue.path.join('.')}: ${issue.message}`);
  throw badJobspec(`is not a Nomad job: ${some(faults, 3)}`, 'JSON must be as `nomad job run -output` prints it');
}

function check(document: JobDocument, job: MaintenanceJobSpec): void {
  const type = document.Type ?? 'service';
  if (type !== 'batch' && type !== 'sysbatch') {
    throw badJobspec(`has the type ${type}, whose tasks never finish`, 'set type = "sysbatch" or "batch"');
  }
  if (document.Periodic) throw badJobspec('is periodic', 'remove that block; the run decides when it starts');
  if (document.Multiregion) throw badJobspec('is multiregion', 'remove that block; a run stays in one region');
  const { ParameterizedJob: parameters } = document;
  if (parameters?.Payload === 'required') throw badJobspec('requires a payload', 'pass its input as meta or env');
  const missing = (parameters?.MetaRequired ?? []).filter((key) => !(key in job.meta));
  if (missing.length > 0) throw badJobspec(`requires the meta ${some(missing)}`, "give each in the job's meta");
  if (document.TaskGroups.length === 0) throw badJobspec('has no group', 'add a group with a task');

  for (const group of document.TaskGroups) {
    const { Name, Tasks } = group;
    if (isWrapped(Name)) throw badJobspec(`has a group ${Name}, a name that the executor uses`, 'rename it');
    if ((group.Count ?? 1) !== 1)
      throw badJobspec(`has count ${group.Count} in group ${Name}`, 'it runs once on each node: set 1');
    if (Tasks.every(isPoststop)) throw badJobspec(`has no main task in group ${Name}`, 'add one');
    if ([group, ...Tasks].some((owner) => owner.Services?.some((service) => service.Connect))) {
      throw badJobspec(
        `uses Consul Connect in group ${Name}, whose proxy would start before the node is empty`,
        'remove it',
      );
    }
    for (const path of Tasks.map((task) => `${Name}/${task.Name}`)) {
      if (/^[\w~-]+\/[\w~-]+$/.test(path) && path.length <= NAMES_LENGTH) continue;
      const remedy = `use letters, digits, - and _ in the names of groups and tasks, ${NAMES_LENGTH - 1} characters for both at most`;
      throw badJobspec(
        `has the task ${JSON.stringify(path)}, which cannot name the variable that holds it back`,
        remedy,
      );
    }
  }
}
