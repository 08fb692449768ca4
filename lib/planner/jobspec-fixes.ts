// What an owner could add to a jobspec. The planner's own rules judge each candidate, so one that would not help is never shown.
import { minBy } from 'es-toolkit';
import type { JobspecFix } from '../model/check';
import { copiesOf, type Demand, type Group, type Snapshot, WAITS_FOR_ITS_NODE } from '../model/cluster';
import { isRefusal } from '../model/finding';
import type { OwnerTerms } from '../model/owner-terms';
import { demandOf } from './demands';
import type { DraftWave } from './draft';
import { keepsDataOnNodes } from './local-data';
import { findingsOn } from './moves';
import { hasOtherPlace } from './places';
import type { Situation } from './situation';

interface Candidate {
  readonly block: string;
  readonly line: string;
  readonly effect: string;
  readonly suits: (group: Group) => boolean;
  readonly edit: (group: Group) => Group;
}

const withTerms = (group: Group, more: Partial<OwnerTerms>): Group => ({
  ...group,
  terms: { actions: [], faults: [], ...group.terms, ...more },
});

/** None gives up data, and none overrules what the owner has said. Of two that help alike, the first is shown. */
const CANDIDATES: readonly Candidate[] = [
  {
    ...{ block: 'ephemeral_disk', line: 'migrate = true', effect: 'takes its disk along' },
    suits: ({ disk }) => disk === 'sticky',
    edit: (group) => ({ ...group, disk: 'migrating' }),
  },
  {
    ...{ block: 'meta', line: 'maintenance_surge = "true"' },
    effect: 'starts a second copy before the first stops, so it must be safe to run twice',
    suits: ({ count, terms, distinctProperty }) => count === 1 && terms?.surge === undefined && !distinctProperty,
    edit: (group) => withTerms(group, { surge: true }),
  },
  {
    ...{ block: 'migrate', line: 'max_parallel = 1', effect: 'lets one copy stop at a time' },
    suits: ({ maxParallel }) => maxParallel === 0,
    edit: (group) => ({ ...group, maxParallel: 1 }),
  },
  {
    ...{ block: 'meta', line: 'maintenance_stay = "true"' },
    effect: 'has each copy stop, wait for its own node, and start there again',
    suits: ({ terms }) => terms?.stay === undefined,
    edit: (group) => withTerms(group, { stay: true }),
  },
];

/** A group of many copies is alike on most of its nodes. */
const MOST_WAVES_TRIED = 10;
const [REFUSED, DOWN] = [2, 1];

/** The fewest lines that leave the group with the least trouble in these waves, if they lift every refusal. */
export function jobspecFix(
  situation: Situation,
  key: string,
  waves: readonly DraftWave[],
  isNew = false,
): JobspecFix | undefined {
  const { snapshot, manifest } = situation;
  const tried = waves
    .slice(0, MOST_WAVES_TRIED)
    .flatMap(({ demands, fit }) => demands.filter((each) => each.key === key).map((demand) => ({ demand, fit })));
  const first = tried[0]?.demand;
  if (!first) return undefined;
  const { group } = first;
  const troubleWith = (candidates: readonly Candidate[]): number => {
    const edited = candidates.reduce((each, { edit }) => edit(each), group);
    const findings = tried.flatMap(({ demand: { job, allocations }, fit }) => {
      const demand = demandOf(snapshot, manifest.policy, { job, group: edited }, allocations);
      const shortfalls = demand.stays ? new Map([[key, WAITS_FOR_ITS_NODE]]) : fit.shortfalls;
      return findingsOn(situation, [demand], { ...fit, shortfalls }, '');
    });
    if (findings.some(isRefusal)) return REFUSED;
    return findings.some(({ code }) => code === 'gap' || code === 'runs-short') ? DOWN : 0;
  };
  const subsets = CANDIDATES.filter(({ suits }) => suits(group))
    .reduce<Candidate[][]>((all, candidate) => [...all, ...all.map((each) => [...each, candidate])], [[]])
    .sort((a, b) => a.length - b.length);
  const best = minBy(subsets, troubleWith) ?? [];
  if (best.length === 0) return undefined;
  const lines = best.flatMap(({ block, line }) => [`${block} {`, `  ${line}`, '}']);
  const effect = best.map(({ effect }) => effect).join(', and ');
  if (isNew || !tried.some(({ demand }) => keepsDataOnNodes(snapshot, demand) && hasOtherPlace(snapshot, demand)))
    return { lines, effect };
  return {
    lines: [...lines, ...tieOf(snapshot, first)],
    effect: `${effect}; the constraint keeps it with its data when this change is deployed`,
  };
}

/** A deploy that changes meta replaces each copy, on whichever node Nomad likes best. */
function tieOf(snapshot: Snapshot, { job, group }: Demand): string[] {
  const homes = copiesOf(snapshot, job.key, group.name).map(({ nodeId }) => nodeId);
  const constraint = (...lines: string[]): string[] => ['constraint {', ...lines.map((line) => `  ${line}`), '}'];
  return [
    ...constraint(
      'attribute = "${node.unique.id}"',
      'operator  = "set_contains_any"',
      `value     = "${homes.sort().join()}"`,
    ),
    ...(homes.length > 1 && !group.distinctHosts ? constraint('distinct_hosts = true') : []),
  ];
}
