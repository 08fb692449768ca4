// What a plan says, in the words that its text, its Markdown and its HTML page share.
import { group as groupBy, min, sum } from 'd3-array';
import { uniq } from 'es-toolkit';
import { groupKey, type Size } from '../model/cluster';
import { naturalOrder } from '../model/collections';
import type { FindingCode } from '../model/finding-codes';
import {
  describeTimes,
  type Content,
  type Method,
  type Plan,
  type Range,
  type ShownScript,
  type WavePlan,
} from '../model/plan';
import { count, formatTime, some } from '../model/words';
import { describeEstimate } from './estimate';

/** A run in a cdktf.out folder that was not planned, and why. */
export interface Unplanned {
  readonly version: 1;
  readonly name: string;
  readonly verdict: 'not-planned';
  readonly reasons: readonly string[];
}

/**
 * `unplaced` is the method `short` for a group that has no other copy, and `last` is `stop` for one. `unpaced` is `paced`
 * with no wait for health. `waits` and `waits-short` are `unplaced` and `short` for a copy that stays with its node.
 */
type Fate = Method | 'unplaced' | 'waits' | 'waits-short' | 'last' | 'unpaced';

/** Most harmful first. */
const FATES: Readonly<Record<Fate, string>> = {
  force: 'stopped at once',
  unplaced: 'down until there is room for it',
  waits: 'down until its node is back',
  last: 'system job, down while its nodes are out',
  gap: 'down while it moves',
  short: 'short until there is room for it',
  'waits-short': 'short until its node is back',
  unpaced: 'perhaps down, since its health is ignored',
  surge: 'replacement starts first',
  paced: 'moved while the rest serve',
  finish: 'left to finish',
  stop: 'system job, stopped last',
};

export const isHarmful = (method: Method): boolean => method === 'force' || method === 'gap' || method === 'short';

/** What happens to one group over the whole run. */
export interface Effect {
  readonly job: string;
  readonly group: string;
  readonly method: Method;
  readonly stays?: boolean;
  /** No copy may be left to serve. */
  readonly down: boolean;
  /** The run takes all its copies, and does not wait for their health. */
  readonly unpaced: boolean;
  readonly allocations: number;
  readonly waves: readonly number[];
  /** For a group of one copy that may be down more than once. */
  readonly gaps?: Range;
  /** The later waves, on whose nodes Nomad may place that copy. */
  readonly again?: readonly [first: number, last: number];
}

function fateOf({ method, stays, down, unpaced }: Effect): Fate {
  if (method === 'short' && stays) return down ? 'waits' : 'waits-short';
  if (method === 'paced' && unpaced) return 'unpaced';
  if (method === 'stop' && down) return 'last';
  return method === 'short' && down ? 'unplaced' : method;
}

const subjectsOf = ({ findings }: Plan, code: FindingCode): string[] =>
  findings.filter((finding) => finding.code === code).map(({ subject }) => subject);

export function effectsOf(plan: Plan): Effect[] {
  const order = Object.keys(FATES);
  const singletons = new Map(plan.bounds?.gaps.map((bound) => [groupKey(bound.job, bound.group), bound]));
  const unpaced = new Set(subjectsOf(plan, 'not-paced'));
  const lastCopies = new Set(subjectsOf(plan, 'system-job-down'));
  const moves = plan.waves.flatMap((wave) => wave.moves.map((move) => ({ move, wave: wave.number })));
  return [...groupBy(moves, ({ move }) => `${move.method}\0${move.job}\0${move.group}`).values()]
    .flatMap((same) =>
      same.slice(0, 1).map(({ move }) => {
        const key = groupKey(move.job, move.group);
        const bound = singletons.get(key);
        // Nodes of different steps may or may not be out together.
        const allOut = lastCopies.has(key) && (plan.kind === 'drain' || same.length === 1);
        const down = move.method === 'short' ? bound !== undefined : allOut || isHarmful(move.method);
        const gaps = down && bound && bound.most > 1 ? bound : undefined;
        const [next, last] = [(same[0]?.wave ?? 0) + 1, plan.waves.length];
        return {
          ...move,
          down,
          unpaced: unpaced.has(key) || lastCopies.has(key),
          allocations: sum(same, (each) => each.move.allocations),
          waves: uniq(same.map((each) => each.wave)),
          gaps,
          again: gaps && next <= last ? ([next, last] as const) : undefined,
        };
      }),
    )
    .sort((a, b) => order.indexOf(fateOf(a)) - order.indexOf(fateOf(b)) || naturalOrder(a.job, b.job));
}

