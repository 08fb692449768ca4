// The copies that a move restarts, since their templates read the moved group's address.
import type { Health } from '../../cluster/health';
import { type Allocation, groupKey, groupOf, isReady, type JobGroup, proofMsOf } from '../../model/cluster';
import { missingCopies } from '../../planner/floor';
import { isListed } from '../../planner/globs';
import { mayRunShort } from '../../planner/owners';
import { readersOf } from '../../planner/readers';
import type { RunKit } from '../kit';

interface Uses extends RunKit {
  readonly health: Health;
}

/** A copy that was healthy before a move. */
interface Noted {
  readonly copy: Allocation;
  readonly specIndex: number;
  unwellAt: number;
}

/** For a client to hear of the change, and the servers of the restart. */
const NEWS_MS = 2000;

const keyOf = ({ job, group }: JobGroup): string => groupKey(job.key, group.name);

export class Readers {
  /** When the addresses of each group last changed. */
  private readonly changedAt = new Map<string, number>();
  /** By group, and then by ID. */
  private readonly noted = new Map<string, Map<string, Noted>>();

  constructor(private readonly use: Uses) {
    use.view.allocationListeners.add((before, now) => this.hear(before, now));
  }

  /** Those that are waited for. */
  of(moved: JobGroup): JobGroup[] {
    const { view, policy } = this.use;
    return policy.drains ? readersOf(view, moved).filter(({ job }) => !isListed(policy.ignoreUnhealthy, job)) : [];
  }

  /** Before a move. Gives how many of the reader's copies are healthy. */
  async note(reader: JobGroup): Promise<number> {
    const { job, group } = reader;
    const healthy = (await this.use.health.ofGroup(job.key, group)).filter(({ state }) => state === 'healthy');
    const noted = this.noted.get(keyOf(reader)) ?? new Map<string, Noted>();
    this.noted.set(keyOf(reader), noted);
    for (const { allocation: copy } of healthy) {
      if (!noted.has(copy.id)) noted.set(copy.id, { copy, specIndex: job.specIndex, unwellAt: -Infinity });
    }
    return healthy.length;
  }

  /** Whether it reads a group of ours whose copy waits for a place. It may not be healthy until that is back. */
  lacksSource({ job, group }: JobGroup): boolean {
    const { view, policy, records } = this.use;
    if (!group.reading) return false;
    return [...records.targets.values()].some((target) => {
      const read = view.job(target.job);
      const own = groupOf(read, target.group);
      if (!read || !own || own === group || !mayRunShort(policy, read, own)) return false;
      const source = { job: read, group: own };
      return missingCopies(view, source) > 0 && this.of(source).some((each) => keyOf(each) === keyOf({ job, group }));
    });
  }

  /** What the readers of a group that has moved are still waited for. */
  async shortfall(moved: JobGroup): Promise<string | undefined> {
    const { clock } = this.use;
    const readers = this.of(moved);
    if (readers.length === 0) return undefined;
    // An earlier process may have moved it a moment ago.
    const changedAt = this.changedAt.get(keyOf(moved)) ?? clock.now();
    this.changedAt.set(keyOf(moved), changedAt);
    const reasons = await Promise.all(
      readers.map(async (reader) => {
        // Nomad shows a restart only once the old process has ended.
        const { reading, stopMs = 0 } = reader.group;
        const due = clock.now() < changedAt + (reading?.withinMs ?? 0) + stopMs + NEWS_MS;
        const why = (await this.ailing(reader)) ?? (due ? 'may yet be restarted by its template' : undefined);
        return why && `its reader ${keyOf(reader)} ${why}`;
      }),
    );
    return reasons.find(Boolean);
  }

  /** It goes by copies and not by their number, which the reader's own moves lower all the time. */
  private async ailing(reader: JobGroup): Promise<string | undefined> {
    const { view, clock, health } = this.use;
    const { job, group } = reader;
    const conditions = await health.ofGroup(job.key, group);
    const byId = new Map(conditions.map((each) => [each.allocation.id, each]));
    const noted = this.noted.get(keyOf(reader)) ?? new Map<string, Noted>();
    let first: string | undefined;
    for (const [id, each] of noted) {
      const condition = byId.get(id);
      const node = view.nodes.get(each.copy.nodeId);
      if (condition) {
        if (condition.state === 'down' || condition.state === 'unproven') each.unwellAt = clock.now();
        if (clock.now() - each.unwellAt <= proofMsOf(group))
          first ??= `has a copy on ${node?.name} that ${condition.why ?? 'is not yet healthy again'}`;
        continue;
      }
      // A service's lost copy is missed by its health target. A system job has none.
      const belongs = job.type === 'system' && job.specIndex === each.specIndex && isReady(node) && node.eligible;
      if (belongs && !conditions.some(({ allocation }) => allocation.nodeId === node.id))
        first ??= `has lost its copy on ${node.name}`;
      else noted.delete(id);
    }
    return first;
  }

  private hear(before: Allocation | undefined, now: Allocation | undefined): void {
    const { view, clock } = this.use;
    const copy = now ?? before;
    const group = copy && groupOf(view.job(copy.job), copy.group);
    if (!copy || !group || (!group.registers && !group.reading)) return;
    const key = groupKey(copy.job, copy.group);
    const noted = this.noted.get(key)?.get(copy.id);
    if (noted && (copy.restarts ?? 0) > (before?.restarts ?? 0)) noted.unwellAt = clock.now();
    // Consul hands out an address only once its checks pass.
    const passed = group.checks.consul && now?.startedHealthy && !before?.startedHealthy;
    if (passed || before?.wanted !== now?.wanted || before?.clientStatus !== now?.clientStatus)
      this.changedAt.set(key, clock.now());
  }
}
