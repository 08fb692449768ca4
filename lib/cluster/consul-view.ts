import type { Consul } from '../clients/consul';
import { hasValue } from '../clients/filter';
import type { Nomad } from '../clients/nomad';
import { CONSUL_NAME_ATTRIBUTE } from '../clients/replies';
import { cached, coalesce } from '../model/async';
import type { Clock } from '../model/clock';
import { ConsulChecks } from './consul-checks';

const REASON_PREFIX = 'nomad-maintenance: ';
const FRESH_FOR_MS = 1000;
const NAMES_FRESH_FOR_MS = 60_000;

export const reasonOf = (run: string): string => REASON_PREFIX + run;
export const isOurReason = (reason: string): boolean => reason.startsWith(REASON_PREFIX);

/** Consul's health, in Nomad's terms. Every read throws if Consul does not answer; none takes that for "fine". */
export class ConsulView {
  private readonly ids = new Map<string, () => Promise<string[]>>();

  /** The reason of each node in maintenance, by its Consul name. */
  readonly catalog = coalesce(() => this.client.maintenance());

  /** The reason of each Nomad node that somebody else has put in maintenance. */
  readonly foreignMaintenance = coalesce(async (): Promise<ReadonlyMap<string, string>> => {
    const foreign = [...(await this.catalog())].filter(([, reason]) => !isOurReason(reason));
    const found = await Promise.all(
      foreign.map(async ([name, reason]) => (await this.nodeIds(name)).map((id) => [id, reason] as const)),
    );
    return new Map(found.flat());
  });

  readonly recentForeignMaintenance: () => Promise<ReadonlyMap<string, string>>;
  readonly checks: ConsulChecks;

  constructor(
    readonly client: Consul,
    private readonly nomad: Nomad,
    private readonly clock: Clock,
  ) {
    this.recentForeignMaintenance = cached(clock, FRESH_FOR_MS, this.foreignMaintenance);
    this.checks = new ConsulChecks(client);
  }

  /** The Nomad nodes whose Consul agent has this name. */
  nodeIds(name: string): Promise<string[]> {
    const read = (): Promise<string[]> => this.nomad.nodeIds(hasValue('Attributes', CONSUL_NAME_ATTRIBUTE, [name]));
    const lookUp = this.ids.get(name) ?? cached(this.clock, NAMES_FRESH_FOR_MS, read);
    this.ids.set(name, lookUp);
    return lookUp();
  }
}