export const describeEffect = (effect: Effect): string =>
  FATES[fateOf(effect)] + (effect.gaps ? `, ${describeTimes(effect.gaps)}` : '');

/** What follows the waves of an effect, if later ones may repeat it. */
export function describeAgain({ again }: Effect): string {
  return again ? `, and perhaps ${again[0] === again[1] ? again[0] : again.join(' to ')}` : '';
}

/** The worst that a wave does to any service. */
export type Harm = 'no-room' | 'down' | 'perhaps-down' | 'short' | 'none';

export function harmsOf(plan: Plan, effects: readonly Effect[]): (wave: WavePlan) => Harm {
  const wavesWhere = (is: (effect: Effect) => boolean): Set<number> =>
    new Set(effects.filter(is).flatMap(({ waves }) => waves));
  const [down, unpaced] = [wavesWhere(({ down }) => down), wavesWhere(({ unpaced }) => unpaced)];
  const again = min(effects, ({ again }) => again?.[0]) ?? Infinity;
  // The plan does not say which moves make a template restart its task.
  const restarts = subjectsOf(plan, 'restarts-reader').length > 0;
  return ({ number, room, moves }) => {
    if (!room.fits) return 'no-room';
    if (down.has(number)) return 'down';
    if (number >= again || unpaced.has(number) || (restarts && moves.length > 0)) return 'perhaps-down';
    return moves.some(({ method }) => isHarmful(method)) ? 'short' : 'none';
  };
}

/** A continuous run has no waves, so its plan calls the nodes that are expected to start together a step. */
export const unitOf = (plan: Plan): string => (plan.strategy === 'continuous' ? 'step' : 'wave');

export const nodesIn = (plan: Plan): number => sum(plan.waves, (wave) => wave.nodes.length);

export const takesOut = (plan: Plan): boolean => plan.kind !== 'release' && plan.waves.length > 0;

/** What its refusals are labelled. */
export const stopWordOf = (plan: Plan): string => (plan.verdict === 'blocked' ? 'blocked' : 'refused');

export function verdictOf(plan: Plan): string {
  if (plan.verdict === 'refused') return 'refused, nothing will be changed';
  if (plan.verdict === 'blocked') return 'blocked until somebody deals with earlier work';
  const warnings = plan.findings.filter((finding) => finding.severity === 'warning').length;
  const caveat = warnings > 0 ? `, with ${count(warnings, 'warning')}` : '';
  if (plan.verdict === 'nothing-to-do') return `nothing to do${caveat}`;
  const nodes = count(nodesIn(plan), 'node');
  if (plan.kind === 'release') return `ready to release ${nodes}${caveat}`;
  const verb = plan.kind === 'drain' ? 'drain' : plan.undo ? 'undo the job on' : 'maintain';
  const how = plan.strategy === 'continuous' ? 'continuously' : `in ${count(plan.waves.length, 'wave')}`;
  return `ready to ${verb} ${nodes} ${how}${caveat}`;
}

