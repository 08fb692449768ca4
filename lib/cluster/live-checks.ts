// What an allocation's checks say now, in Nomad and in Consul.
import { ignoring } from '../clients/http';
import type { Nomad } from '../clients/nomad';
import type { Clock } from '../model/clock';
import type { Allocation, ConsulNode, Group } from '../model/cluster';
import { some } from '../model/words';
import type { AllocationChecks } from './consul-checks';
import type { ConsulView } from './consul-view';
import type { View } from './view';

/** `down` does not serve. `unproven` may, but that cannot be seen. */
export interface Doubt {
  readonly state: 'down' | 'unproven' | 'hidden';
  readonly why: string;
}

export const CHECKS_FRESH_FOR_MS = 1000;

const failing = (checks: readonly string[]): Doubt => ({
  state: 'down',
  why: `does not pass the check ${some(checks)}`,
});
const unproven = (why: string): Doubt => ({ state: 'unproven', why });

export class LiveChecks {
  private results = new Map<string, Promise<Doubt | undefined>>();
  private since = 0;

  constructor(
    private readonly nomad: Nomad,
    private readonly view: View,
    private readonly clock: Clock,
    private readonly consul?: ConsulView,
  ) {}

  /** Whether the group has any that can be read. */
  exist(group: Group): boolean {
    return group.checks.nomad || (group.inConsul && this.consul !== undefined);
  }

  /** Whether it has some that cannot. */
  unseen(group: Group): boolean {
    return group.checks.consul && !this.consul;
  }

  doubt(allocation: Allocation, group: Group): Promise<Doubt | undefined> {
    if (this.clock.now() - this.since >= CHECKS_FRESH_FOR_MS) {
      this.results = new Map();
      this.since = this.clock.now();
    }
    const key = `${allocation.id} ${allocation.modifyIndex}`;
    const result = this.results.get(key) ?? this.read(allocation, group);
    this.results.set(key, result);
    return result;
  }

  private async read(allocation: Allocation, group: Group): Promise<Doubt | undefined> {
    const consul = group.inConsul ? this.consul : undefined;
    const [inNomad, inConsul, inConsulMaintenance] = await Promise.all([
      group.checks.nomad ? this.inNomad(allocation) : undefined,
      consul && group.consulChecks ? this.inConsul(consul, allocation, group) : undefined,
      consul?.recentForeignMaintenance(),
    ]);
    const hidden: Doubt | undefined = inConsulMaintenance?.has(allocation.nodeId)
      ? { state: 'hidden', why: 'is on a node in Consul maintenance' }
      : undefined;
    return [inNomad, inConsul].find((each) => each?.state === 'down') ?? inNomad ?? hidden ?? inConsul;
  }

  private async inNomad(allocation: Allocation): Promise<Doubt | undefined> {
    const checks = await this.nomad.checks(allocation).catch(ignoring((error) => !error.denied));
    if (!checks?.length) return unproven(`has checks that ${checks ? 'have not run yet' : 'cannot be read'}`);
    const failed = checks.filter((check) => !check.passes).map((check) => check.name);
    return failed.length > 0 ? failing(failed) : undefined;
  }

  private async inConsul(consul: ConsulView, allocation: Allocation, group: Group): Promise<Doubt | undefined> {
    const { expected = 0, namespace, mayWarn = [] } = group.consulChecks ?? {};
    const read = (node?: ConsulNode): Promise<AllocationChecks> =>
      consul.checks.of(allocation.id, { dc: node?.datacenter, partition: node?.partition, ns: namespace });
    // Most are where the address is, which saves reading their nodes.
    const known = this.view.nodes.get(allocation.nodeId)?.facts;
    let checks = await read(known?.consul);
    if (!known && checks.own.length === 0) checks = await read((await this.view.factsOf(allocation.nodeId))?.consul);

    const counted = checks.own.filter(({ name }) => !isAmong(name, group.ignoredChecks));
    const named = (status: string): string[] =>
      counted.filter((each) => each.status === status).map(({ name }) => name);
    if (named('critical').length > 0) return failing(named('critical'));
    if (checks.agentLost) return unproven('is on a node whose Consul agent is not alive');
    if (checks.own.length < expected) return unproven(`has ${checks.own.length} of its ${expected} checks in Consul`);
    const warnings = named('warning').filter((name) => !isAmong(name, mayWarn));
    return warnings.length > 0 ? unproven(`has a warning from the check ${some(warnings)}`) : undefined;
  }
}

/** A check's name in the job may hold `${...}`, which Nomad expands. */
function isAmong(check: string, names: readonly string[]): boolean {
  return names.some((name) => {
    const literal = name.split(/\$\{[^}]*\}/).map((part) => part.replace(/[^\w ]/g, '\\$&'));
    return new RegExp(`^${literal.join('.*')}$`, 's').test(check);
  });
}
