import type { RunRecords } from '../../journal/run-records';
import { naturalOrder } from '../../model/collections';
import { hasFailed, isInFlight, type NodeRecord } from '../../model/node-record';

export const isReleasable = (record: NodeRecord): boolean =>
  Boolean(record.hold ?? record.afterReturnOwed) || hasFailed(record) || isInFlight(record);

export function releasable(records: RunRecords): NodeRecord[] {
  return [...records.nodes.values()].filter(isReleasable).sort((a, b) => naturalOrder(a.name, b.name));
}
