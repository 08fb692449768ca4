// Reads what the cluster has, for the rule about values that match nothing.
import { kebabCase } from 'es-toolkit';
import { hasKey, hasValue, type NodeMap } from '../../clients/filter';
import { ignoring } from '../../clients/http';
import { jobRefs, someNodeIds } from '../../clients/lookups';
import type { Selector } from '../../manifest/selector';
import { eachAtOnce } from '../../model/async';
import { allocationsOnAll, isOfMaintenanceJob, jobRef } from '../../model/cluster';
import { type Finding, warning } from '../../model/finding';
import { isLiteral } from '../../model/globs';
import { idMeantBy, Known, spellingsOf } from '../../planner/near-match';
import { isGoingDown } from '../../planner/owners';
import type { Situation } from '../../planner/situation';
import {
  doubtFindings,
  jobListsOf,
  type Stakes,
  type Unmatched,
  unmatchedFindings,
  unmatchedJobs,
} from '../../planner/unmatched';
import type { Kit } from '../kit';

type Uses = Pick<Kit, 'nomad' | 'view'>;

const PLAIN = { names: 'name', datacenters: 'datacenter', nodePools: 'pool', nodeClasses: 'nodeClass' } as const;
const MAPS = { meta: 'Meta', attributes: 'Attributes' } as const;
/** Nomad shows meta and attributes only one node at a time. */
const MOST_READ = 40;

/** The view's nodes must be loaded, and its work too if the run `hasWork`. */
export async function inputFindings(use: Uses, situation: Situation, hasWork: boolean): Promise<Finding[]> {
  const { manifest, matched, progress, adhoc } = situation;
  const mayRefuse = !isGoingDown(manifest);
  const group = new Set(matched.map(({ id }) => id));
  const retired = [...progress.nodes.values()].filter(({ id }) => !group.has(id));
  const retiredNames = new Known(retired.map(({ name }) => name));
  // These have left the group, maybe by the job's own doing. The journal has no more of them than a name and an ID.
  const wasOfRun = (field: string, value: string): boolean => {
    if (field.endsWith('.names')) return retiredNames.matching(value).length > 0;
    return field.endsWith('.ids') ? retired.some(({ id }) => id.startsWith(value)) : !hasWork && retired.length > 0;
  };
  const mayBeEmpty = manifest.nodes.allowEmpty && matched.length === 0;
  const stakesOf = ({ field, noun }: Unmatched): Stakes => {
    if (noun === 'job') return { matters: () => mayRefuse };
    if (!field.startsWith('nodes.')) return { matters: () => false, expected: true, ifGone: 'do nothing' };
    const spares = field.startsWith('nodes.exclude.');
    return {
      matters: (value) => mayRefuse && (spares ? hasWork : !mayBeEmpty) && !wasOfRun(field, value),
      ifGone: spares ? `take out ${/^nodes(\.exclude)+/.exec(field)?.[0]}` : 'set allowEmpty',
      expected: mayBeEmpty,
    };
  };
  const selectors = {
    nodes: manifest.nodes,
    'waitFor.nodes': hasWork ? manifest.waitFor?.nodes : undefined,
    'job.replacedBy': hasWork && manifest.kind === 'maintenance' ? manifest.job.replacedBy : undefined,
  };
  const lists = hasWork ? await ofJobs(use, situation) : [];
  for (const [field, selector] of Object.entries(selectors)) lists.push(...(await ofSelector(use, field, selector)));
  return [
    ...doubtFindings(manifest),
    ...lists.flatMap((list) => unmatchedFindings(adhoc ? asFlag(list) : list, stakesOf(list))),
    ...(hasWork ? await ofFilter(use, manifest.nodes.exclude?.filter) : []),
  ];
}

/** For the commands that take `--match`, and make no plan. */
export async function matchFindings(use: Uses, selector: Selector): Promise<Finding[]> {
  const lists = await ofSelector(use, 'nodes', selector);
  return lists.flatMap((list) => unmatchedFindings(asFlag(list), { matters: () => true }));
}

/** For a group that matches nothing at all. */
export async function slipsIn(use: Uses, selector: Selector): Promise<string[]> {
  const lists = (await ofSelector(use, 'nodes', { ...selector, exclude: undefined })).filter(
    ({ noun }) => noun === 'node',
  );
  return lists
    .flatMap((list) => unmatchedFindings(list, { matters: () => false, expected: true }))
    .map(({ message }) => message);
}

function asFlag(list: Unmatched): Unmatched {
  const [first, ...rest] = list.field.split('.');
  return { ...list, field: first === 'nodes' ? '--match' : `--${kebabCase(rest[0] ?? list.field)}` };
}

