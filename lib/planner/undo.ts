// Which nodes an undo takes, as the journal tells.
import { digestsOf, satisfies } from '../manifest/identity';
import { undoneBy } from '../manifest/kinds';
import type { NodeRef } from '../model/cluster';
import { type Finding, refusal, warning } from '../model/finding';
import {
  attemptOf,
  digestsIn,
  hasFailed,
  holds,
  isEmptying,
  isInFlight,
  isTouched,
  isUndo,
  jobBegunOn,
  type NodeRecord,
  type WorkDigests,
} from '../model/node-record';
import { command } from '../model/shell';
import { names } from '../model/words';
import type { Situation } from './situation';

type Run = Pick<Situation, 'manifest' | 'digests' | 'progress'>;

/** Tells whether some work is the job that the run undoes, or the undo itself. Only an undo has one. */
function matcherOf({ manifest, digests }: Run): ((work: WorkDigests | undefined) => boolean) | undefined {
  const applied = undoneBy(manifest);
  const wanted = applied && digestsOf(applied);
  return wanted && ((work) => work?.revision === digests.revision || satisfies(work, applied, wanted));
}

/** Tells the nodes that are a run's business. For an undo, those are the ones on which the job began. */
export function concernOf(run: Run): (record: NodeRecord | undefined) => boolean {
  const isSubject = matcherOf(run);
  return (record) => {
    // It has passed this work, and was being emptied for other work, which has not begun.
    if (isPutBack(record) && satisfies(digestsIn(record), run.manifest, run.digests)) return false;
    if (!isSubject || digestsIn(record)?.revision === run.digests.revision) return true;
    const began = jobBegunOn(record);
    // Where a record does not say whose job was left half done, it was the last run's.
    return began === undefined ? isTouched(record) && isSubject(run.progress.run?.work) : isSubject(began || undefined);
  };
}

/** As far as its record alone tells. */
export const hasNothingToUndo = (record: NodeRecord | undefined): boolean =>
  !isUndo(digestsIn(record)) && !(jobBegunOn(record) ?? isTouched(record));

/** Other work had only begun to empty it, so it is put back as it was. */
export const isPutBack = (record: NodeRecord | undefined): boolean => isEmptying(record) && !attemptOf(record);

/** The nodes that a run puts back before it takes any. */
export function toPutBack(run: Run): NodeRecord[] {
  const concerns = concernOf(run);
  return [...run.progress.nodes.values()].filter((record) => isPutBack(record) && !concerns(record));
}

/** What an undo leaves as it is. */
export function undoFindings(situation: Situation): Finding[] {
  const { manifest, progress, matched, snapshot } = situation;
  const [applied, isSubject] = [undoneBy(manifest), matcherOf(situation)];
  if (!applied || !isSubject) return [];
  const subject = manifest.name;
  const concerns = concernOf(situation);
  const records = [...progress.nodes.values()].filter(({ id }) => snapshot.nodes.has(id));
  const others = records.filter((record) => !concerns(record));
  const { revision } = digestsOf(applied);
  const withOtherJob = others.filter(jobBegunOn);
  const ofOtherJob = withOtherJob.filter((record) => (jobBegunOn(record) || undefined)?.revision === revision);
  const anyJob = "`rerunOn: 'revision'` undoes whichever job of this revision began";
  const selected = new Set(matched.map(({ id }) => id));

  if (others.length === records.length && withOtherJob.length > 0 && !isSubject(progress.run?.work)) {
    const message = `no node has this revision's job, but another began on ${names(withOtherJob)}`;
    const remedy =
      ofOtherJob.length > 0
        ? `put the job back as it was when it ran, env included; or ${anyJob}`
        : `give the revision that ran, as \`${command('history', subject)}\` shows it`;
    return [refusal({ code: 'nothing-to-undo', subject, message, remedy })];
  }
  // That may be a first try at this patch, or a good one before it. With no revision, each job is one of its own.
  const unclear = applied.revision === undefined ? [] : ofOtherJob.filter(({ id }) => selected.has(id));
  if (unclear.length > 0) {
    const message = `another job of this revision began on ${names(unclear)}, and would stay`;
    const remedy = `${anyJob}; or leave them out of \`nodes\``;
    return [refusal({ code: 'not-undone', subject, message, remedy })];
  }
  if (others.length === records.length) {
    const message = `the records of ${subject} show no node that has this revision's job`;
    const remedy = `\`${command('status', subject)}\` shows which revision each has`;
    return [warning({ code: 'nothing-to-undo', subject, message, remedy })];
  }
  const left = (nodes: readonly NodeRef[], why: string, remedy?: string): Finding[] =>
    nodes.length > 0 ? [warning({ code: 'not-undone', subject, message: `${why}: ${names(nodes)}`, remedy })] : [];
  return [
    ...left(ofOtherJob, 'left alone, since another job of this revision began there', anyJob),
    ...left(
      records.filter((record) => concerns(record) && jobBegunOn(record) && !selected.has(record.id)),
      'the job began there, but `nodes` leaves them out',
    ),
    ...left(
      others.filter(
        (each) =>
          !isPutBack(each) && (hasFailed(each) || isInFlight(each) || (holds(each) && each.hold?.kind === 'wave')),
      ),
      'failed or held, with none of this job to undo',
      `see \`${command('status', subject)}\`, and return them with \`${command('release', subject)} NODE\``,
    ),
  ];
}
