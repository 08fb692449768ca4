// The services of a replay in time: when each copy may stop, where its replacement lands, and when that is healthy.
import { pull } from 'es-toolkit';
import { groupKey, minHealthyMsOf, type NodeRef } from '../../model/cluster';
import type { Method, Move, Plan } from '../../model/plan';
import { isListed } from '../globs';
import { type MoveTimes, moveTimesOf, REPORT_MS } from '../move-times';
import { openNodes } from '../open-nodes';
import type { Service } from '../order';
import { healthyFloor } from '../pace';
import { setKeyOf } from '../sets';
import type { Situation } from '../situation';

/** A copy that is not healthy before `at`. */
interface Recovery {
  at: number;
  /** The waiting node on which it has landed. */
  readonly on?: NodeRef;
}

interface Pace {
  readonly times: MoveTimes;
  readonly method?: Method;
  /** Undoing a surge or a pin is a deployment, in which Nomad judges the copies anew. */
  readonly editMs: number;
  /** How many copies may be on their way at once. */
  readonly lanes: number;
  /** The earliest first. The groups of a set share the list. */
  readonly recoveries: Recovery[];
}

export interface Emptying {
  /** When the last copy is told to stop, and when the last has ended. */
  readonly placedAt: number;
  readonly stoppedAt: number;
  /** The copies that wait for the node have its return as their start. Gives when they are healthy. */
  readonly returnAt: (time: number) => number;
}

/** An edit, a promotion and the end of the deployment are each reported. */
const SURGE_MS = 3 * REPORT_MS;

export class ModelledGroups {
  /** When every replacement so far is healthy. */
  allWellAt = 0;
  /** How many of the run's nodes are open again. */
  returned = 0;
  private readonly paces = new Map<Service, Pace>();
  private readonly sets = new Map<string, Recovery[]>();
  private readonly moves = new Map<string, Move>();
  private readonly steered: boolean;
  /** How many open nodes the run does not take. */
  private readonly outside: number;
  private owedToWaiting = 0;
  private landings = 0;

  constructor(
    private readonly situation: Situation,
    { waves, cordon }: Plan,
    private readonly services: Map<string, Service[]>,
  ) {
    for (const { moves } of waves) for (const move of moves) this.moves.set(groupKey(move.job, move.group), move);
    this.steered = cordon.mode !== 'wave' && !cordon.suspended;
    const pools = new Set([...services.keys()].map((id) => situation.snapshot.nodes.get(id)?.pool));
    this.outside = openNodes(situation, true).filter(({ id, pool }) => !services.has(id) && pools.has(pool)).length;
  }

  wellAt(service: Service): number {
    return this.paces.get(service)?.recoveries.at(-1)?.at ?? 0;
  }

  /** Its copies that are not healthy yet, the earliest first. */
  recovering(service: Service, now: number): readonly Recovery[] {
    const { recoveries = [] } = this.paces.get(service) ?? {};
    while ((recoveries[0]?.at ?? Infinity) <= now) recoveries.shift();
    return recoveries;
  }

  /** Moves a node's copies from `time` on. `waiting` are the nodes that have not begun, from the index `from` on. */
  empty(node: NodeRef, time: number, waiting: readonly NodeRef[], from: number): Emptying {
    let [placedAt, stoppedAt] = [time, time];
    const staying: [Pace, Recovery][] = [];
    for (const service of this.services.get(node.id) ?? []) {
      service.left--;
      const pace = this.paceOf(service);
      const { times, method, lanes, recoveries } = pace;
      if (method === 'finish') continue;
      // A copy that has yet to prove itself costs its group nothing more.
      const unproven = method === 'surge' ? -1 : recoveries.findIndex(({ on }) => on === node);
      if (unproven >= 0) recoveries.splice(unproven, 1);
      const turnAt = Math.max(time, recoveries[recoveries.length - lanes]?.at ?? 0);
      const isSurged = method === 'surge';
      const stopAt = isSurged ? turnAt + times.moveMs - times.stopMs + SURGE_MS : turnAt;
      const on = method === 'short' ? undefined : this.land(service, waiting, from);
      const recovery = { at: stopAt + (isSurged ? pace.editMs : times.moveMs), on };
      if (lanes < Infinity) this.expect(pace, recovery);
      if (lanes < Infinity && method === 'short') staying.push([pace, recovery]);
      placedAt = Math.max(placedAt, stopAt + (service.group.disk === 'migrating' ? times.downMs : 0));
      stoppedAt = Math.max(stoppedAt, stopAt + times.stopMs);
    }
    const returnAt = (back: number): number => {
      for (const [pace, recovery] of staying) {
        pull(pace.recoveries, [recovery]);
        this.expect(pace, Object.assign(recovery, { at: back + pace.times.moveMs - pace.times.stopMs + pace.editMs }));
      }
      return Math.max(0, ...staying.map(([, { at }]) => at));
    };
    return { placedAt, stoppedAt, returnAt };
  }

  private expect({ recoveries }: Pace, recovery: Recovery): void {
    recoveries.splice(recoveries.findLastIndex(({ at }) => at <= recovery.at) + 1, 0, recovery);
    this.allWellAt = Math.max(this.allWellAt, recovery.at);
  }

  /** Closed waiting nodes get work only while no other node is open, and then as few as can be. Open ones get their share. */
  private land(service: Service, waiting: readonly NodeRef[], from: number): NodeRef | undefined {
    const [left, settled] = [waiting.length - from, this.outside + this.returned];
    if (left === 0 || (this.steered && settled > 0)) return undefined;
    if ((this.owedToWaiting += left / (left + settled)) < 1) return undefined;
    this.owedToWaiting--;
    const node = waiting[waiting.length - 1 - (this.steered ? 0 : this.landings++ % left)];
    if (node) this.services.get(node.id)?.push(service);
    service.left++;
    return node;
  }

  private paceOf(service: Service): Pace {
    const known = this.paces.get(service);
    if (known) return known;
    const { snapshot, manifest } = this.situation;
    const { job, group } = service;
    const { method, stays } = this.moves.get(groupKey(job.key, group.name)) ?? {};
    const editMs = (method === 'surge' || stays) && !group.undeployed ? minHealthyMsOf(group) + REPORT_MS : 0;
    const set = setKeyOf(manifest.policy, service);
    const recoveries = (set && this.sets.get(set)) || [];
    if (set) this.sets.set(set, recoveries);
    const isUnpaced = method === 'force' || isListed(manifest.policy.ignoreUnhealthy, job);
    const spare = method === 'surge' ? group.count : group.count - healthyFloor(group, group.count);
    const lanes = isUnpaced ? Infinity : set ? 1 : Math.max(1, spare);
    const pace = { times: moveTimesOf(snapshot, service), method, editMs, lanes, recoveries };
    this.paces.set(service, pace);
    return pace;
  }
}