/** The labelled lines under the verdict. */
export function factsOf(plan: Plan, effects: readonly Effect[]): [label: string, fact: string][] {
  const out = takesOut(plan);
  const nodes = [
    `${plan.matched} selected`,
    plan.done > 0 && `${plan.done} already ${plan.undo ? 'undone' : 'done'}`,
    plan.skipped.length > 0 && `${plan.skipped.length} skipped`,
    out && `at most ${plan.maxUnavailable} ${plan.drain === false ? '' : 'out '}at once`,
  ];
  const continuous = plan.strategy === 'continuous';
  const cordon = {
    wave: continuous ? 'each node in its turn' : 'one wave at a time',
    group: 'the waiting nodes too',
    brief: 'the waiting nodes too, only while replacements are placed',
  }[plan.cordon.mode];
  const overlap = plan.kind === 'drain' ? 'the next node starts' : "a node's job starts";
  const topology = plan.settings['policy.topology']?.replace(/^"|"$/g, '');
  const schedule = plan.controller?.schedule;
  const facts: [string, string | false | undefined][] = [
    ['reboots', out && rebootsOf(plan)],
    ['goes down', out && plan.drain !== false && downOf(effects, subjectsOf(plan, 'restarts-reader'))],
    ['takes', plan.estimate && describeEstimate(plan.estimate)],
    ['run by', plan.controller && 'the controller; a deploy only stores the run'],
    ['schedule', schedule && `${schedule.cron} in ${schedule.timeZone}; next at ${formatTime(schedule.next)}`],
    ['why', plan.reasons.join('; ')],
    ['revision', plan.revision],
    ['job', plan.job && `digest ${plan.job}${plan.undoes ? `, which undoes ${plan.undoes}` : ''}`],
    ['changed', plan.verdict !== 'nothing-to-do' && changesOf(plan)],
    ['nodes', plan.kind !== 'release' && plan.matched > 0 && nodes.filter(Boolean).join(', ')],
    ['order', out && continuous && 'a forecast; each node starts as soon as it can, so the run may differ'],
    continuous
      ? ['topology', out && topology && `one ${topology} at a time`]
      : ['waves', out && topology && `each stays inside one ${topology}`],
    ['overlap', out && plan.overlap && `${overlap} while replacements become healthy`],
    ['drain', out && plan.drain === false && "none: the job runs beside each node's work, and nothing is cordoned"],
    [
      'cordon',
      out &&
        plan.drain !== false &&
        plan.waves.length > 1 &&
        (plan.cordon.why ? `${cordon} (${plan.cordon.why})` : cordon),
    ],
    ['impact', out && impactOf(effects)],
    ['moves', out && movesOf(plan)],
  ];
  return facts.flatMap(([label, fact]) => (fact ? [[label, fact]] : []));
}

const REBOOTS: Readonly<Record<NonNullable<Content['reboots']>, string>> = {
  never: 'no',
  always: 'yes, every node',
  when: 'yes, each node on which reboot.when passes',
  'by-script': 'only if the script does that itself',
  replaced: 'no; each machine is destroyed and replaced',
};

const rebootsOf = ({ content }: Plan): string | undefined => content?.reboots && REBOOTS[content.reboots];

function downOf(effects: readonly Effect[], restarted: readonly string[]): string {
  const jobsThat = (are: (effect: Effect) => boolean): string =>
    some(uniq(effects.filter(are).map(({ job }) => job)), 8);
  const short = jobsThat(({ method, down }) => method === 'short' && !down);
  const perhaps = jobsThat(({ down, unpaced }) => unpaced && !down);
  const down = [
    jobsThat(({ down }) => down),
    perhaps && `perhaps ${perhaps}`,
    restarted.length > 0 && `restarted by a template: ${some(restarted, 8)}`,
  ]
    .filter(Boolean)
    .join('; ');
  return (down || 'no service') + (short && `; with fewer copies for a while: ${short}`);
}

function changesOf({ changed }: Plan): string | undefined {
  if (!changed) return undefined;
  const since = changed.since === undefined ? 'the last run' : `revision ${changed.since}`;
  return `since ${since}, ${some(changed.changes, 12) || 'only the revision'}`;
}

/** The scripts that are worth reading: those of a plan that could run any. */
export const scriptsOf = (plan: Plan): readonly ShownScript[] =>
  plan.verdict === 'nothing-to-do' && !plan.controller ? [] : (plan.content?.scripts ?? []);

export const scriptLines = ({ text }: ShownScript): string[] => text.trimEnd().split(/\r?\n/);

export function inputsOf(plan: Plan): string | undefined {
  const inputs = plan.content?.inputs ?? [];
  return inputs.length > 0 && scriptsOf(plan).length > 0 ? `${some(inputs, 20)} (values are not shown)` : undefined;
}

