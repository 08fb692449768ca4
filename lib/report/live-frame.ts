import { groupBy } from '../model/collections';
import { count, formatDuration } from '../model/words';
import { columns, firstOf, toned, type Line } from './lines';
import { STEPS, type RunState } from './run-state';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const MOST_WAITS = 4;
const MOST_NODES = 16;

export interface Screen {
  readonly columns: number;
  readonly rows: number;
}

/** The lines that a terminal redraws under the log. They fit the screen, since what scrolls away cannot be erased. */
export function liveFrame(state: RunState, now: number, screen: Screen): Line[] {
  const age = (since: number): string => formatDuration(Math.floor(Math.max(0, now - since) / 1000) * 1000);
  const nodes = [...state.inFlight.values()];
  const names = new Set(nodes.map(({ node }) => node.name));
  const waits = firstOf(
    [...state.waits.values()].filter(({ subject }) => !names.has(subject)),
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
          STEPS[step],
          age(since),
          lastLog ?? state.waits.get(node.name)?.reason ?? '',
        ])
      : [...groupBy(nodes, (each) => each.step)].map(([step, same]) => [
          count(same.length, 'node'),
          STEPS[step],
          age(same.reduce((first, each) => Math.min(first, each.since), now)),
        ]);
  const frame = ['', barOf(state, now, screen), ...columns(rows).map((row) => `  ${row}`), ...waits];
  return frame.slice(0, Math.max(1, screen.rows - 1));
}

function barOf(state: RunState, now: number, screen: Screen): Line {
  const { total, ended, failed, inFlight, wave } = state;
  const spinner = SPINNER.charAt(Math.floor(now / 100) % SPINNER.length);
  if (total === 0) return `${spinner} ${state.clock(now)}`;
  const words = [
    `${ended.size}/${total} nodes`,
    failed.size > 0 && `${failed.size} failed`,
    wave && `wave ${wave.number}/${wave.of}`,
    state.clock(now),
  ]
    .filter(Boolean)
    .join('  ');
  const width = Math.max(5, Math.min(30, screen.columns - words.length - 5));
  const full = Math.floor((width * ended.size) / total);
  const busy = Math.ceil((width * (ended.size + inFlight.size)) / total);
  const bar = '█'.repeat(full).padEnd(inFlight.size > 0 ? busy : 0, '▒');
  return toned('strong', `${spinner} ${bar.padEnd(width, '·')} ${words}`);
}
