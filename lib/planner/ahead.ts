// The scripts that run ahead of a node's turn, while it still serves.
import { sum } from 'd3-array';
import type { Manifest } from '../manifest/manifest';
import { isOfMaintenanceJob, type NodeRef, type Size } from '../model/cluster';
import { note, type Finding } from '../model/finding';
import {
  AHEAD_SCRIPTS,
  attemptOf,
  isInFlight,
  isOut,
  isTouched,
  sameDigests,
  type Ahead,
  type AheadScript,
  type NodeRecord,
} from '../model/node-record';
import { names } from '../model/words';
import type { Situation } from './situation';

type Run = Pick<Situation, 'manifest' | 'digests'>;

export const hasAheadScripts = (manifest: Manifest): boolean =>
  manifest.kind === 'maintenance' && AHEAD_SCRIPTS.some((script) => manifest.job[script]);

export const aheadOf = ({ digests }: Run, record: NodeRecord | undefined): Ahead | undefined =>
  sameDigests(record?.ahead?.work, digests) ? record?.ahead : undefined;

/** A node that a task has touched may be half patched, so `unless` is not asked. New work still prepares it. */
export function aheadLeft(run: Run, record: NodeRecord | undefined): AheadScript[] {
  const { manifest } = run;
  const { passed, needless } = aheadOf(run, record) ?? {};
  if (manifest.kind === 'drain' || attemptOf(record)?.work || needless) return [];
  return AHEAD_SCRIPTS.slice(passed ? AHEAD_SCRIPTS.indexOf(passed) + 1 : 0).filter(
    (script) => manifest.job[script] && !(script === 'unless' && isTouched(record)),
  );
}

/** Whether it has some to run before it may begin. A node that is out, or was too full, runs them once it is empty. */
export const isDueAhead = (run: Run, record: NodeRecord | undefined): boolean =>
  aheadLeft(run, record).length > 0 && !aheadOf(run, record)?.late && !isInFlight(record) && !isOut(record);

/** `size` is what each of the scripts needs on a node, if they run there. */
export function aheadFindings(situation: Situation, nodes: readonly NodeRef[], size?: Size): Finding[] {
  const { manifest, progress, snapshot } = situation;
  const leftOn = ({ id }: NodeRef): AheadScript[] => aheadLeft(situation, progress.nodes.get(id));
  const isFull = (ref: NodeRef): boolean => {
    if (leftOn(ref).length === 0) return false;
    const node = snapshot.nodes.get(ref.id);
    const work = snapshot.allocationsOn(ref.id).filter((each) => !isOfMaintenanceJob(each));
    const lacks = (of: keyof Size): boolean =>
      Boolean(node && size && node[of] - sum(work, (each) => each[of]) < size[of]);
    return lacks('cpu') || lacks('memory');
  };
  const asked = nodes.filter((node) => leftOn(node).includes('unless'));
  const full = manifest.policy.drains ? nodes.filter(isFull) : [];
  const findings: Finding[] = [];
  if (asked.length > 0) {
    const message = `${names(asked)} may turn out to need nothing: a plan runs no script, so unless has not been asked yet`;
    findings.push(note({ code: 'may-need-nothing', subject: 'job.unless', message }));
  }
  if (full.length > 0) {
    const message = `there is no room for unless and prepare beside the work on ${names(full)}, so they run there after the drain`;
    findings.push(
      note({ code: 'ahead-after-drain', subject: 'job.resources', message, remedy: "lower the job's resources" }),
    );
  }
  return findings;
}
