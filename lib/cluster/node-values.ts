import { hasKey, hasValue, type NodeMap } from '../clients/filter';
import type { Nomad } from '../clients/nomad';
import type { NodeRef } from '../model/cluster';

/** Each node's value under a key: one read and one filter for each distinct value. Nodes that lack it are left out. */
export async function valuesOf(
  { nomad }: { readonly nomad: Nomad },
  nodes: readonly NodeRef[],
  map: NodeMap,
  key: string,
  most = Infinity,
): Promise<Map<string, string>> {
  const having = new Set(await nomad.nodeIds(hasKey(map, key)));
  const values = new Map<string, string>();
  let found = 0;
  for (const { id } of nodes) {
    if (values.has(id) || !having.has(id)) continue;
    if (found++ >= most) break;
    const value = (await nomad.node(id))?.[map][key];
    if (value === undefined) continue;
    for (const each of [id, ...(await nomad.nodeIds(hasValue(map, key, [value])))]) values.set(each, value);
  }
  return values;
}
