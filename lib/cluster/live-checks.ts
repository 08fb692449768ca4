// What an allocation's checks say now, in Nomad and in Consul.
import { ignoring } from '../clients/http';
import type { Nomad } from '../clients/nomad';
import type { Clock } from '../model/clock';
import { type Allocation, type ConsulNode, type Group, type JobGroup, runsSteadily } from '../model/cluster';
import { some } from '../model/words';
import type { AllocationChecks } from './consul-checks';
import type { ConsulView } from './consul-view';
import type { View } from './view';

/** `down` does not serve. `unproven` may, but that cannot be seen. */
export interface Doubt {
  readonly state: 'down' | 'unproven' | 'hidden';
  readonly why: string;
  /** Consul does not show all of its checks, and none that it shows is failing. */
  readonly unseen?: boolean;
}

export const keepsFromServing = (doubt: Doubt | undefined): boolean =>
  doubt !== undefined && doubt.state !== 'unproven';

/** Why a group's Consul checks cannot be read. */
export interface Blindness {
  readonly why: string;
  readonly remedy?: string;
}

export const CHECKS_FRESH_FOR_MS = 1000;

const failing = (checks: readonly string[]): Doubt => ({
  state: 'down',
  why: `does not pass the check ${some(checks)}`,
});
const unproven = (why: string): Doubt => ({ state: 'unproven', why });

const NOT_CONFIGURED: Blindness = {
  why: 'the run has no address for Consul',
  remedy: 'set CONSUL_HTTP_ADDR where the run is planned and applied',
};
const NOT_SHOWN: Blindness = {
  why: 'Consul lacks them for every running copy, as it does for a token that may not read the service or its nodes',
  remedy: 'give CONSUL_HTTP_TOKEN read on all nodes and services, and check the address and the agents of those nodes',
};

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
    return group.checks.consul && (!this.consul || this.consul.lost !== undefined || !group.consulChecks);
  }

  /** Whether Nomad's verdict on a copy may stand in for checks that Consul does not show. */
  mayHide(allocation: Allocation): boolean {
    return this.consul?.mayHide(allocation) ?? false;
  }

  /** Consul leaves out what a token may not read, and says nothing. The catalog also lags, which `patienceMs` is for. */
  async whyUnseen({ job, group }: JobGroup, patienceMs: number): Promise<Blindness | undefined> {
    const { consul, view, clock } = this;
    if (!consul) return NOT_CONFIGURED;
    if (!group.consulChecks) return { why: 'they are in another Consul cluster' };
    const isRegistered = (copy: Allocation): boolean =>
      copy.group === group.name &&
      runsSteadily(copy) &&
      view.isOnReadyNode(copy) &&
      !copy.pendingTasks?.some((task) => group.tasks?.includes(task)) &&
      // An older version may have had fewer.
      (copy.jobVersion ?? job.version) === job.version;
    const lacks = async (copy: Allocation): Promise<boolean> => (await this.doubt(copy, group))?.unseen === true;
    for (const giveUpAt = clock.now() + patienceMs; ; await clock.sleep(CHECKS_FRESH_FOR_MS)) {
      const [first, ...rest] = view.allocationsOf(job.key).filter(isRegistered);
      const hidden = first && (await lacks(first)) && (await Promise.all(rest.map(lacks))).every(Boolean);
      if (consul.lost) return { why: consul.lost, remedy: 'mend that, and run it again' };
      if (!hidden) return undefined;
      if (clock.now() >= giveUpAt || consul.client.http.patience.isCancelled) return NOT_SHOWN;
    }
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
    const failed = checks.filter((check) => !check.passes && !check.pending).map((check) => check.name);
    if (failed.length > 0) return failing(failed);
    // After a restart of its agent, that is so for a copy that serves.
    return checks.every((check) => check.passes) ? undefined : unproven('has checks that have not run yet');
  }

  private async inConsul(consul: ConsulView, allocation: Allocation, group: Group): Promise<Doubt | undefined> {
    const { expected = 0, namespace, mayWarn = [] } = group.consulChecks ?? {};
    const read = async (node?: ConsulNode): Promise<AllocationChecks> => {
      const scope = { dc: node?.datacenter, partition: node?.partition, ns: namespace };
      return (await consul.unlessLost(() => consul.checks.of(allocation.id, scope))) ?? { own: [], agentLost: false };
    };
    // Most are where the address is, which saves reading their nodes.
    const known = this.view.nodes.get(allocation.nodeId)?.facts;
    let checks = await read(known?.consul);
    if (!known && checks.own.length === 0) checks = await read((await this.view.factsOf(allocation.nodeId))?.consul);

    const counted = checks.own.filter(({ name }) => !isAmong(name, group.ignoredChecks));
    const named = (status: string): string[] =>
      counted.filter((each) => each.status === status).map(({ name }) => name);
    if (named('critical').length > 0) return failing(named('critical'));
    if (checks.agentLost) return unproven('is on a node whose Consul agent is not alive');
    const warnings = named('warning').filter((name) => !isAmong(name, mayWarn));
    if (warnings.length > 0) return unproven(`has a warning from the check ${some(warnings)}`);
    const why = `has ${checks.own.length} of its ${expected} checks in Consul`;
    return checks.own.length < expected ? { state: 'unproven', why, unseen: true } : undefined;
  }
}

/** A check's name in the job may hold `${...}`, which Nomad expands. */
function isAmong(check: string, names: readonly string[]): boolean {
  return names.some((name) => {
    const literal = name.split(/\$\{[^{}]*\}/).map((part) => part.replace(/[^\w ]/g, '\\$&'));
    return new RegExp(`^${literal.join('.*')}$`, 's').test(check);
  });
}
