// A quick estimate by size, pool, datacenter and distinct_hosts. Nomad's scheduler judges the rest.
import {
  type Allocation,
  type Demand,
  type Group,
  isSystem,
  type Job,
  type Judgement,
  type Node,
  type NodeRef,
  type Size,
  type Snapshot,
  WAITS_FOR_ITS_NODE,
} from '../model/cluster';
import { count } from '../model/words';
import { matchesGlob } from './globs';

export interface Fit {
  readonly needed: Size;
  /** On the open nodes of the pools and datacenters that the work may use. */
  readonly free: Size;
  /** Why a group does not fit, by its key. */
  readonly shortfalls: ReadonlyMap<string, string>;
  readonly judgedBy: 'estimate' | 'scheduler';
  /** Why a group that should be surged cannot be, by its key. */
  readonly unsurgeable?: ReadonlyMap<string, string>;
}

/** What is free on all the nodes of one pool in one datacenter. */
interface Site {
  cpu: number;
  memory: number;
}

interface NodeRoom {
  readonly node: Node;
  readonly site: Site;
  cpu: number;
  memory: number;
  readonly guests: Allocation[];
  readonly emptied: boolean;
  /** It takes none of the work that is being placed. */
  shut: boolean;
}

/** The rooms that a job may use, and bounds on what any of them has free. */
interface Area {
  readonly covers: (node: Node) => boolean;
  readonly rooms: NodeRoom[];
  readonly sites: Set<Site>;
  cpu: number;
  memory: number;
  cursor: number;
  /** The latest choice, while no room has been added or cleared. */
  last?: { readonly size: Size; readonly room: NodeRoom };
}

const CANDIDATES = 32;
const LONGEST_SEARCH = 256;

function total(sizes: readonly Size[]): Size {
  const sum = { cpu: 0, memory: 0 };
  for (const size of sizes) add(sum, size, 1);
  return sum;
}

function add(sum: { cpu: number; memory: number }, { cpu, memory }: Size, sign: number): void {
  sum.cpu += sign * cpu;
  sum.memory += sign * memory;
}

const most = (rooms: readonly Size[], of: keyof Size): number => rooms.reduce((max, s) => Math.max(max, s[of]), 0);

/** The scheduler is trusted over the estimate, unless it saw the work only in parts. */
export function withJudgement(fit: Fit, demands: readonly Demand[], { shortfalls, whole }: Judgement): Fit {
  const agreed = demands.flatMap(({ key }): [string, string][] => {
    const estimate = fit.shortfalls.get(key);
    const why = shortfalls.has(key) ? (estimate ?? shortfalls.get(key)) : whole ? undefined : estimate;
    return why ? [[key, why]] : [];
  });
  // The two may leave out different jobs of those that compete.
  return { ...fit, shortfalls: new Map(agreed), judgedBy: 'scheduler' };
}

/** The free room of some nodes. */
export class Room {
  private readonly rooms = new Map<string, NodeRoom>();
  private readonly areas = new Map<string, Area>();
  private readonly areasByJob = new Map<Job, Area>();
  private readonly used = new Set<NodeRoom>();
  private readonly sites = new Map<string, Site>();

  constructor(
    private readonly snapshot: Snapshot,
    nodes: Iterable<Node>,
  ) {
    for (const node of nodes) {
      const taken = total(snapshot.allocationsOn(node.id));
      const [cpu, memory] = [node.cpu - taken.cpu, node.memory - taken.memory];
      const room = { node, site: this.siteOf(node), cpu, memory, guests: [], emptied: false, shut: false };
      this.rooms.set(node.id, room);
      add(room.site, room, 1);
    }
  }

  /** Places the work on all nodes but `closed`. It stays placed until `clear`. */
  place(demands: readonly Demand[], closed: readonly NodeRef[] = []): Fit {
    const sites = new Set<Site>();
    for (const area of new Set(demands.map(({ job }) => this.areaOf(job))))
      for (const site of area.sites) sites.add(site);
    const free = total([...sites]);
    const shut: NodeRoom[] = [];
    for (const { id } of closed) {
      const room = this.rooms.get(id);
      if (!room || room.shut) continue;
      room.shut = true;
      shut.push(room);
      if (sites.has(room.site)) add(free, room, -1);
    }
    const needed = { cpu: 0, memory: 0 };
    const shortfalls = new Map<string, string>();
    for (const demand of demands) {
      if (demand.stays) {
        shortfalls.set(demand.key, WAITS_FOR_ITS_NODE);
        continue;
      }
      add(needed, total(demand.allocations), 1);
      const area = this.areaOf(demand.job);
      const usable = (room: NodeRoom): boolean => !room.shut && !this.hasRival(room, demand);
      for (const allocation of demand.allocations) {
        const room = findRoom(area, allocation, usable);
        if (!room) {
          shortfalls.set(demand.key, this.explain(demand, allocation, area));
          break;
        }
        if (room.guests.push(allocation) === 1) this.used.add(room);
        this.charge(room, allocation, 1);
      }
    }
    for (const room of shut) room.shut = false;
    return { needed, free, shortfalls, judgedBy: 'estimate' };
  }

  /** Whether there are places for that many copies of the group. */
  hasPlaces(demand: Demand, copies: number): boolean {
    const [size] = demand.allocations;
    let left = copies;
    for (const room of this.areaOf(demand.job).rooms) {
      if (!size || left <= 0) return true;
      if (!this.hasRival(room, demand)) left -= placesIn(room, size, demand.group);
    }
    return left <= 0;
  }

