// The mirror's allocations, by ID, node and job. It keeps a count of each group's well copies, so that nobody
// has to judge them all at each event.
import { hasEnded, runsSteadily, type Allocation, type Copies } from '../model/cluster';

interface Entry {
  allocation: Allocation;
  readonly group: GroupEntries;
  standing: 'well' | 'other' | 'ended';
}

interface GroupEntries {
  readonly name: string;
  plainlyWell: number;
  readonly others: Entry[];
}

interface JobEntries {
  readonly entries: Entry[];
  readonly groups: GroupEntries[];
}

export class AllocationIndex {
  private readonly byId = new Map<string, Entry>();
  private readonly byNode = new Map<string, Entry[]>();
  private readonly byJob = new Map<string, JobEntries>();

  constructor(private readonly isOnReadyNode: (allocation: Allocation) => boolean) {}

  get size(): number {
    return this.byId.size;
  }

  get(id: string): Allocation | undefined {
    return this.byId.get(id)?.allocation;
  }

  all(): Allocation[] {
    return [...this.byId.values()].map(allocationIn);
  }

  jobs(): string[] {
    return [...this.byJob.keys()];
  }

  hasAnyOn(nodeId: string): boolean {
    return this.byNode.has(nodeId);
  }

  anyOf(job: string): Allocation | undefined {
    return this.byJob.get(job)?.entries[0]?.allocation;
  }

  liveOn(nodeId: string): Allocation[] {
    return notEnded(this.byNode.get(nodeId));
  }

  liveOf(job: string): Allocation[] {
    return notEnded(this.byJob.get(job)?.entries);
  }

  allOf(job: string): Allocation[] {
    return this.byJob.get(job)?.entries.map(allocationIn) ?? [];
  }

  copiesOf(job: string, name: string): Copies {
    const group = this.byJob.get(job)?.groups.find((each) => each.name === name);
    return { plainlyWell: group?.plainlyWell ?? 0, others: group?.others.map(allocationIn) ?? [] };
  }

  /** An allocation never changes its node, job or group. */
  put(allocation: Allocation): void {
    const entry = this.byId.get(allocation.id) ?? this.add(allocation);
    entry.allocation = allocation;
    this.classify(entry);
  }

  remove({ id, nodeId, job }: Allocation): void {
    const entry = this.byId.get(id);
    if (!entry) return;
    setStanding(entry, 'ended');
    this.byId.delete(id);
    if (without(this.byNode.get(nodeId), entry) === 0) this.byNode.delete(nodeId);
    if (without(this.byJob.get(job)?.entries, entry) === 0) this.byJob.delete(job);
  }

  /** Call it when a node has become ready, or has ceased to be. */
  reclassifyOn(nodeId: string): void {
    for (const entry of this.byNode.get(nodeId) ?? []) this.classify(entry);
  }

  private add(allocation: Allocation): Entry {
    let job = this.byJob.get(allocation.job);
    if (!job) this.byJob.set(allocation.job, (job = { entries: [], groups: [] }));
    let group = job.groups.find(({ name }) => name === allocation.group);
    if (!group) job.groups.push((group = { name: allocation.group, plainlyWell: 0, others: [] }));
    const entry: Entry = { allocation, group, standing: 'ended' };
    this.byId.set(allocation.id, entry);
    job.entries.push(entry);
    if (!this.byNode.get(allocation.nodeId)?.push(entry)) this.byNode.set(allocation.nodeId, [entry]);
    return entry;
  }

  private classify(entry: Entry): void {
    const { allocation } = entry;
    const { startedHealthy, pendingTasks } = allocation;
    const well = runsSteadily(allocation) && !pendingTasks?.length && startedHealthy && this.isOnReadyNode(allocation);
    setStanding(entry, well ? 'well' : hasEnded(allocation) ? 'ended' : 'other');
  }
}

const allocationIn = ({ allocation }: Entry): Allocation => allocation;

function setStanding(entry: Entry, standing: Entry['standing']): void {
  const { group, standing: before } = entry;
  if (standing === before) return;
  entry.standing = standing;
  group.plainlyWell += Number(standing === 'well') - Number(before === 'well');
  if (before === 'other') without(group.others, entry);
  if (standing === 'other') group.others.push(entry);
}

/** Gives how many are left. */
function without(entries: Entry[] | undefined, entry: Entry): number {
  entries?.splice(entries.indexOf(entry), 1);
  return entries?.length ?? 0;
}

function notEnded(entries: readonly Entry[] = []): Allocation[] {
  const live: Allocation[] = [];
  for (const { allocation, standing } of entries) if (standing !== 'ended') live.push(allocation);
  return live;
}