function movesOf(plan: Plan): string | undefined {
  const { bounds, cordon } = plan;
  if (!bounds || bounds.moves.least === bounds.moves.most) return undefined;
  const { moves, rebalancing = 0 } = bounds;
  const movesAgain = nodesIn(plan) > 1 && moves.most - rebalancing > moves.least;
  const causes = [
    moves.least === 0 && 'a node may need nothing',
    movesAgain && 'work may land on a node whose turn is still to come',
    rebalancing > 0 && `rebalancing may add ${rebalancing}`,
  ];
  const fewest = movesAgain && cordon.mode === 'wave' ? "; cordon: 'brief' gives the fewest" : '';
  return `${moves.least} to ${moves.most}, since ${causes.filter(Boolean).join(', and ')}${fewest}`;
}

function impactOf(effects: readonly Effect[]): string {
  const parts = [...groupBy(effects, fateOf)].map(([fate, same]) => {
    const jobs = uniq(same.map((effect) => effect.job)).length;
    const words: Record<Fate, string> = {
      force: `${count(jobs, 'job')} stopped at once`,
      unplaced: `${count(jobs, 'service')} down until there is room`,
      waits: `${count(jobs, 'service')} down while a node is out`,
      'waits-short': `${count(jobs, 'service')} short while a node is out`,
      last: `${count(jobs, 'system job')} down`,
      gap: `${count(jobs, 'service')} with a gap`,
      short: `${count(jobs, 'service')} running short`,
      unpaced: `${count(jobs, 'service')} perhaps with a gap`,
      surge: `${count(jobs, 'service')} surged`,
      paced: `${count(jobs, 'service')} moved with no gap`,
      finish: `${count(jobs, 'job')} left to finish`,
      stop: `${count(jobs, 'system job')} stopped`,
    };
    return words[fate];
  });
  return parts.join(', ') || 'no work has to move';
}

/** Allocations that will start again elsewhere. */
export const movesIn = (wave: WavePlan): number =>
  sum(wave.moves, (move) => (move.method === 'stop' || move.method === 'finish' ? 0 : move.allocations));

export function sizeOf({ cpu, memory }: Size): string {
  const scaled = (value: number, step: number, small: string, large: string): string =>
    value < step ? `${Math.round(value)} ${small}` : `${Number((value / step).toFixed(1))} ${large}`;
  return `${scaled(cpu, 1000, 'MHz', 'GHz')} / ${scaled(memory, 1024, 'MB', 'GB')}`;
}

/** What a wave's work needs, and what is free for it. Without work, no pool is in question. */
export const sizesOf = (wave: WavePlan): string[] =>
  [wave.room.needed, wave.room.free].map((size) => (movesIn(wave) > 0 || !wave.room.fits ? sizeOf(size) : ''));

/** The names of a wave's nodes, with the servers on their machines. */
export function markedNames({ servers = [] }: Plan, { nodes }: WavePlan): string[] {
  return nodes.map(({ id, name }) => {
    const roles = servers
      .filter((host) => host.id === id)
      .map(({ system, leader }) => `${system} ${leader ? 'leader' : 'server'}`);
    return roles.length > 0 ? `${name} (${roles.join(', ')})` : name;
  });
}

export function fitOf({ room, moves }: WavePlan): string {
  const short = moves.filter(({ method }) => method === 'short');
  const stays = short.length > 0 && short.every((move) => move.stays);
  const verdict = room.short
    ? `fits, but for the work that ${stays ? 'waits for its own node' : 'may go without a place'}`
    : room.fits
      ? 'fits'
      : 'does not fit';
  return `${verdict} (${room.judgedBy === 'scheduler' ? 'dry run' : 'estimate'})`;
}

/** At most `most` waves, in order. Those that do not fit or do harm are the last to be left out. */
export function tellingWaves(waves: readonly WavePlan[], most: number): WavePlan[] {
  const rank = (wave: WavePlan): number => {
    if (wave === waves[0] || !wave.room.fits) return 0;
    return wave.moves.some((move) => isHarmful(move.method)) ? 1 : 2;
  };
  return waves
    .toSorted((a, b) => rank(a) - rank(b))
    .slice(0, most)
    .sort((a, b) => a.number - b.number);
}
