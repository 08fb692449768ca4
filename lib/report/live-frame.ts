import { group as groupBy } from 'd3-array';
import type { LiveView } from '../model/live';
import { count, formatDuration, stopwatch } from '../model/words';
import { columns, firstOf, toned, type Line } from './lines';
import { describeStep } from './steps';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const MOST_WAITS = 4;
const MOST_NODES = 16;

export interface Screen {
  readonly columns: number;
  readonly rows: number;
}

/** The lines that a terminal redraws under the log. They fit the screen, since what scrolls away cannot be erased. */
export function liveFrame(view: LiveView, now: number, screen: Screen): Line[] {
  const age = (since: number): string => formatDuration(Math.floor(Math.max(0, now - since) / 1000) * 1000);
  const { inFlight: nodes, unlisted } = view;
  const names = new Set(nodes.map(({ node }) => node.name));
  const waits = firstOf(
    view.waits.filter(({ subject }) => !names.has(subject)),
    MOST_WAITS,
    ({ subject, reason, since }) => {
      const head = `  waiting ${age(since)} for ${subject}:`;
      const lines = head.length + reason.length + 1 < screen.columns ? [`${head} ${reason}`] : [head, `    ${reason}`];
      return lines.map((line) => toned('caution', line));
    },
    (left) => `  and for ${left} more`,
  );
  const room = Math.min(MOST_NODES, screen.rows - waits.length - 3);
  const rows =
    nodes.length <= room
      ? nodes.map(({ node, step, since, lastLog }) => [
          node.name,
          describeStep(step, view.undo),
          age(since),
          lastLog ?? view.waits.find(({ subject }) => subject === node.name)?.reason ?? '',
        ])
      : [...groupBy(nodes, (each) => each.step)].map(([step, same]) => [
          count(same.length, 'node'),
          describeStep(step, view.undo),
          age(same.reduce((first, each) => Math.min(first, each.since), now)),
        ]);
  const others = unlisted ? [`  and ${count(unlisted, 'more node')}`] : [];
  const frame = ['', barOf(view, now, screen), ...columns(rows).map((row) => `  ${row}`), ...others, ...waits];
  return frame.slice(0, Math.max(1, screen.rows - 1));
}

function barOf(view: LiveView, now: number, screen: Screen): Line {
  const { total, ended, failed, wave } = view;
  const inFlight = view.inFlight.length + (view.unlisted ?? 0);
  const clock = stopwatch(now - view.startedAt);
  const spinner = SPINNER.charAt(Math.floor(now / 100) % SPINNER.length);
  if (total === 0) return `${spinner} ${clock}`;
  const words = [
    `${ended}/${total} nodes`,
    failed > 0 && `${failed} failed`,
    wave && `wave ${wave.number}/${wave.of}`,
    clock,
  ]
    .filter(Boolean)
    .join('  ');
  const width = Math.max(5, Math.min(30, screen.columns - words.length - 5));
  const full = Math.floor((width * ended) / total);
  const busy = Math.ceil((width * (ended + inFlight)) / total);
  const bar = '█'.repeat(full).padEnd(inFlight > 0 ? busy : 0, '▒');
  return toned('strong', `${spinner} ${bar.padEnd(width, '·')} ${words}`);
}
