// What a run does to the journal before its first node.
import type { Nomad } from '../../clients/nomad';
import type { NodeUpdate, RunRecords } from '../../journal/run-records';
import { satisfies } from '../../manifest/identity';
import { eachAtOnce } from '../../model/async';
import {
  attemptOf,
  digestsIn,
  hasFailed,
  isInFlight,
  isTouched,
  isUndo,
  jobBegunOn,
  type NodeRecord,
  sameDigests,
} from '../../model/node-record';
import type { Situation } from '../../planner/situation';
import { mayRetry } from '../../planner/triage';
import { concernOf } from '../../planner/undo';
import type { NodeJob } from '../node-job/node-job';
import { retry, supersede } from '../node/life';
import type { Terms } from '../terms';

/** Failures that may be tried again are put back in line, and stages passed under other work no longer count. */
export async function takeUpRecords(
  records: RunRecords,
  own: readonly NodeRecord[],
  situation: Situation,
): Promise<void> {
  const { manifest, digests } = situation;
  const update: NodeUpdate = (record) => {
    if (hasFailed(record) && !mayRetry(situation, record)) return record;
    const same = isInFlight(record)
      ? satisfies(digestsIn(record), manifest, digests)
      : sameDigests(digestsIn(record), digests);
    const retried = hasFailed(record) ? retry(record) : record;
    return same || !attemptOf(record) || record.state === 'running' ? retried : supersede(retried);
  };
  await eachAtOnce(
    own.filter(concernOf(situation)).filter((record) => update(record) !== record),
    (record) => records.update(record, update),
  );
}

/** A record of an earlier release may not say whose job was left half done. That was the last run's, which this one replaces. */
export async function noteHalfDone(records: RunRecords): Promise<void> {
  const began = records.run?.work;
  if (!began || isUndo(began)) return;
  const isUnnamed = (record: NodeRecord): boolean => isTouched(record) && jobBegunOn(record) === undefined;
  await eachAtOnce([...records.nodes.values()].filter(isUnnamed), (node) =>
    records.update(node, (record) => (isUnnamed(record) ? { ...record, began } : record)),
  );
}

/** So that the nodes which a revision brings are never replaced by it. */
export async function noteBeginning(
  nomad: Nomad,
  records: RunRecords,
  { digests: { revision } }: Terms,
  job: NodeJob | undefined,
): Promise<void> {
  if (!job?.manifest.job.replacedBy || records.beginning?.revision === revision) return;
  await records.setBeginning({ revision, index: await nomad.nodesIndex() });
}
