// A parked job outlasts a reboot, so it keeps a dead node "disconnected". Nomad then never gives up on a copy that was
// stopping there, and its replacement never starts. So the job is taken off such a node, unless a task has begun.
import { eachAtOnce } from '../../model/async';
import { isService, type NodeRef } from '../../model/cluster';
import { attemptOf, isEmptying } from '../../model/node-record';
import type { Kit } from '../kit';
import type { ParkedJobs } from './parked-jobs';

interface Uses extends Kit {
  readonly parkedJobs: ParkedJobs;
}

const LOOK_EVERY_MS = 1000;
/** One request may fail for other reasons, and parking again means opening the node. */
const SILENT_LOOKS = 2;

export async function unparkSilentNodes(use: Uses, signal: AbortSignal): Promise<void> {
  const { nomad, view, clock, batching, records, parkedJobs } = use;
  const isStopping = ({ id }: NodeRef): boolean =>
    view.allocationsOn(id).some((each) => isService(each) && !each.wanted);
  let silences = new Map<string, number>();
  while (!signal.aborted) {
    await clock.sleep(LOOK_EVERY_MS, signal);
    const before = silences;
    silences = new Map();
    // Thousands may be parked, and in a large wave no agent is asked.
    const suspects = batching.manyInFlight
      ? view.unreadyNodes().flatMap((node) => records.of(node) ?? [])
      : records.nodes.values();
    const waiting = [...suspects].filter((record) => record.parked && !attemptOf(record));
    await eachAtOnce(signal.aborted ? [] : waiting, async (record) => {
      if (view.nodes.get(record.id)?.status === 'disconnected') return parkedJobs.abandon(record);
      // Asking the agent saves waiting for a second heartbeat to be overdue. Most copies have stopped by the next look.
      if (batching.manyInFlight || !isEmptying(record) || !isStopping(record)) return;
      const known = before.get(record.id);
      const silent = known === undefined || (await nomad.answers(record.id)) ? 0 : known + 1;
      silences.set(record.id, silent);
      if (silent >= SILENT_LOOKS) await parkedJobs.abandon(record);
    });
  }
}
