// The new nodes that `waitFor` asks for.
import type { Nomad } from '../../clients/nomad';
import type { View } from '../../cluster/view';
import type { Clock } from '../../model/clock';
import { isReady } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { count, formatDuration } from '../../model/words';
import type { Situation } from '../../planner/situation';
import type { Waits } from '../waits';
import { select } from './selection';

interface Uses {
  readonly nomad: Nomad;
  readonly view: View;
}

const POLL_MS = 2000;

/** What is still lacking. The run's own nodes are no new capacity. */
export async function missingCapacity(use: Uses, { manifest, matched }: Situation): Promise<string | undefined> {
  const { waitFor } = manifest;
  if (!waitFor) return undefined;
  const own = new Set(matched.map((node) => node.id));
  const fresh = (await select(use, waitFor.nodes)).filter(
    (node) => isReady(node) && node.eligible && !own.has(node.id),
  );
  return fresh.length >= waitFor.count ? undefined : `${fresh.length} of ${count(waitFor.count, 'new node')} ready`;
}

export async function awaitCapacity(
  use: Uses & { readonly clock: Clock; readonly waits: Waits },
  situation: Situation,
): Promise<void> {
  const { waitFor } = situation.manifest;
  if (!waitFor) return;
  const wait = { subject: 'new capacity', everyMs: POLL_MS, deadline: use.clock.now() + waitFor.timeout };
  const missing = await use.waits.until(wait, async () => {
    await use.view.loadNodes();
    return missingCapacity(use, situation);
  });
  if (!missing) return;
  throw Problem.of({
    code: 'no-capacity',
    subject: 'waitFor',
    message: `waited ${formatDuration(waitFor.timeout)} for new capacity, and found ${missing}`,
    remedy: 'check that the nodes start and match waitFor.nodes, outside the group itself; or raise waitFor.timeout',
  });
}
