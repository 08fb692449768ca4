// The Consul checks of allocations. Those that are asked for together share a request.
import { group as groupBy } from 'd3-array';
import { chunk } from 'es-toolkit';
import type { Consul, ConsulCheck, ConsulScope } from '../clients/consul';
import { coalesce, eachAtOnce } from '../model/async';

const IDS_PER_REQUEST = 200;

export interface AllocationChecks {
  readonly own: readonly ConsulCheck[];
  /** Consul has lost the agent that runs them, so it hands the service to nobody. */
  readonly agentLost: boolean;
}

interface Reader {
  readonly asked: Set<string>;
  readonly read: () => Promise<Map<string, ConsulCheck[]>>;
}

export class ConsulChecks {
  private readonly readers = new Map<string, Reader>();

  constructor(private readonly consul: Consul) {}

  async of(allocationId: string, scope: ConsulScope): Promise<AllocationChecks> {
    const { asked, read } = this.readerOf(scope);
    asked.add(allocationId);
    const checks = await read();
    const own = checks.get(allocationId) ?? [];
    return { own, agentLost: (checks.get('') ?? []).some(({ node }) => node === own[0]?.node) };
  }

  private readerOf(scope: ConsulScope): Reader {
    const key = JSON.stringify(scope);
    const asked = new Set<string>();
    const read = async (): Promise<Map<string, ConsulCheck[]>> => {
      const lots = chunk([...asked], IDS_PER_REQUEST);
      asked.clear();
      const answers = await eachAtOnce(lots, (ids) => this.consul.checksOf(ids, scope));
      return new Map(answers.flatMap((checks) => [...groupBy(checks, (check) => check.allocationId)]));
    };
    const reader = this.readers.get(key) ?? { asked, read: coalesce(read) };
    this.readers.set(key, reader);
    return reader;
  }
}
