// Finds a selector's nodes in a few requests, however many nodes there are.
import { uniq } from 'es-toolkit';
import coerce from 'semver/functions/coerce';
import satisfies from 'semver/functions/satisfies';
import { hasValue } from '../../clients/filter';
import { ApiError } from '../../clients/http';
import { valuesOf } from '../../cluster/node-values';
import type { Selector } from '../../manifest/selector';
import { isReady, type Node } from '../../model/cluster';
import { naturalOrder } from '../../model/collections';
import { badInput, Problem } from '../../model/finding';
import { isLiteral } from '../../model/globs';
import { count, formatDuration, names, some } from '../../model/words';
import { matchesGlob } from '../../planner/globs';
import type { Situation } from '../../planner/situation';
import type { Kit } from '../kit';
import { keysNear, slipsIn } from './input-findings';

type Uses = Pick<Kit, 'nomad' | 'view'>;

const MAPS = { meta: 'Meta', attributes: 'Attributes' } as const;
const VALUES_SHOWN = 10;

/** The view's nodes must be loaded. */
export async function select(use: Uses, selector: Selector): Promise<Node[]> {
  const all = [...use.view.nodes.values()];
  const [filtered, excluded] = await Promise.all([
    passingFilters(use, selector),
    selector.exclude ? select(use, selector.exclude) : [],
  ]);
  const left = new Set(excluded.map((node) => node.id));
  const ids = selector.ids && new Set(selector.ids.flatMap((prefix) => withId(use, all, prefix)));
  const among = (values: readonly string[] | undefined, value: string): boolean => values?.includes(value) ?? true;
  const { nomadVersion } = selector;
  const [listed, globs] = [new Set(selector.names), selector.names?.filter((each) => !isLiteral(each))];
  return all
    .filter((node) => !left.has(node.id) && (ids?.has(node.id) ?? true) && filtered.every((set) => set.has(node.id)))
    .filter((node) => among(selector.datacenters, node.datacenter) && among(selector.nodePools, node.pool))
    .filter((node) => among(selector.nodeClasses, node.nodeClass))
    .filter((node) => !globs || listed.has(node.name) || globs.some((glob) => matchesGlob(glob, node.name)))
    .filter((node) => !nomadVersion || satisfies(coerce(node.version) ?? '', nomadVersion))
    .sort((a, b) => naturalOrder(a.name, b.name) || naturalOrder(a.id, b.id));
}

function withId({ view }: Uses, all: readonly Node[], prefix: string): string[] {
  if (view.nodes.has(prefix)) return [prefix];
  const found = all.filter((node) => node.id.startsWith(prefix.toLowerCase()));
  if (found.length <= 1) return found.map((node) => node.id);
  const message = `the ID prefix ${prefix} fits several nodes: ${names(found)}`;
  throw badInput('nodes.ids', message, 'give more of the ID');
}

async function passingFilters({ nomad }: Uses, selector: Selector): Promise<Set<string>[]> {
  const terms = Object.entries(MAPS).flatMap(([field, map]) =>
    Object.entries(selector[field as keyof typeof MAPS] ?? {}).map(([key, values]) =>
      hasValue(map, key, [values].flat()),
    ),
  );
  const raw = (filter: string): Promise<string[]> =>
    nomad.nodeIds(filter).catch((error: unknown) => {
      if (!(error instanceof ApiError) || error.transient || error.denied) throw error;
      const message = `Nomad rejects the filter ${JSON.stringify(filter)}: ${error.text}`;
      const remedy = 'try it with `nomad node status -filter`; test that a key exists before comparing its value';
      throw badInput('nodes.filter', message, remedy);
    });
  const reads = [terms.length > 0 && nomad.nodeIds(terms.join(' and ')), selector.filter && raw(selector.filter)];
  return (await Promise.all(reads.flatMap((read) => read || []))).map((ids) => new Set(ids));
}

/** Says what the cluster has in place of what the selector asks for. */
export async function nothingMatches(
  use: Uses,
  selector: Selector,
  remedy = 'mend the selector, or set allowEmpty if no node is expected yet',
): Promise<Problem> {
  const all = [...use.view.nodes.values()];
  const shown = (values: Iterable<string>): string =>
    some(
      uniq([...values])
        .sort(naturalOrder)
        .map((value) => JSON.stringify(value)),
      VALUES_SHOWN,
    ) || 'none';
  const plain = {
    names: 'name',
    ids: 'id',
    datacenters: 'datacenter',
    nodePools: 'pool',
    nodeClasses: 'nodeClass',
    nomadVersion: 'version',
  } as const;
  const details = Object.entries(plain).flatMap(([field, property]) => {
    const asked = selector[field as keyof typeof plain];
    return asked
      ? `${field} asks for ${shown([asked].flat())}; the nodes have ${shown(all.map((node) => node[property]))}`
      : [];
  });
  for (const [field, map] of Object.entries(MAPS)) {
    for (const [key, asked] of Object.entries(selector[field as keyof typeof MAPS] ?? {})) {
      const values = await valuesOf(use, all, map, key, VALUES_SHOWN);
      const [meant] = values.size === 0 ? (await keysNear(use, map, key)).meantBy(key) : [];
      const exist =
        values.size > 0
          ? `the nodes have ${shown(values.values())}`
          : `no node has that key${meant ? `; did you mean ${meant}?` : ''}`;
      details.push(`${field}.${key} asks for ${shown([asked].flat())}; ${exist}`);
    }
  }
  details.push(...(await slipsIn(use, selector)));
  if (selector.filter) details.push(`filter is ${JSON.stringify(selector.filter)}`);
  if (selector.exclude) details.push(`exclude takes out ${(await select(use, selector.exclude)).length}`);
  return Problem.of({
    code: 'no-nodes',
    subject: 'nodes',
    message: `the node group matches none of the cluster's ${all.length} nodes`,
    details,
    remedy,
  });
}

const CAPACITY_POLL_MS = 2000;

/** What is still lacking. The run's own nodes are no new capacity. */
export async function missingCapacity(use: Uses, { manifest, matched }: Situation): Promise<string | undefined> {
  const { waitFor } = manifest;
  if (!waitFor) return undefined;
  const own = new Set(matched.map((node) => node.id));
  const fresh = (await select(use, waitFor.nodes)).filter(
    (node) => isReady(node) && node.eligible && !own.has(node.id),
  );
  return fresh.length >= waitFor.count ? undefined : `${fresh.length} of ${count(waitFor.count, 'new node')} ready`;
}

export async function awaitCapacity(use: Kit, situation: Situation): Promise<void> {
  const { waitFor } = situation.manifest;
  if (!waitFor) return;
  const wait = { subject: 'new capacity', everyMs: CAPACITY_POLL_MS, deadline: use.clock.now() + waitFor.timeout };
  const missing = await use.waits.until(wait, async () => {
    await use.view.loadNodes();
    return missingCapacity(use, situation);
  });
  if (!missing) return;
  throw Problem.of({
    code: 'no-capacity',
    subject: 'waitFor',
    message: `waited ${formatDuration(waitFor.timeout)} for new capacity, and found ${missing}`,
    remedy: 'check that the nodes start and match waitFor.nodes, outside the group itself; or raise waitFor.timeout',
  });
}
