// How often work moves. Nomad chooses where a replacement goes, and on a node whose turn is still to come it moves again.
import { sum } from 'd3-array';
import type { Demand } from '../model/cluster';
import type { Finding } from '../model/finding';
import { type Bounds, describeTimes, type GapBound, type Plan } from '../model/plan';
import type { Lineup } from './admission/replay';
import { mostRebalancingMoves } from './bunching';
import { methodOf } from './moves';
import { openNodes } from './open-nodes';
import { mayRunShort } from './owners';
import { otherPlaces } from './places';
import { type Fit, Room } from './room';
import type { Situation } from './situation';

interface Wave extends Lineup {
  readonly demands: readonly Demand[];
  readonly fit: Fit;
}

export function boundsOf(situation: Situation, waves: readonly Wave[], cordon: Plan['cordon']): Bounds {
  const { policy } = situation.manifest;
  const steered = cordon.mode !== 'wave' && !cordon.suspended;
  const spills = steered ? spillingWaves(situation, waves) : waves.map(() => true);
  const nodes = sum(waves, (wave) => wave.nodes.length);
  // The order is a forecast, so any node may come first, and alone. The last has no waiting node to put work on.
  const spilling = Math.min(
    nodes - 1,
    sum(
      waves.filter((_, i) => spills[i]),
      (wave) => wave.nodes.length,
    ),
  );
  const copiesOn = new Map<string, number>();
  const gaps = new Map<string, GapBound>();
  let staying = 0;
  for (const { demands, fit } of waves) {
    for (const demand of demands) {
      const { key, job, group, allocations } = demand;
      const method = methodOf(policy, demand, fit);
      if (method === 'finish') continue;
      if (demand.stays) staying += allocations.length;
      else for (const { nodeId } of allocations) copiesOn.set(nodeId, (copiesOn.get(nodeId) ?? 0) + 1);
      // A surge gives way to a plain move where the job may run short.
      if (group.count !== 1 || gaps.has(key) || (method === 'surge' && !mayRunShort(policy, job, group))) continue;
      const least = Number(method !== 'surge' && !asksFirst(situation));
      // One that can only wait for its own node is down once.
      const stays = method === 'short' && (demand.stays || otherPlaces(situation.snapshot, demand).length === 0);
      gaps.set(key, { job: job.key, group: group.name, least, most: stays ? 1 : 1 + spilling });
    }
  }
  const once = staying + sum(copiesOn.values(), (copies) => copies);
  const rebalancing = mostRebalancingMoves(policy, waves);
  const most = once + movedAgain([...copiesOn.values()], spilling) + rebalancing;
  const moves = { least: asksFirst(situation) ? 0 : once, most };
  return { moves, ...(rebalancing > 0 && { rebalancing }), gaps: [...gaps.values()] };
}

/** At worst the fullest nodes go first, and each passes on its own work and all that it was given. */
function movedAgain(copiesOnNodes: readonly number[], spilling: number): number {
  const fullestFirst = copiesOnNodes.toSorted((a, b) => b - a);
  let [carried, moves] = [0, 0];
  for (let i = 0; i < spilling; i++) moves += carried += fullestFirst[i] ?? 0;
  return moves;
}

/** Any node may then drop out. */
const asksFirst = ({ manifest }: Situation): boolean =>
  manifest.kind === 'maintenance' && manifest.job.unless !== undefined;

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
