import type { View } from '../../cluster/view';
import type { RunRecords } from '../../journal/run-records';
import type { NodeRef } from '../../model/cluster';

/** All that a command on the deploying machine learns of its node. */
export async function environmentOf(view: View, records: RunRecords, ref: NodeRef): Promise<Record<string, string>> {
  const node = await view.refreshNode(ref.id);
  return {
    MAINTENANCE_NAME: records.name,
    MAINTENANCE_REVISION: records.run?.revision ?? '',
    MAINTENANCE_NODE_ID: ref.id,
    MAINTENANCE_NODE_NAME: node?.name ?? ref.name,
    MAINTENANCE_NODE_ADDRESS: node?.address ?? '',
    MAINTENANCE_NODE_DATACENTER: node?.datacenter ?? '',
    MAINTENANCE_NODE_POOL: node?.pool ?? '',
    MAINTENANCE_NODE_CLASS: node?.nodeClass ?? '',
    MAINTENANCE_NODE_META: JSON.stringify(node?.Meta ?? {}),
    MAINTENANCE_NODE_ATTRIBUTES: JSON.stringify(node?.Attributes ?? {}),
  };
}
