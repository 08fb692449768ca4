// Whether a run closes the nodes whose turn is still to come.
import { allocationsOnAll, isSystem, type NodeRef, type Snapshot } from '../model/cluster';
import type { Plan } from '../model/plan';
import { some } from '../model/words';
import { autoscalerIn, whyNotSteered } from './autoscaler';
import { demandsOn } from './demands';
import { openNodes } from './open-nodes';
import { Room } from './room';
import type { Situation } from './situation';
import { isOutdated } from './versions';

/** A system job that Nomad would stop on one of these nodes if it were cordoned, as it does any outdated copy. */
export function halfDeployedOn(snapshot: Snapshot, nodes: readonly NodeRef[]): string | undefined {
  const copies = allocationsOnAll(snapshot, nodes, (each) => isSystem(each) && each.wanted);
  return copies.find((each) => isOutdated(each, snapshot.job(each.job)) || snapshot.deployment(each.job)?.active)?.job;
}

export function chooseCordon(
  situation: Situation,
  room: Room,
  nodes: readonly NodeRef[],
  waiting: readonly NodeRef[],
): Plan['cordon'] {
  const { manifest, snapshot } = situation;
  const { cordon } = manifest.policy;
  if (cordon === 'wave' || !manifest.policy.drains) return { mode: 'wave' };
  const autoscaler =
    manifest.kind === 'maintenance' && manifest.policy.unset.includes('cordon') && autoscalerIn(snapshot);
  if (autoscaler) return { mode: 'wave', why: `waiting nodes stay open, since ${whyNotSteered(autoscaler)}` };
  if (cordon !== 'auto' || manifest.kind === 'drain') {
    const job = halfDeployedOn(snapshot, waiting);
    const why = job && `but not while the system job ${job} is half deployed, since Nomad would stop it there`;
    return { mode: cordon === 'auto' ? 'group' : cordon, why, suspended: job ? true : undefined };
  }
  // A maintenance has 'auto' only if it was reviewed under the earlier defaults.
  if (waiting.length === 0) return { mode: 'wave' };
  const system = new Set(allocationsOnAll(snapshot, waiting, isSystem).map((each) => each.job));
  if (system.size > 0) {
    const harm = `Nomad would stop the system job ${some([...system], 2)} on them if somebody updated it`;
    return { mode: 'wave', why: `waiting nodes stay open, because ${harm}; with cordon: 'brief', work moves less` };
  }
  room.clear();
  const closed = new Set(nodes.map((node) => node.id));
  const fits =
    openNodes(situation, true).some((node) => !closed.has(node.id)) &&
    room.place(demandsOn(snapshot, manifest.policy, nodes), nodes).shortfalls.size === 0;
  return fits
    ? { mode: 'group', why: "the other nodes can hold the group's work, so each allocation moves once" }
    : { mode: 'wave', why: "the other nodes cannot hold the group's work" };
}
