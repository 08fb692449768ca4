import { uniq } from 'es-toolkit';
import pLimit from 'p-limit';
import { ApiError } from '../../clients/http';
import { eachAtOnce } from '../../model/async';
import { type Allocation, describeAllocation, isService } from '../../model/cluster';
import { warning } from '../../model/finding';
import type { Cordons } from '../cordons/cordons';
import type { Kit } from '../kit';

interface Uses extends Kit {
  readonly cordons: Cordons;
}

const STOPS_AT_ONCE = 12;

/** Stops allocations, and counts the moves off each node. */
export class Evictions {
  /** Stops wait here and not in the client's queue, so that a cancellation holds back those not yet sent. */
  private readonly queue = pLimit(STOPS_AT_ONCE);

  constructor(private readonly use: Uses) {}

  /** Gives `false` if a stop may or may not have arrived. The caller then reads the job again before it decides. */
  async evict(allocations: readonly Allocation[]): Promise<boolean> {
    if (allocations.length === 0) return true;
    const { view, clock, waits, cordons } = this.use;
    const nodes = uniq(allocations.flatMap(({ nodeId }) => view.nodes.get(nodeId) ?? []));
    if (nodes.some((node) => node.eligible)) await eachAtOnce(nodes, (node) => cordons.keepClosed(node));
    const sent = await eachAtOnce(allocations, (allocation) => this.queue(() => this.stop(allocation)));
    if (sent.every(Boolean)) return true;
    await clock.sleep(500 + clock.random() * 1000, waits.signal);
    return false;
  }

  /** Stops work with no regard for its health, and says so in the report. */
  force(allocations: readonly Allocation[]): Promise<boolean> {
    this.reportForced(allocations);
    return this.evict(allocations);
  }

  reportForced(allocations: readonly Allocation[]): void {
    const { view, reporter } = this.use;
    for (const allocation of allocations) {
      const subject = describeAllocation(allocation);
      const message = `stopped by force: ${subject} on ${view.nodes.get(allocation.nodeId)?.name}`;
      reporter.addFinding(warning({ code: 'stopped-by-force', subject, message }));
    }
  }

  countMove({ nodeId }: Allocation): void {
    this.use.notes.countMove(nodeId);
  }

  private async stop(allocation: Allocation): Promise<boolean> {
    const { nomad, view, waits } = this.use;
    waits.signal.throwIfAborted();
    try {
      await nomad.stopAllocation(allocation);
    } catch (error) {
      if (error instanceof ApiError && error.transient) return false;
      throw error;
    }
    view.markLeaving(allocation.id);
    if (isService(allocation)) this.countMove(allocation);
    return true;
  }
}
