// The order that a plan shows: the run's own admission, on a model in which every turn ends well and nothing else happens.
import type { Job, NodeRef } from '../../model/cluster';
import { canariesOwed, inLine, type Service, servicesOn } from '../order';
import type { Situation } from '../situation';
import type { Triage } from '../triage';
import { outdatedSystemJobs } from '../versions';
import { admit, admitAnyway } from './admission';
import { type Moment, NOBODY_ELSE } from './moment';

/** Nodes that are expected to start together. */
export interface Lineup {
  readonly nodes: readonly NodeRef[];
  readonly topology?: string;
  /** Why they are fewer than `maxUnavailable`, if that is for lack of room. */
  readonly fewer?: string;
}

/** How far down the line to look, so that a plan takes time in proportion to the fleet. */
const lookahead = (size: number): number => size * 8 + 64;

/** No turn is going on, every group is well, and nobody else is in the way. */
export function calmMoment(situation: Situation, triaged: Triage, services: ReadonlyMap<string, Service[]>): Moment {
  return {
    situation: { ...situation, holdsOn: () => [] },
    triaged: { ...triaged, budget: Math.max(1, triaged.budget - triaged.out.length), out: [], failed: [] },
    ...{ elsewhere: NOBODY_ELSE, date: Infinity, healthConfirmed: true, canariesProved: true },
    ...{ line: [], refusals: [], unprepared: [], harmed: [], inTurn: [], inSlot: [], slotsResting: 0 },
    outdated: situation.manifest.policy.drains ? outdatedSystemJobs(situation.snapshot) : new Map<string, Job>(),
    servicesOn: () => services,
    isRecovering: () => false,
    healthyCopies: ({ group }) => group.count,
    targetOf: () => 0,
    ownersObjection: () => undefined,
  };
}

/** `lackOfRoom` says why some nodes cannot go together, if they cannot. */
export function* replay(
  situation: Situation,
  triaged: Triage,
  lackOfRoom: (nodes: readonly NodeRef[]) => string | undefined,
): Generator<Lineup> {
  const { manifest, snapshot } = situation;
  const { policy } = manifest;
  const line = inLine(situation, triaged);
  const services = servicesOn(snapshot, policy.drains ? [...triaged.resumed, ...line] : []);
  const model = calmMoment(situation, triaged, services);
  const { budget } = model.triaged;
  let { resumed, turnsPassed } = triaged;
  let recovering = new Set<Service>();
  for (let at = 0, size = budget; resumed.length + line.length > at;) {
    const near = line.slice(at, at + lookahead(size));
    const startUpTo = (most: number): readonly NodeRef[] => {
      const { start, deferred } = admit({
        ...model,
        line: near,
        triaged: { ...model.triaged, resumed, turnsPassed },
        canariesProved: canariesOwed(situation, turnsPassed) === 0,
        isRecovering: (service) => recovering.has(service),
        roomLimit: { most, reason: '' },
      });
      if (start.length > 0) return start;
      if (recovering.size === 0) return [admitAnyway(deferred) ?? [...resumed, ...near].slice(0, 1)].flat();
      recovering = new Set();
      return startUpTo(most);
    };
    let nodes = startUpTo(Infinity);
    let fewer: string | undefined;
    for (let why, most = nodes.length; most > 1 && nodes.length > 1 && (why = lackOfRoom(nodes)); fewer ??= why)
      nodes = startUpTo((most = Math.floor(most / 2)));

    const started = new Set(nodes);
    const moved = nodes.flatMap(({ id }) => services.get(id) ?? []);
    for (const service of moved) service.left--;
    recovering = new Set(policy.overlap && canariesOwed(situation, turnsPassed) === 0 ? moved : []);
    resumed = resumed.filter((node) => !started.has(node));
    const rest = near.filter((node) => !started.has(node));
    at += near.length - rest.length;
    rest.forEach((node, i) => (line[at + i] = node));
    size = canariesOwed(situation, turnsPassed) > 0 ? budget : Math.max(nodes.length, Math.floor(size / 2));
    turnsPassed += nodes.length;
    const topology = policy.topology && (situation.topology.get(nodes[0]?.id ?? '') ?? '');
    yield { nodes, topology, fewer };
  }
}
