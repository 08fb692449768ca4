import { sum } from 'd3-array';
import type { WavePlan } from '../model/plan';
import { clip, count } from '../model/words';
import { plainLine } from './plain';
import { isHarmful, movesIn } from './plan-summary';

/** More boxes than this make the picture too small to read in a comment. */
const MOST_BOXES = 5;
const MOST_NAMES = 3;

const STYLES = {
  fine: 'fill:#dafbe1,stroke:#1a7f37,color:#1f2328',
  harm: 'fill:#fff8c5,stroke:#9a6700,color:#1f2328',
  full: 'fill:#ffebe9,stroke:#cf222e,color:#1f2328',
};

/** Mermaid reads Markdown, HTML, icons and even `direction TB` in a label, so all but letters and digits become entities. */
const label = (text: string): string =>
  clip(plainLine(text), 28).replace(/[^\p{L}\p{N}-]|\ufb02/gu, (char) => `#${char.codePointAt(0)};`);

/** The waves from left to right. If there are many, one box stands for those in the middle. */
export function wavePicture(waves: readonly WavePlan[], unit: string): string {
  const each = (some: readonly WavePlan[]): WavePlan[][] => some.map((wave) => [wave]);
  const head = MOST_BOXES - 2;
  const boxes =
    waves.length <= MOST_BOXES
      ? each(waves)
      : [...each(waves.slice(0, head)), waves.slice(head, -1), ...each(waves.slice(-1))];
  return [
    '```mermaid',
    'flowchart LR',
    ...boxes.map((box, i) => `  w${i}["${boxLines(box, unit).join('<br>')}"]:::${styleOf(box)}`),
    ...(boxes.length > 1 ? [`  ${boxes.map((_, i) => `w${i}`).join(' --> ')}`] : []),
    ...Object.entries(STYLES).map(([name, style]) => `  classDef ${name} ${style}`),
    '```',
  ].join('\n');
}

function boxLines(box: readonly WavePlan[], unit: string): string[] {
  const nodes = box.flatMap((wave) => wave.nodes);
  const only = box.length === 1 ? box[0] : undefined;
  const harm = new Set(box.flatMap((wave) => wave.moves.map((move) => move.method).filter(isHarmful)));
  return [
    only ? `<b>${unit} ${only.number}</b>` : `<b>${unit}s ${box[0]?.number} to ${box.at(-1)?.number}</b>`,
    ...(only?.topology ? [`<i>${label(only.topology)}</i>`] : []),
    ...(only && nodes.length <= MOST_NAMES ? nodes.map((node) => label(node.name)) : [count(nodes.length, 'node')]),
    count(sum(box, movesIn), 'move'),
    ...(harm.size > 0 ? [`<b>${[...harm].join(', ')}</b>`] : []),
    ...(styleOf(box) === 'full' ? ['<b>no room</b>'] : []),
  ];
}

function styleOf(box: readonly WavePlan[]): keyof typeof STYLES {
  if (box.some((wave) => !wave.room.fits)) return 'full';
  return box.some((wave) => wave.moves.some((move) => isHarmful(move.method))) ? 'harm' : 'fine';
}
