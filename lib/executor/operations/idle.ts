import { readLease } from '../../journal/lease';
import { hasFailed, isHeldForItsTurn, isWatched, type NodeRecord } from '../../model/node-record';
import { triage } from '../../planner/triage';
import type { Services } from '../services';
import type { Parts } from './parts';
import type { Preflight } from './preflight-parts';

/** With no node to do and nothing left over, there is no reason to wait for the lease or to read any work. */
export async function isIdle({ nomad }: Services, { records }: Parts, { spec, reader }: Preflight): Promise<boolean> {
  const { resumed, queue } = triage(reader.current());
  const isLeftOver = (record: NodeRecord): boolean =>
    !hasFailed(record) && (record.parked !== undefined || (record.hold !== undefined && !isHeldForItsTurn(record)));
  if (resumed.length + queue.length + records.surges.size > 0 || reader.ownRecords().some(isLeftOver)) return false;
  const owesHealth = [...records.targets.values()].some((target) => target.scope === spec.scope);
  const hasLastSteps = records.run !== undefined && (spec.policy.checks.length > 0 || spec.policy.rebalance);
  if ((owesHealth || hasLastSteps || reader.ownRecords().some(isWatched)) && records.run?.status !== 'done')
    return false;
  return records.run?.status !== 'running' && (await readLease(nomad.variables))?.run !== spec.name;
}