  /** Nodes that come back from their turn, with only their system jobs on them. */
  addEmptied(refs: readonly NodeRef[]): void {
    for (const node of refs.flatMap(({ id }) => this.snapshot.nodes.get(id) ?? [])) {
      const taken = total(this.snapshot.allocationsOn(node.id).filter(isSystem));
      const room = { node, site: this.siteOf(node), cpu: 0, memory: 0, guests: [], emptied: true, shut: false };
      this.rooms.set(node.id, room);
      this.charge(room, { cpu: node.cpu - taken.cpu, memory: node.memory - taken.memory }, -1);
      for (const area of this.areas.values()) {
        if (!area.covers(node)) continue;
        area.rooms.push(room);
        area.sites.add(room.site);
        area.last = undefined;
        Object.assign(area, { cpu: Math.max(area.cpu, room.cpu), memory: Math.max(area.memory, room.memory) });
      }
    }
  }

  clear(): void {
    for (const room of this.used) this.charge(room, total(room.guests.splice(0)), -1);
    this.used.clear();
    for (const area of this.areas.values()) area.last = undefined;
  }

  private charge(room: NodeRoom, size: Size, sign: number): void {
    add(room, size, -sign);
    add(room.site, size, -sign);
  }

  private siteOf(node: Node): Site {
    const key = `${node.pool} ${node.datacenter}`;
    const site = this.sites.get(key) ?? { cpu: 0, memory: 0 };
    this.sites.set(key, site);
    return site;
  }

  private hasRival(room: NodeRoom, { job, group }: Demand): boolean {
    if (!group.distinctHosts) return false;
    return [...(room.emptied ? [] : this.snapshot.allocationsOn(room.node.id)), ...room.guests].some(
      (each) => each.job === job.key && each.wanted && (group.distinctHosts === 'job' || each.group === group.name),
    );
  }

  private areaOf(job: Job): Area {
    const area = this.areasByJob.get(job) ?? this.areaLike(job);
    this.areasByJob.set(job, area);
    return area;
  }

  /** Jobs of the same pool and datacenters share one. */
  private areaLike(job: Job): Area {
    const key = `${job.pool} ${job.datacenters.join(' ')}`;
    const known = this.areas.get(key);
    if (known) return known;
    const covers = (node: Node): boolean => mayRunOn(job, node);
    const rooms = [...this.rooms.values()].filter(({ node }) => covers(node));
    const unused = rooms.map((room) => total([room, ...room.guests]));
    const sites = new Set(rooms.map(({ site }) => site));
    const area = { covers, rooms, sites, cursor: 0, cpu: most(unused, 'cpu'), memory: most(unused, 'memory') };
    this.areas.set(key, area);
    return area;
  }

  private explain(demand: Demand, size: Size, area: Area): string {
    const open = area.rooms.filter((room) => !room.shut);
    if (open.length === 0) return 'no other node of its pool and datacenters is open';
    const those = open.length === 1 ? 'the 1 open node has' : `the ${count(open.length, 'open node')} have`;
    const left = (amount: string): string =>
      `${those} at most ${amount} free${open.length > 1 ? ' each' : ''}` +
      (open.some((room) => room.guests.length > 0) ? ', once the other moving work is placed' : '');
    if (most(open, 'memory') < size.memory) return left(`${most(open, 'memory')} MB of memory`);
    if (most(open, 'cpu') < size.cpu) return left(`${most(open, 'cpu')} MHz of CPU`);
    if (demand.group.distinctHosts) return 'it has distinct_hosts, and every open node with room runs a copy already';
    return `no open node has both ${size.cpu} MHz of CPU and ${size.memory} MB of memory free`;
  }
}

export function placesIn(free: Size, size: Size, { distinctHosts }: Group): number {
  const places = Math.floor(Math.min(free.cpu / (size.cpu || 1), free.memory / (size.memory || 1)));
  return Math.max(0, Math.min(places, distinctHosts ? 1 : Infinity));
}

/** The tightest of a few that fit, as the scheduler picks. The search goes on where the last one ended. */
function findRoom(area: Area, size: Size, usable: (room: NodeRoom) => boolean): NodeRoom | undefined {
  if (size.cpu > area.cpu || size.memory > area.memory) return undefined;
  const { rooms, last } = area;
  const fits = (room: NodeRoom): boolean => room.cpu >= size.cpu && room.memory >= size.memory && usable(room);
  // The tightest for the last copy of this size is tighter still. A search of a few rooms costs little, and is exact.
  const alike = rooms.length > CANDIDATES && last?.size.cpu === size.cpu && last.size.memory === size.memory;
  if (alike && fits(last.room)) return last.room;
  let best: NodeRoom | undefined;
  for (let seen = 0, found = 0; seen < rooms.length && found < CANDIDATES; seen++) {
    if (best && seen > LONGEST_SEARCH) break;
    const room = rooms[area.cursor++ % rooms.length];
    if (!room || !fits(room)) continue;
    found++;
    if (!best || room.memory < best.memory) best = room;
  }
  area.last = best && { size, room: best };
  return best;
}

export const mayRunOn = ({ pool, datacenters }: Job, node: Node): boolean =>
  (pool === 'all' || node.pool === pool) && datacenters.some((dc) => matchesGlob(dc, node.datacenter));