/** The jobs are listed only if a pattern matches none that runs. */
async function ofJobs({ nomad, view }: Uses, { manifest }: Situation): Promise<Unmatched[]> {
  const lists = jobListsOf(manifest);
  if (lists.length === 0) return [];
  const work = allocationsOnAll(view, [...view.nodes.values()], (each) => !isOfMaintenanceJob(each));
  const running = [...new Set(work.map(({ job }) => job))].map(jobRef);
  if (unmatchedJobs(lists, running).length === 0) return [];
  const listed = await jobRefs(nomad.http).catch(ignoring(({ denied }) => denied));
  return unmatchedJobs(lists, [...running, ...(listed ?? [])]);
}

async function ofFilter({ nomad }: Uses, filter: string | undefined): Promise<Finding[]> {
  if (!filter || (await nomad.nodeIds(filter)).length > 0) return [];
  const [subject, remedy] = ['nodes.exclude.filter', 'try it with `nomad node status -filter`'];
  return [warning({ code: 'no-match', subject, message: `${subject} matches no node, and so spares none`, remedy })];
}

async function ofSelector(use: Uses, path: string, selector: Selector | undefined): Promise<Unmatched[]> {
  if (!selector) return [];
  const { nodes } = use.view;
  const lists = Object.entries(PLAIN).flatMap(([field, property]) => {
    const written = selector[field as keyof typeof PLAIN];
    if (!written) return [];
    const known = new Known([...nodes.values()].map((node) => node[property]));
    if (field !== 'names')
      return exactly(
        `${path}.${field}`,
        written,
        known,
        written.filter((each) => !known.has(each)),
      );
    const values = written.filter((pattern) => known.matching(pattern).length === 0);
    // An ID in the place of a name.
    const named = (value: string): string[] =>
      [...nodes.values()].filter(({ id }) => value.length >= 8 && id.startsWith(value)).map(({ name }) => name);
    return {
      ...exactly(`${path}.names`, written, known, values),
      meantBy: (value: string) => [...named(value), ...known.meantBy(value)],
    };
  });
  if (selector.ids) {
    const ids = [...nodes.keys()];
    lists.push({
      ...{ field: `${path}.ids`, noun: 'node', written: selector.ids },
      values: selector.ids.filter((each) => !nodes.has(each) && !ids.some((id) => id.startsWith(each.toLowerCase()))),
      meantBy: (value) => idMeantBy(value, ids),
      nearest: () => undefined,
    });
  }
  for (const [field, map] of Object.entries(MAPS)) {
    const entries = Object.entries(selector[field as keyof typeof MAPS] ?? {});
    lists.push(
      ...(await eachAtOnce(entries, ([key, values]) => ofKey(use, `${path}.${field}`, map, key, [values].flat()))),
    );
  }
  const excluded = await ofSelector(use, `${path}.exclude`, selector.exclude);
  return [...lists.filter(({ values }) => values.length > 0), ...excluded];
}

/** Such a list takes no patterns, so for one it gives what that would match. */
function exactly(field: string, written: readonly string[], known: Known, values: readonly string[]): Unmatched {
  return {
    ...{ field, noun: 'node', written, values },
    meantBy: (value) => known.meantBy(value).flatMap((each) => (isLiteral(each) ? each : known.matching(each))),
    nearest: (value) => known.nearest(value),
  };
}

async function ofKey(use: Uses, field: string, map: NodeMap, key: string, written: string[]): Promise<Unmatched> {
  const { nomad } = use;
  const found = await eachAtOnce(written, (value) => someNodeIds(nomad.http, hasValue(map, key, [value]), 1));
  const values = written.filter((_, i) => found[i]?.length === 0);
  const having = values.length > 0 ? await nomad.nodeIds(hasKey(map, key)) : [];
  if (values.length > 0 && having.length === 0)
    return { ...exactly(field, [key], await keysNear(use, map, key), [key]), noun: "node's key" };
  const known = new Set<string>();
  const near = await eachAtOnce(values.slice(0, MOST_READ), (value) =>
    someNodeIds(nomad.http, hasValue(map, key, spellingsOf(value)), 1),
  );
  for (const each of await mapsOf(use, map, [...near.flat(), ...spreadOver(having)])) known.add(each[key] ?? '');
  return exactly(`${field}.${key}`, written, new Known(known), values);
}

/** The keys of some nodes, among them those that have this key in another spelling. */
export async function keysNear(use: Uses, map: NodeMap, key: string): Promise<Known> {
  const filter = spellingsOf(key)
    .map((each) => hasKey(map, each))
    .join(' or ');
  const ids = [...(await someNodeIds(use.nomad.http, filter, 3)), ...spreadOver([...use.view.nodes.keys()])];
  return new Known((await mapsOf(use, map, ids)).flatMap((each) => Object.keys(each)));
}

const spreadOver = (ids: readonly string[]): string[] =>
  ids.filter((_, i) => i % Math.ceil(ids.length / MOST_READ) === 0);

const mapsOf = ({ nomad }: Uses, map: NodeMap, ids: readonly string[]): Promise<Readonly<Record<string, string>>[]> =>
  eachAtOnce(new Set(ids), async (id) => (await nomad.node(id))?.[map] ?? {});
