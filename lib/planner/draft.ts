import type { Policy } from '../manifest/policy';
import type { Demand, NodeRef, Snapshot } from '../model/cluster';
import type { Plan } from '../model/plan';
import { names } from '../model/words';
import { type Lineup, replay } from './admission/replay';
import { chooseCordon } from './cordon';
import { demandsOn } from './demands';
import { methodOf, needsRoom } from './moves';
import { openNodes } from './open-nodes';
import { hasOtherPlace } from './places';
import { type Fit, Room } from './room';
import type { Situation } from './situation';
import type { Triage } from './triage';

export interface DraftWave extends Lineup {
  readonly demands: readonly Demand[];
  /** The scheduler's judgement may replace the estimate. */
  fit: Fit;
}

export interface Draft {
  /** One that the scheduler finds too large is split. */
  readonly waves: DraftWave[];
  readonly cordon: Plan['cordon'];
  readonly draftOf: (lineup: Lineup) => DraftWave;
}

/** A maintenance wave is judged against today's layout, as its nodes come back. A drain's waves add up. */
export function draftWaves(situation: Situation, triaged: Triage): Draft {
  const { manifest, snapshot } = situation;
  const all = [...triaged.resumed, ...triaged.queue];
  const comeBack = manifest.kind === 'maintenance';
  const leaving = new Set(comeBack ? [] : all.map((node) => node.id));
  const room = new Room(
    snapshot,
    all.length > 0 ? openNodes(situation, true).filter(({ id }) => !leaving.has(id)) : [],
  );
  const draftOf = (lineup: Lineup): DraftWave => {
    if (comeBack) room.clear();
    const demands = demandsOn(snapshot, manifest.policy, lineup.nodes);
    return { ...lineup, demands, fit: room.place(demands, lineup.nodes) };
  };
  const lackOfRoom = (nodes: readonly NodeRef[]): string | undefined =>
    comeBack ? whyNoRoom(manifest.policy, draftOf({ nodes })) : undefined;
  const waves = [...replay(situation, triaged, lackOfRoom)].map(draftOf);
  const nodes = waves.flatMap((wave) => wave.nodes);
  return { waves, cordon: chooseCordon(situation, room, nodes, nodes.slice(waves[0]?.nodes.length)), draftOf };
}

/** Where the scheduler has not judged, this finds the groups that no other node suits. */
export function markTied(snapshot: Snapshot, waves: readonly DraftWave[], outOfPorts: ReadonlySet<string>): void {
  for (const wave of waves) {
    const { demands, fit } = wave;
    const tied = demands
      .filter((each) => each.group.constrained && !fit.shortfalls.has(each.key))
      .filter((each) => outOfPorts.has(each.key) || !hasOtherPlace(snapshot, each))
      .map(({ key }) => [key, 'its constraints, ports or volumes rule out every other node'] as const);
    if (tied.length > 0) wave.fit = { ...fit, shortfalls: new Map([...fit.shortfalls, ...tied]) };
  }
}

export function whyNoRoom(policy: Policy, { nodes, demands, fit }: DraftWave): string | undefined {
  const roomless = demands.find((each) => fit.shortfalls.has(each.key) && needsRoom(methodOf(policy, each, fit)));
  return (
    roomless && `without ${names(nodes, 3)} there is no room for ${roomless.key}: ${fit.shortfalls.get(roomless.key)}`
  );
}
