import { group as groupBy } from 'd3-array';
import type { ExecReport, ExecResult } from '../model/exec';
import { withCause } from '../model/exit-causes';
import { count, names } from '../model/words';
import { findingList } from './findings';
import { sections, toned, type Line } from './lines';

const TONES = { done: 'good', failed: 'bad', unknown: 'bad', skipped: 'caution' } as const;

function endingOf({ result, exitCode, message }: ExecResult): string {
  if (exitCode === undefined) return `${result}: ${message}`;
  return `exit code ${withCause(exitCode, '--memory')}`;
}

/** Nodes with the same output and ending stand together, the most common first. */
export function execLines({ nodes, findings, outcome }: ExecReport): Line[] {
  const alike = [
    ...groupBy(outcome === 'refused' ? [] : nodes, (node) => JSON.stringify([endingOf(node), node.output])).values(),
  ];
  const blocks = alike
    .sort((a, b) => b.length - a.length)
    .map((same) =>
      same
        .slice(0, 1)
        .flatMap((first) => [
          toned(TONES[first.result], `${names(same, 100)}: ${endingOf(first)}`),
          ...(first.output ? first.output.replace(/\r?\n$/, '').split(/\r?\n/) : []).map(
            (line) => `  ${withoutTabs(line)}`,
          ),
        ]),
    );
  const tally = [...groupBy(alike.flat(), (node) => node.result)].map(
    ([result, same]) => `${count(same.length, 'node')} ${result}`,
  );
  return sections(
    ...blocks,
    findingList(findings, 'error'),
    tally.length > 0 ? [toned('strong', tally.join(', '))] : [],
  );
}

/** Keeps the columns of output that was aligned with tabs. */
const withoutTabs = (line: string): string =>
  line.split('\t').reduce((text, cell) => text.padEnd((Math.floor(text.length / 8) + 1) * 8) + cell);
