import { group as groupBy } from 'd3-array';
import { isRefusal, type Finding } from '../model/finding';
import { cannotRun, type Plan } from '../model/plan';
import { capitalized, count, some } from '../model/words';
import { isDelay, mostTelling } from './findings';
import {
  blocks,
  code,
  codeList,
  COMMENT_BYTES,
  fenced,
  findingBlocks,
  folded,
  more,
  prose,
  sentence,
  table,
  within,
} from './markdown';
import { wavePicture } from './mermaid';
import {
  describeAgain,
  describeEffect,
  effectsOf,
  factsOf,
  fitOf,
  harmsOf,
  inputsOf,
  isHarmful,
  markedNames,
  movesIn,
  scriptLines,
  scriptsOf,
  sizesOf,
  stopWordOf,
  takesOut,
  tellingWaves,
  unitOf,
  verdictOf,
  type Effect,
  type Unplanned,
} from './plan-summary';

/** Each plan gets at least this much of the comment, which its heading never exceeds. */
const LEAST_BYTES = 2000;
const MOST_UNFOLDED_WARNINGS = 5;

/** One pull request comment, however many plans and nodes there are. */
export function planMarkdown(plans: readonly (Plan | Unplanned)[]): string {
  const shown = plans
    .toSorted((a, b) => Number(cannotRun(b)) - Number(cannotRun(a)))
    .slice(0, COMMENT_BYTES / LEAST_BYTES);
  const share = COMMENT_BYTES / shown.length;
  return blocks(...shown.map((plan) => within(share, writerOf(plan))), more(plans.length - shown.length));
}

function writerOf(plan: Plan | Unplanned): (most: number) => string {
  if (plan.verdict === 'not-planned') {
    const heading = `### ❔ ${code(plan.name)}: not planned`;
    return (most) => blocks(heading, most > 0 ? capitalized(sentence(plan.reasons.join('; '))) : '');
  }
  const effects = effectsOf(plan);
  const unit = capitalized(unitOf(plan));
  const of = (severity: Finding['severity']): Finding[] =>
    plan.findings.filter((each) => each.severity === severity && !isDelay(each));
  const stop = stopWordOf(plan);
  const heading = `### ${iconOf(plan)} ${code(plan.name)}: ${verdictOf(plan)}`;
  const facts = factsOf(plan, effects).map(([label, fact]) => `- **${capitalized(label)}:** ${sentence(fact)}`);
  const returned = plan.kind === 'release' ? plan.waves.flatMap((wave) => wave.nodes.map((node) => node.name)) : [];

  return (most) => {
    if (most === 0) return heading;
    const warnings = mostTelling(of('warning'), Math.min(most, MOST_UNFOLDED_WARNINGS));
    const others = of('warning').filter((finding) => !warnings.includes(finding));
    return blocks(
      heading,
      facts.join('\n'),
      findingBlocks(plan.findings.filter(isRefusal), stop, Math.min(most, 20)),
      findingBlocks(plan.findings.filter(isDelay), stop, Math.min(most, 20)),
      scriptBlocks(plan, most),
      takesOut(plan) ? wavePicture(plan.waves, unit, harmsOf(plan, effects)) : '',
      returned.length > 0 ? `Returns ${codeList(returned, most)}.` : '',
      findingBlocks(warnings, stop, most),
      folded(count(others.length, 'more warning'), findingBlocks(others, stop, most)),
      takesOut(plan)
        ? folded(`Nodes and room in ${count(plan.waves.length, unitOf(plan))}`, waveTable(plan, most))
        : '',
      folded(`What happens to ${count(effects.length, 'task group')}`, effectTable(effects, most, unit)),
      folded(count(plan.skipped.length, 'skipped node'), skippedTable(plan, most)),
      folded(count(of('note').length, 'note'), findingBlocks(of('note'), stop, most)),
    );
  };
}

function scriptBlocks(plan: Plan, most: number): string {
  const inputs = inputsOf(plan);
  const scripts = scriptsOf(plan).map((script) => {
    const lines = scriptLines(script);
    const title = `**${capitalized(prose(script.title))}:**`;
    return blocks(title, fenced(lines.slice(0, most)), more(lines.length - most));
  });
  return blocks(...scripts, inputs ? `**Inputs:** ${prose(inputs)}` : '');
}

function iconOf(plan: Plan): string {
  if (cannotRun(plan)) return '⛔';
  return plan.findings.some((finding) => finding.severity === 'warning') ? '⚠️' : '✅';
}

function waveTable(plan: Plan, most: number): string {
  const rows = tellingWaves(plan.waves, most).map((wave) => [
    String(wave.number),
    (wave.topology ? `in ${code(wave.topology)}: ` : '') + codeList(markedNames(plan, wave), most),
    String(movesIn(wave)),
    ...sizesOf(wave).map((size) => size.replaceAll(' ', '&nbsp;')),
    wave.room.fits ? fitOf(wave) : `**${fitOf(wave)}**`,
  ]);
  return table([capitalized(unitOf(plan)), 'Nodes', 'Moves', 'Needs', 'Free', 'Room'], rows, plan.waves.length);
}

function effectTable(effects: readonly Effect[], most: number, unit: string): string {
  const rows = effects.slice(0, most).map((effect) => {
    const { job, group, method, allocations, waves } = effect;
    const what = `${isHarmful(method) ? `**${method}**` : method}: ${describeEffect(effect)}`;
    return [code(job), code(group), what, String(allocations), some(waves.map(String)) + describeAgain(effect)];
  });
  return table(['Job', 'Group', 'What happens', 'Allocations', `${unit}s`], rows, effects.length);
}

function skippedTable(plan: Plan, most: number): string {
  const reasons = [...groupBy(plan.skipped, (node) => node.reason)];
  const rows = reasons.slice(0, most).map(([reason, nodes]) => [
    codeList(
      nodes.map((node) => node.name),
      most,
    ),
    prose(reason),
  ]);
  return table(['Nodes', 'Why'], rows, reasons.length);
}
