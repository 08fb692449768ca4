import { eachAtOnce } from '../../model/async';
import { isReady, type NodeRef } from '../../model/cluster';
import type { Situation } from '../../planner/situation';
import { triage } from '../../planner/triage';
import type { Kit } from '../kit';
import type { Parking } from '../node-job/parking';
import type { Outcomes } from './outcomes';

interface Uses extends Kit {
  readonly outcomes: Outcomes;
  /** Absent for a drain, and for scripts that run on the deploying machine. */
  readonly parking?: Parking;
  readonly afterParking: (node: NodeRef) => Promise<void>;
}

export type Park = (nodes: readonly NodeRef[]) => Promise<void>;

/** For nodes that are about to be closed, and will not be opened again to park on. */
export async function parkIfQueued(
  { parking, claims }: Pick<Uses, 'parking' | 'claims'>,
  situation: Situation,
  nodes: readonly NodeRef[],
): Promise<void> {
  if (!parking) return;
  const queued = new Set(triage(situation).queue.map((node) => node.id));
  await eachAtOnce(
    nodes.filter(({ id }) => queued.has(id) && !claims.holderOf('turn', id)),
    (node) => parking.parkOn(node),
  );
}

/** Parks the job on each node that lacks it, and skips those that may not be opened for that. */
export async function parkOrSkip(use: Uses, nodes: readonly NodeRef[]): Promise<void> {
  const { view, reporter, parking, outcomes, afterParking } = use;
  if (!parking) return;
  const unparked = nodes.filter((node) => parking.needsParking(node));
  reporter.step('park', unparked);
  const closed = new Set(await parking.park(unparked));
  await eachAtOnce(unparked, (node) => {
    if (!closed.has(node)) return afterParking(node);
    const ready = isReady(view.nodes.get(node.id));
    return outcomes.skip(
      node,
      ready ? 'it is closed by somebody else, so the job cannot be placed on it' : 'it is not ready',
    );
  });
}
