import { deliver } from '../hosts/runner';
import { Refusal, type Actor, type Variable } from '../state';
import type { World } from '../world';
import { variableJson } from './render';

const MAX_BYTES = 65_536;

export const variableKey = (namespace: string, path: string): string => `${namespace}:${path}`;

function checkIndex(world: World, key: string, cas: number | undefined): Variable | undefined {
  const old = world.store.variables.get(key);
  if (cas !== undefined && cas !== (old?.modifyIndex ?? 0))
    throw new Refusal(409, JSON.stringify(old ? variableJson(old) : {}));
  return old;
}

export function writeVariable(
  world: World,
  { namespace, path, items }: Pick<Variable, 'namespace' | 'path' | 'items'>,
  cas: number | undefined,
  by: Actor,
): Variable {
  const entries = Object.entries(items ?? {});
  if (!/^[A-Za-z0-9_~/-]{1,128}$/.test(path)) throw new Refusal(400, `invalid path "${path}"`);
  if (entries.length === 0) throw new Refusal(400, 'variable missing required Items object');
  if (Buffer.byteLength(entries.flat().join('')) > MAX_BYTES)
    throw new Refusal(400, 'variables are limited to 64KiB in total size');
  const key = variableKey(namespace, path);
  const old = checkIndex(world, key, cas);
  const index = world.store.commit(undefined, []);
  const variable = { namespace, path, items, createIndex: old?.createIndex ?? index, modifyIndex: index };
  world.store.variables.set(key, variable);
  world.tell({ type: 'variable', path, items, by });
  for (const alloc of world.atGate.get(key) ?? []) deliver(world, alloc, 'gate');
  return variable;
}

export function deleteVariable(
  world: World,
  namespace: string,
  path: string,
  cas: number | undefined,
  by: Actor,
): void {
  const key = variableKey(namespace, path);
  // Deleting what is not there conflicts with any index but 0.
  if (!checkIndex(world, key, cas)) return;
  world.store.variables.delete(key);
  world.store.commit(undefined, []);
  world.tell({ type: 'variable', path, by });
}
