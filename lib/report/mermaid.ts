import { sum } from 'd3-array';
import type { WavePlan } from '../model/plan';
import { count } from '../model/words';
import { plainLine } from './plain';
import { isHarmful, movesIn, type Harm } from './plan-summary';

/** More boxes than this make the picture too small to read in a comment. */
const MOST_BOXES = 5;
const MOST_NAMES = 3;
const LABEL = { start: 12, end: 22 };

const STYLES = {
  fine: 'fill:#dafbe1,stroke:#1a7f37,color:#1f2328',
  harm: 'fill:#fff8c5,stroke:#9a6700,color:#1f2328',
  full: 'fill:#ffebe9,stroke:#cf222e,color:#1f2328',
};

/** Names mostly differ at their end, or else at their start. */
function shortened(name: string): string {
  const chars = [...name];
  if (chars.length <= LABEL.start + LABEL.end + 1) return name;
  return `${chars.slice(0, LABEL.start).join('')}\u2026${chars.slice(-LABEL.end).join('')}`;
}

/** Mermaid reads Markdown, HTML, icons and even `direction TB` in a label, so all but letters and digits become entities. */
const label = (text: string): string =>
  shortened(plainLine(text)).replace(/[^\p{L}\p{N}-]|\ufb02/gu, (char) => `#${char.codePointAt(0)};`);

/** The waves from left to right. If there are many, one box stands for those in the middle. */
export function wavePicture(waves: readonly WavePlan[], unit: string, harmOf: (wave: WavePlan) => Harm): string {
  const each = (some: readonly WavePlan[]): WavePlan[][] => some.map((wave) => [wave]);
  const head = MOST_BOXES - 2;
  const boxes =
    waves.length <= MOST_BOXES
      ? each(waves)
      : [...each(waves.slice(0, head)), waves.slice(head, -1), ...each(waves.slice(-1))];
  return [
    '```mermaid',
    'flowchart LR',
    ...boxes.map((box, i) => {
      const harms = new Set(box.map(harmOf));
      return `  w${i}["${boxLines(box, unit, harms).join('<br>')}"]:::${styleOf(harms)}`;
    }),
    ...(boxes.length > 1 ? [`  ${boxes.map((_, i) => `w${i}`).join(' --> ')}`] : []),
    ...Object.entries(STYLES).map(([name, style]) => `  classDef ${name} ${style}`),
    '```',
  ].join('\n');
}

function boxLines(box: readonly WavePlan[], unit: string, harms: ReadonlySet<Harm>): string[] {
  const nodes = box.flatMap((wave) => wave.nodes);
  const only = box.length === 1 ? box[0] : undefined;
  const methods = new Set(box.flatMap((wave) => wave.moves.map((move) => move.method).filter(isHarmful)));
  return [
    only ? `<b>${unit} ${only.number}</b>` : `<b>${unit}s ${box[0]?.number} to ${box.at(-1)?.number}</b>`,
    ...(only?.topology ? [`<i>${label(only.topology)}</i>`] : []),
    ...(only && nodes.length <= MOST_NAMES ? nodes.map((node) => label(node.name)) : [count(nodes.length, 'node')]),
    count(sum(box, movesIn), 'move'),
    ...(methods.size > 0 ? [`<b>${[...methods].join(', ')}</b>`] : []),
    ...(harms.has('down') && methods.size === 0 ? ['<b>gap</b>'] : []),
    ...(harms.has('perhaps-down') && !harms.has('down') ? ['<b>perhaps a gap</b>'] : []),
    ...(harms.has('no-room') ? ['<b>no room</b>'] : []),
  ];
}

function styleOf(harms: ReadonlySet<Harm>): keyof typeof STYLES {
  if (harms.has('no-room')) return 'full';
  return [...harms].every((harm) => harm === 'none') ? 'fine' : 'harm';
}
