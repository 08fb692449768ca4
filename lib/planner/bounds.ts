// How often work moves. Nomad chooses where a replacement goes, and on a node whose turn is still to come it moves again.
import { sum } from 'd3-array';
import type { Demand } from '../model/cluster';
import type { Finding } from '../model/finding';
import { describeTimes, type Bounds, type GapBound, type Plan } from '../model/plan';
import { rebalancedIn } from './bunching';
import { isListed } from './globs';
import { methodOf } from './moves';
import { openNodes } from './open-nodes';
import { Room, type Fit } from './room';
import type { Situation } from './situation';
import type { Lineup } from './waves';

interface Wave extends Lineup {
  readonly demands: readonly Demand[];
  readonly fit: Fit;
}

export function boundsOf(situation: Situation, waves: readonly Wave[], cordon: Plan['cordon']): Bounds {
  const { policy } = situation.manifest;
  const most = mostMoves(situation, waves, cordon);
  const moves = { least: 0, most: 0 };
  const gaps = new Map<string, GapBound>();
  waves.forEach(({ demands, fit }, i) => {
    for (const demand of demands) {
      const { key, job, group, allocations } = demand;
      const method = methodOf(policy, demand, fit);
      if (method === 'finish') continue;
      if (!asksFirst(situation)) moves.least += allocations.length;
      moves.most += allocations.length * (most[i] ?? 1);
      // A surge gives way to a plain move where the job may run short.
      if (group.count !== 1 || gaps.has(key) || (method === 'surge' && !isListed(policy.allowUnplaced, job))) continue;
      gaps.set(key, {
        job: job.key,
        group: group.name,
        least: Number(method !== 'surge' && !asksFirst(situation)),
        most: most[i] ?? 1,
      });
    }
  });
  moves.most += sum(rebalancedIn(policy, waves), ({ group }) => group.count);
  return { moves, gaps: [...gaps.values()] };
}

/** Any node may then drop out. */
const asksFirst = ({ manifest }: Situation): boolean =>
  manifest.kind === 'maintenance' && manifest.job.unless !== undefined;

/** For the work on each wave: once, and once more after each wave that may put it on a waiting node. */
function mostMoves(situation: Situation, waves: readonly Wave[], cordon: Plan['cordon']): number[] {
  const steered = cordon.mode !== 'wave' && !cordon.suspended;
  const spills = steered ? spillingWaves(situation, waves) : waves.map(() => true);
  if (situation.manifest.policy.strategy === 'continuous' || asksFirst(situation)) {
    // The order is a forecast, so any node may come first, and alone.
    const nodes = sum(waves, (wave) => wave.nodes.length);
    const most = Math.min(
      nodes,
      1 +
        sum(
          waves.filter((_, i) => spills[i]),
          (wave) => wave.nodes.length,
        ),
    );
    return waves.map(() => most);
  }
  const most = waves.map(() => 1);
  for (let i = waves.length - 2; i >= 0; i--) most[i] = (most[i + 1] ?? 1) + Number(spills[i]);
  return most;
}

/** Whether each wave's work may need a waiting node, since the other nodes lack the room or may not suit it. */
function spillingWaves(situation: Situation, waves: readonly Wave[]): boolean[] {
  const { snapshot, manifest } = situation;
  if (manifest.kind === 'drain')
    return waves.map(
      ({ fit }) => fit.shortfalls.size > 0 || (fit.judgedBy === 'estimate' && waves.some(isConstrained)),
    );
  const own = new Set(waves.flatMap((wave) => wave.nodes.map((node) => node.id)));
  const room = new Room(
    snapshot,
    openNodes(situation, true).filter((node) => !own.has(node.id)),
  );
  return waves.map((wave) => {
    const spills = isConstrained(wave) || room.place(wave.demands).shortfalls.size > 0;
    // A node that is kept out takes no work after its turn.
    if (!manifest.keepIneligible) room.addEmptied(wave.nodes);
    return spills;
  });
}

const isConstrained = ({ demands }: Wave): boolean => demands.some(({ group }) => group.constrained);

/** Puts the range into the warning of a gap, with the way to the least. */
export function withRange(finding: Finding, gaps: ReadonlyMap<string, GapBound>, cordon: Plan['cordon']): Finding {
  const bound = finding.code === 'gap' ? gaps.get(finding.subject) : undefined;
  if (!bound || bound.most === 1) return finding;
  const fewer =
    cordon.mode === 'wave'
      ? "cordon: 'brief' keeps it off such nodes as far as room allows"
      : 'a node outside the run with room for it would keep it off them';
  const detail = `it is down ${describeTimes(bound)}, since Nomad may place it on a node whose turn is still to come; ${fewer}`;
  return { ...finding, details: [detail, ...(finding.details ?? [])] };
}
