import { ApiError } from '../clients/http';
import type { Nomad } from '../clients/nomad';
import type { Clock } from '../model/clock';
import { isService, type Allocation, type Group } from '../model/cluster';
import { some } from '../model/words';
import type { ConsulView } from './consul-view';
import type { View } from './view';

export interface Condition {
  readonly allocation: Allocation;
  /**
   * `unproven` may be serving, so it neither counts as healthy nor may go for free. `hidden` is on a node in Consul
   * maintenance, where nobody finds it. `down` is not serving.
   */
  readonly state: 'healthy' | 'unproven' | 'hidden' | 'down';
  readonly why?: string;
}

export const CHECKS_FRESH_FOR_MS = 1000;
const QUIET_POLL_MS = 5000;

/** Health as it is now. Nomad's own verdict is given once, at the start, so live checks have the last word. */
export class Health {
  private checks = new Map<string, Promise<string[] | undefined>>();
  private checksSince = 0;

  constructor(
    private readonly nomad: Nomad,
    private readonly view: View,
    private readonly clock: Clock,
    private readonly consul?: ConsulView,
  ) {}

  /** How often to look at a group again, besides on its events. No event tells of a check's result. */
  pollMs(group: Group | undefined): number {
    return group && !this.readsChecksOf(group) ? QUIET_POLL_MS : CHECKS_FRESH_FOR_MS;
  }

  /** The group's allocations that are meant to run. */
  async ofGroup(job: string, group: Group): Promise<Condition[]> {
    const members = (): Allocation[] =>
      this.view.allocationsOf(job).filter((each) => each.wanted && each.group === group.name);
    if (!this.readsChecksOf(group)) return members().map((each) => this.byState(each));
    const live = await Promise.all(members().map((each) => this.of(each, group)));
    const conditions = new Map(live.map((condition) => [condition.allocation.id, condition]));
    // Reading the checks took time, and the callers act on the answer at once.
    return members().map((allocation) => {
      const known = conditions.get(allocation.id);
      const now = this.byState(allocation);
      if (now.state === 'down') return now;
      if (known?.allocation.modifyIndex === allocation.modifyIndex) return known;
      return { allocation, state: 'unproven', why: 'is not yet healthy' };
    });
  }

  async of(allocation: Allocation, group: Group): Promise<Condition> {
    const plain = this.byState(allocation);
    if (plain.state === 'down') return plain;
    const consul = group.inConsul ? this.consul : undefined;
    const inNomad = group.checks.nomad ? await this.failingInNomad(allocation) : [];
    if (!inNomad) return { allocation, state: 'unproven', why: 'has checks that cannot be read' };
    const inConsul = (await consul?.failingChecks(allocation.id)) ?? [];
    const failing = [
      ...inNomad,
      ...inConsul.filter((check) => !group.ignoredChecks.some((name) => isNamed(check, name))),
    ];
    if (failing.length > 0) return { allocation, state: 'down', why: `does not pass the check ${some(failing)}` };
    if ((await consul?.recentForeignMaintenance())?.has(allocation.nodeId)) {
      return { allocation, state: 'hidden', why: 'is on a node in Consul maintenance' };
    }
    const checked = group.checks.nomad || (group.checks.consul && consul);
    // A copy that was once found unhealthy may have recovered, which only its checks can show.
    return checked && allocation.verdict === false
      ? { ...this.byState({ ...allocation, verdict: true }), allocation }
      : plain;
  }

  private readsChecksOf(group: Group): boolean {
    return group.checks.nomad || (group.inConsul && this.consul !== undefined);
  }

  private byState(allocation: Allocation): Condition {
    const { clientStatus, restarting, verdict } = allocation;
    if (clientStatus !== 'running') return { allocation, state: 'down', why: `is ${clientStatus}` };
    // Another of its tasks runs, and may be the one that serves.
    if (restarting) return { allocation, state: 'unproven', why: 'has a task that is restarting' };
    if (!this.view.isOnReadyNode(allocation)) {
      return { allocation, state: 'unproven', why: 'is on a node that is not ready' };
    }
    if (verdict || !isService(allocation)) return { allocation, state: 'healthy' };
    return { allocation, state: 'unproven', why: verdict === false ? 'was found unhealthy' : 'is not yet healthy' };
  }

  private failingInNomad(allocation: Allocation): Promise<string[] | undefined> {
    if (this.clock.now() - this.checksSince >= CHECKS_FRESH_FOR_MS) {
      this.checks = new Map();
      this.checksSince = this.clock.now();
    }
    const key = `${allocation.id} ${allocation.modifyIndex}`;
    const read =
      this.checks.get(key) ??
      this.nomad.failingChecks(allocation).catch((error: unknown) => {
        if (error instanceof ApiError && !error.denied) return undefined;
        throw error;
      });
    this.checks.set(key, read);
    return read;
  }
}

/** A check's name in the job may hold `${...}`, which Nomad expands. */
function isNamed(check: string, name: string): boolean {
  const literal = name.split(/\$\{[^}]*\}/).map((part) => part.replace(/[^\w ]/g, '\\$&'));
  return new RegExp(`^${literal.join('.*')}$`, 's').test(check);
}
