// `status --exit-code`: whether every node that is selected now has the revision.
import { outlineOf } from '../../journal/displays';
import type { RunRecords } from '../../journal/run-records';
import { digestsOf, satisfies } from '../../manifest/identity';
import { isRelease, revisionOf, scheduleOf } from '../../manifest/kinds';
import { type Manifest, MANIFEST_VERSION, parseManifest } from '../../manifest/manifest';
import { nodeGroupSchema } from '../../manifest/selector';
import { type Finding, refusal } from '../../model/finding';
import type { FindingCode } from '../../model/finding-codes';
import { isUndo, sameJob, type WorkDigests } from '../../model/node-record';
import type { RunRecord } from '../../model/progress';
import { whyNotDone } from '../../planner/outcome';
import type { Services } from '../services';
import { termsOf } from '../terms';
import { partsFor, preflightFor } from './parts';

/** Gives nothing only if all have it. Without `given`, it goes by the revision and the selector on record. */
export async function whyNotCovered(services: Services, name: string, given?: Manifest): Promise<Finding[]> {
  const parts = partsFor(services, name);
  const { journal, records, view } = parts;
  const no = (code: FindingCode, message: string, remedy?: string): Finding[] => [
    refusal({ code, subject: name, message, remedy }),
  ];
  await Promise.all([journal.open(name), view.loadNodes()]);
  const { run } = records;
  if (!run) return no('unfinished', `${name} has not begun`);
  if (isUndo(run.work)) return no('unfinished', `${name} is undone, so no node counts as having its revision`);
  const manifest = given ?? (await recordedManifest(services, run));
  if (!manifest) return no('unfinished', `the records do not tell which nodes ${name} selects`, 'give --source');
  if (isRelease(manifest)) return no('unfinished', `${name} is released`);
  const due = awaited(records, run, manifest, given);
  if (due) return no('unfinished', `${due.revision ? `the revision ${due.revision}` : 'the latest job'} has not begun`);

  const terms = termsOf({ ...manifest, onSkipped: 'fail' }, {});
  const { reader } = preflightFor(services, parts, { ...terms, digests: run.work });
  await reader.readNodes();
  const situation = reader.current(new Set());
  if (situation.matched.length === 0) return no('no-nodes', `${name} selects no node now`);
  // Their remedies are for whoever ran it. `status` itself says what comes next.
  return whyNotDone(situation).map((finding) => ({ ...finding, remedy: undefined }));
}

/** What the source or the controller has, if the run on record is of other work. A schedule gives its own revisions. */
function awaited(
  { handed }: RunRecords,
  run: RunRecord,
  manifest: Manifest,
  given: Manifest | undefined,
): { readonly revision?: string } | undefined {
  const isOnRecord = (work: WorkDigests, scheduled: unknown): boolean =>
    scheduled ? sameJob(work, run.work) : satisfies(run.work, manifest, work);
  if (given && !isOnRecord(digestsOf(given), scheduleOf(given))) return { revision: revisionOf(given) };
  return handed && !isOnRecord(handed.work, handed.scheduled) ? handed : undefined;
}

/** It has only what decides whether a node is done. The job is a stand-in, and is never run. */
async function recordedManifest({ nomad }: Services, { name, kind, work }: RunRecord): Promise<Manifest | undefined> {
  const outline = await outlineOf(nomad.variables, name).read();
  const nodes = nodeGroupSchema.safeParse(outline?.nodes).data;
  const revision = outline?.revisions.findLast((each) => each.work.revision === work.revision);
  if (!nodes || !revision) return undefined;
  const { settings = {} } = revision;
  const job = settings['job.replacedBy'] ? { runOn: 'executor', replacedBy: { all: true } } : {};
  const ofKind =
    kind === 'drain'
      ? { policy: { ignoreSystemJobs: true } }
      : { rerunOn: settings.rerunOn === '"revision"' ? 'revision' : 'change', job: { script: 'true', ...job } };
  return { ...parseManifest({ version: MANIFEST_VERSION, kind, name, nodes: { all: true }, ...ofKind }, name), nodes };
}
