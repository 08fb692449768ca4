// The copies that a move restarts, since their templates read the moved group's address.
import { max } from 'd3-array';
import { uniq } from 'es-toolkit';
import type { Health } from '../../cluster/health';
import { type Allocation, groupKey, groupOf, isReady, isSystem, type JobGroup, proofMsOf } from '../../model/cluster';
import type { Served } from '../../model/progress';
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
  readonly nodeId: string;
  readonly specIndex: number;
  unwellAt: number;
}

/** For a client to hear of the change, and the servers of the restart. */
const NEWS_MS = 2000;

/** So that a target stays within its size. A job that is ailing on more nodes than this is waited for on the rest. */
const MOST_EXCEPTED = 60;

/** A system job's failed copy is replaced on its own node, and the new one stands for it. */
const placeOf = (copy: Allocation): string => (isSystem(copy) ? copy.nodeId : copy.id);
const prefixOf = ({ nodeId }: Allocation): string => nodeId.slice(0, 6);

const keyOf = ({ job, group }: JobGroup): string => groupKey(job.key, group.name);

export class Readers {
  /** When the addresses of each group last changed. */
  private readonly changedAt = new Map<string, number>();
  /** By group, and then by place. */
  private readonly noted = new Map<string, Map<string, Noted>>();
  private readonly takenUp = new Map<string, Promise<Map<string, Noted>>>();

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
    const noted = await this.notedOf(reader);
    const healthy = (await this.use.health.ofGroup(job.key, group)).filter(({ state }) => state === 'healthy');
    for (const { allocation: copy } of healthy) {
      if (!noted.has(placeOf(copy)))
        noted.set(placeOf(copy), { nodeId: copy.nodeId, specIndex: job.specIndex, unwellAt: -Infinity });
    }
    if (job.type === 'system' && healthy.length > 0 && !this.servedOf(reader)) await this.record(reader, noted);
    return healthy.length;
  }

  /** Whether a system job was healthy on that copy's node before a move that may have restarted it. */
  async hasServed(copy: Allocation): Promise<boolean> {
    const job = this.use.view.job(copy.job);
    const group = groupOf(job, copy.group);
    return Boolean(job && group?.reading && (await this.notedOf({ job, group })).has(placeOf(copy)));
  }

  private servedOf({ job, group }: JobGroup): Served | undefined {
    const { records, scope } = this.use;
    const served = records.target({ job: job.key, group: group.name, scope })?.served;
    return served?.specIndex === job.specIndex ? served : undefined;
  }

  /** A service's health target counts its copies. A system job's number of copies changes with the nodes. */
  private async record(reader: JobGroup, noted: ReadonlyMap<string, Noted>): Promise<void> {
    const { records, scope } = this.use;
    const { job, group } = reader;
    const copies = await this.copiesOf(reader);
    const except = uniq(copies.filter((copy) => !noted.has(placeOf(copy))).map(prefixOf)).slice(0, MOST_EXCEPTED);
    const served = { index: max(copies, (copy) => copy.createIndex) ?? 0, specIndex: job.specIndex, except };
    await records.setServed({ job: job.key, group: group.name, scope }, served);
  }

  /** With those that have failed. */
  private async copiesOf({ job, group }: JobGroup): Promise<Allocation[]> {
    const all = await this.use.view.refreshAllocationsOf(job.key);
    return all.filter((each) => each.group === group.name && (each.wanted || each.clientStatus === 'failed'));
  }

  /** It starts from what an earlier process has recorded. */
  private notedOf(reader: JobGroup): Promise<Map<string, Noted>> {
    const takeUp = async (): Promise<Map<string, Noted>> => {
      const noted = new Map<string, Noted>();
      this.noted.set(keyOf(reader), noted);
      const served = this.servedOf(reader);
      if (!served) return noted;
      for (const copy of await this.copiesOf(reader)) {
        if (copy.createIndex > served.index || served.except.includes(prefixOf(copy))) continue;
        noted.set(copy.nodeId, { nodeId: copy.nodeId, specIndex: served.specIndex, unwellAt: this.use.clock.now() });
      }
      return noted;
    };
    const noted = this.takenUp.get(keyOf(reader)) ?? takeUp();
    this.takenUp.set(keyOf(reader), noted);
    return noted;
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
    const noted = await this.notedOf(reader);
    const conditions = await health.ofGroup(job.key, group);
    const byPlace = new Map(conditions.map((each) => [placeOf(each.allocation), each]));
    let first: string | undefined;
    for (const [place, each] of noted) {
      const condition = byPlace.get(place);
      const node = view.nodes.get(each.nodeId);
      if (condition) {
        if (condition.state === 'down' || condition.state === 'unproven') each.unwellAt = clock.now();
        if (clock.now() - each.unwellAt <= proofMsOf(group))
          first ??= `has a copy on ${node?.name} that ${condition.why ?? 'is not yet healthy again'}`;
        continue;
      }
      // A service's lost copy is missed by its health target. A system job has none.
      const belongs = job.type === 'system' && job.specIndex === each.specIndex && isReady(node) && node.eligible;
      if (belongs) first ??= `has lost its copy on ${node.name}`;
      else noted.delete(place);
    }
    return first;
  }

  private hear(before: Allocation | undefined, now: Allocation | undefined): void {
    const { view, clock } = this.use;
    const copy = now ?? before;
    const group = copy && groupOf(view.job(copy.job), copy.group);
    if (!copy || !group || (!group.registers && !group.reading)) return;
    const key = groupKey(copy.job, copy.group);
    if (before?.wanted && now && !now.wanted) this.noted.get(key)?.delete(placeOf(copy));
    const noted = this.noted.get(key)?.get(placeOf(copy));
    if (noted && (copy.restarts ?? 0) > (before?.restarts ?? 0)) noted.unwellAt = clock.now();
    // Consul hands out an address only once its checks pass.
    const passed = group.checks.consul && now?.startedHealthy && !before?.startedHealthy;
    if (passed || before?.wanted !== now?.wanted || before?.clientStatus !== now?.clientStatus)
      this.changedAt.set(key, clock.now());
  }
}
