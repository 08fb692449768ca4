// What a run does to the journal before its first node.
import type { Nomad } from '../../clients/nomad';
import type { NodeUpdate, RunRecords } from '../../journal/run-records';
import { satisfies } from '../../manifest/identity';
import { eachAtOnce } from '../../model/async';
import { attemptOf, digestsIn, hasFailed, isInFlight, type NodeRecord, sameDigests } from '../../model/node-record';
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
