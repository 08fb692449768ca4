import type { Consul } from '../clients/consul';
import { hasValue } from '../clients/filter';
import { ApiError } from '../clients/http';
import type { Nomad } from '../clients/nomad';
import { CONSUL_NAME_ATTRIBUTE } from '../clients/replies';
import { cached, coalesce } from '../model/async';
import type { Clock } from '../model/clock';
import type { JobRef } from '../model/cluster';
import { ConsulChecks } from './consul-checks';

const REASON_PREFIX = 'nomad-maintenance: ';
const FRESH_FOR_MS = 1000;
const NAMES_FRESH_FOR_MS = 60_000;

export const reasonOf = (run: string): string => REASON_PREFIX + run;
export const isOurReason = (reason: string): boolean => reason.startsWith(REASON_PREFIX);

/** Consul's health, in Nomad's terms. A read throws if Consul does not answer, unless it is `optional`. */
export class ConsulView {
  /** Whether a job's copies go by Nomad's verdict where Consul does not show their checks. */
  mayHide: (job: JobRef) => boolean = () => false;
  /** The run may go on without Consul. */
  optional = false;
  /** Why it does. Consul is then asked no more, since each try would take minutes. */
  lost?: string;
  private lastMaintenance: ReadonlyMap<string, string> = new Map();
  private readonly ids = new Map<string, () => Promise<string[]>>();

  /** The reason of each node in maintenance, by its Consul name. */
  readonly catalog = coalesce(() => this.client.maintenance());

  /** The reason of each Nomad node that somebody else has put in maintenance. */
  readonly foreignMaintenance = coalesce(async (): Promise<ReadonlyMap<string, string>> => {
    const catalog = await this.unlessLost(this.catalog);
    if (!catalog) return this.lastMaintenance;
    const foreign = [...catalog].filter(([, reason]) => !isOurReason(reason));
    const found = await Promise.all(
      foreign.map(async ([name, reason]) => (await this.nodeIds(name)).map((id) => [id, reason] as const)),
    );
    return (this.lastMaintenance = new Map(found.flat()));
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

  /** `read` asks only Consul. Gives nothing once the run goes on without it. */
  async unlessLost<T>(read: () => Promise<T>): Promise<T | undefined> {
    try {
      return this.lost ? undefined : await read();
    } catch (error) {
      if (!this.optional || !(error instanceof ApiError) || this.client.http.patience.isCancelled) throw error;
      this.lost ??= error.findings[0]?.message;
      return undefined;
    }
  }

  /** The Nomad nodes whose Consul agent has this name. */
  nodeIds(name: string): Promise<string[]> {
    const read = (): Promise<string[]> => this.nomad.nodeIds(hasValue('Attributes', CONSUL_NAME_ATTRIBUTE, [name]));
    const lookUp = this.ids.get(name) ?? cached(this.clock, NAMES_FRESH_FOR_MS, read);
    this.ids.set(name, lookUp);
    return lookUp();
  }
}
