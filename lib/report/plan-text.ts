import { group as groupBy, sum } from 'd3-array';
import wrapAnsi from 'wrap-ansi';
import { groupKey } from '../model/cluster';
import { isRefusal } from '../model/finding';
import type { Plan, WavePlan } from '../model/plan';
import { count, names, some } from '../model/words';
import { findingList, isDelay } from './findings';
import { columns, firstOf, render, sections, toned, type Line } from './lines';
import { plainLine } from './plain';
import {
  describeAgain,
  describeEffect,
  effectsOf,
  factsOf,
  fitOf,
  inputsOf,
  isHarmful,
  markedNames,
  movesIn,
  nodesIn,
  scriptLines,
  scriptsOf,
  sizeOf,
  stopWordOf,
  tellingWaves,
  unitOf,
  verdictOf,
  type Effect,
  type Unplanned,
} from './plan-summary';

const MOST = { waves: 20, names: 20, groups: 30, skipReasons: 10, scriptLines: 60 };
const FACT_WIDTH = 100;
const TONES = { ready: 'strong', 'nothing-to-do': 'good', refused: 'bad', blocked: 'bad' } as const;

/** Without colour, safe to print, and short however large the plan. */
export function planText(plan: Plan): string {
  return render(planLines(plan));
}

/** A run's own log leaves the scripts out, since it is not read before they run. */
export function planLines(plan: Plan | Unplanned, { scripts = true } = {}): Line[] {
  if (plan.verdict === 'not-planned') {
    return [toned('caution', `${plan.name}: not planned`), ...plan.reasons.map((reason) => `  ${reason}`)];
  }
  const effects = effectsOf(plan);
  const stop = stopWordOf(plan);
  const cautions = plan.findings.filter((finding) => !isRefusal(finding) && !isDelay(finding));
  return sections(
    [
      toned(TONES[plan.verdict], `${plan.name}: ${verdictOf(plan)}`),
      ...columns(factsOf(plan, effects).flatMap(factRows)),
    ],
    findingList(plan.findings.filter(isRefusal), stop),
    findingList(plan.findings.filter(isDelay), stop),
    scripts ? scriptList(plan) : [],
    plan.kind === 'release' ? plan.waves.map((wave) => `returns: ${names(wave.nodes, MOST.names)}`) : waveList(plan),
    effectList(effects, unitOf(plan)),
    firstOf(
      [...groupBy(plan.skipped, (node) => node.reason)],
      MOST.skipReasons,
      ([reason, nodes]) => `skipped: ${names(nodes, MOST.names)} (${reason})`,
      (left) => `skipped: others, for ${count(left, 'more reason')}`,
    ),
    findingList(cautions, stop),
  );
}

/** The cordon's reason is prose. Other long facts are lists, which stay on one line so that a search finds them whole. */
function factRows([label, fact]: [string, string]): string[][] {
  const rows = label === 'cordon' ? wrapAnsi(plainLine(fact), FACT_WIDTH).split('\n') : [fact];
  return rows.map((row, i) => [i === 0 ? `  ${label}:` : '', row]);
}

/** A terminal would count its tab stops from the margin, and not from the start of the script's line. */
const withoutTabs = (line: string): string =>
  line.split('\t').reduce((before, part) => before + ' '.repeat(8 - (before.length % 8)) + part);

function scriptList(plan: Plan): Line[] {
  const inputs = inputsOf(plan);
  return [
    ...scriptsOf(plan).flatMap((script) => [
      `${script.title}:`,
      ...firstOf(
        scriptLines(script),
        MOST.scriptLines,
        (line) => `  | ${withoutTabs(line)}`,
        (left) => `  and ${count(left, 'more line')}; the JSON and HTML formats have them all`,
      ),
    ]),
    ...(inputs ? [`inputs: ${inputs}`] : []),
  ];
}

function waveList(plan: Plan): Line[] {
  const shown = tellingWaves(plan.waves, MOST.waves);
  const lines = shown.flatMap((wave) => waveLines(plan, wave));
  if (shown.length === plan.waves.length) return lines;
  const nodes = count(nodesIn(plan) - sum(shown, (wave) => wave.nodes.length), 'node');
  return [...lines, `and ${count(plan.waves.length - shown.length, `more ${unitOf(plan)}`)} with ${nodes}`];
}

function waveLines(plan: Plan, wave: WavePlan): Line[] {
  const title = `${unitOf(plan)} ${wave.number}${wave.topology ? ` (${wave.topology})` : ''}: ${some(markedNames(plan, wave), MOST.names)}`;
  if (movesIn(wave) === 0 && wave.room.fits) return [title];
  const room = `needs ${sizeOf(wave.room.needed)} of ${sizeOf(wave.room.free)} free`;
  return [title, toned(wave.room.fits ? 'faint' : 'bad', `  ${count(movesIn(wave), 'move')}, ${room}: ${fitOf(wave)}`)];
}

function effectList(effects: readonly Effect[], unit: string): Line[] {
  const shown = effects.slice(0, MOST.groups);
  const when = ({ waves }: Effect): string =>
    waves.length > 4 ? `${waves.length} ${unit}s` : `${unit}${waves.length > 1 ? 's' : ''} ${some(waves.map(String))}`;
  const rows = columns(
    shown.map((effect) => [
      `${effect.method}:`,
      groupKey(effect.job, effect.group),
      `${describeEffect(effect)}; ${count(effect.allocations, 'allocation')} in ${when(effect)}${describeAgain(effect)}`,
    ]),
  );
  const lines = shown.map(({ method }, i) => toned(isHarmful(method) ? 'caution' : undefined, rows[i] ?? ''));
  return effects.length > shown.length
    ? [...lines, `and ${count(effects.length - shown.length, 'more group')}`]
    : lines;
}
