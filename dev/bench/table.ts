/** One line of the benchmark's table. */
export interface Row {
  readonly scenario: string;
  readonly measure: string;
  readonly value: string;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
}

/** `4.2 (4.0-4.9)`: the median, and the range unless all are alike. */
export function spread(values: readonly number[], digits = 0): string {
  const [low, high] = [Math.min(...values).toFixed(digits), Math.max(...values).toFixed(digits)];
  return median(values).toFixed(digits) + (low === high ? '' : ` (${low}-${high})`);
}

export function markdownTable(rows: readonly Row[]): string {
  const cells = [
    ['Scenario', 'Measure', 'Value'],
    ...rows.map(({ scenario, measure, value }, i) => [
      scenario === rows[i - 1]?.scenario ? '' : scenario,
      measure,
      value,
    ]),
  ];
  const widths = [0, 1, 2].map((column) => Math.max(...cells.map((row) => row[column]?.length ?? 0)));
  const [head, ...body] = cells.map((row) => `| ${row.map((cell, i) => cell.padEnd(widths[i] ?? 0)).join(' | ')} |`);
  return [head, `| ${widths.map((width) => '-'.repeat(width)).join(' | ')} |`, ...body].join('\n');
}
