import type { Demand } from '../model/cluster';
import type { Plan } from '../model/plan';
import { chooseCordon } from './cordon';
import { demandsOn } from './demands';
import { openNodes } from './open-nodes';
import { forecastOrder } from './order';
import { Room, type Fit } from './room';
import type { Situation } from './situation';
import type { Triage } from './triage';
import { formWaves, type Lineup } from './waves';

export interface DraftWave extends Lineup {
  readonly demands: readonly Demand[];
  /** The scheduler's judgement may replace the estimate. */
  fit: Fit;
}

export interface Draft {
  readonly waves: readonly DraftWave[];
  readonly cordon: Plan['cordon'];
}

/** A maintenance wave is judged against today's layout, as its nodes come back. A drain's waves add up. */
export function draftWaves(situation: Situation, triaged: Triage): Draft {
  const { manifest, snapshot } = situation;
  const lineups = [...(manifest.policy.strategy === 'waves' ? formWaves : forecastOrder)(situation, triaged)];
  const nodes = lineups.flatMap((wave) => wave.nodes);
  const leaving = new Set(manifest.kind === 'drain' ? nodes.map((node) => node.id) : []);
  const open = nodes.length > 0 ? openNodes(situation, true).filter((node) => !leaving.has(node.id)) : [];
  const room = new Room(snapshot, open);
  const waves = lineups.map((lineup) => {
    if (manifest.kind === 'maintenance') room.clear();
    const demands = demandsOn(snapshot, manifest.policy, lineup.nodes);
    return { ...lineup, demands, fit: room.place(demands, lineup.nodes) };
  });
  return { waves, cordon: chooseCordon(situation, room, nodes, nodes.slice(lineups[0]?.nodes.length)) };
}
