import { hostname } from 'node:os';
import { Consul } from '../clients/consul';
import type { Endpoint } from '../clients/http';
import { Nomad } from '../clients/nomad';
import { UNIX } from '../clients/routes';
import { UndiciTransport } from '../clients/undici-transport';
import type { Services } from '../executor/services';
import { DEFAULT_LEASE_MS } from '../journal/lease';
import { leaseLength, type ClusterSettings } from '../manifest/cluster';
import { validate } from '../manifest/validate';
import { systemClock } from '../model/clock';
import type { RunEvent } from '../model/events';
import { askCheck } from './checks';
import { consulConnection, nomadConnection, type Connection, type ConnectionFlags } from './connection';
import { runHook } from './hooks';
import { machineIn } from './machine';
import { proxiesIn } from './proxies';
import { accountOf, whoRuns } from './who';

export interface ClusterFlags extends ConnectionFlags {
  readonly region?: string;
  readonly consulAddress?: string;
  readonly consulAgentPort?: number;
}

export interface Wiring {
  readonly cluster: ClusterSettings;
  /** They override `cluster`. */
  readonly flags?: ClusterFlags;
  readonly needsConsul?: boolean;
  readonly signal: AbortSignal;
  readonly emit: (event: RunEvent) => void;
  /** What the paths in `cluster` are relative to, and where hooks run. */
  readonly baseDir?: string;
}

/** Makes fresh clients for one operation, and closes them after it. */
export async function withServices<T>(wiring: Wiring, use: (services: Services) => Promise<T>): Promise<T> {
  const { cluster, flags = {}, signal, emit, baseDir = '.' } = wiring;
  const { env } = process;
  const proxies = proxiesIn(env);
  const forChecks = new UndiciTransport({}, proxies);
  const transports = [forChecks];
  const endpointOf = ({ tls, ...connection }: Connection): Endpoint => {
    const socket = connection.address.startsWith(UNIX) ? connection.address : undefined;
    const transport = new UndiciTransport(tls, { ...proxies, socket });
    transports.push(transport);
    return { ...connection, transport };
  };
  const connectConsul = (): Consul => {
    const inputs = { flags: { address: flags.consulAddress }, props: cluster.consul ?? {}, env, baseDir };
    const agentPort = flags.consulAgentPort ?? cluster.consul?.agentPort;
    const { agentsLike, ...connection } = consulConnection(inputs);
    return new Consul({ ...endpointOf(connection), agentPort, agentsLike }, systemClock);
  };

  try {
    const region = flags.region || cluster.region || env.NOMAD_REGION || undefined;
    const endpoint = endpointOf(nomadConnection({ flags, props: cluster, env, baseDir }));
    const usesConsul = wiring.needsConsul || cluster.consul || flags.consulAddress || env.CONSUL_HTTP_ADDR;
    const lease = env.NOMAD_MAINTENANCE_LEASE;
    const account = accountOf(env);
    return await use({
      nomad: new Nomad({ ...endpoint, region }, systemClock),
      consul: usesConsul ? connectConsul() : undefined,
      clock: systemClock,
      signal,
      holder: `${account ? `${account}@` : ''}${hostname()}, process ${process.pid}`,
      leaseMs: cluster.lease ?? (lease ? validate(leaseLength, lease, 'NOMAD_MAINTENANCE_LEASE') : DEFAULT_LEASE_MS),
      emit,
      who: whoRuns(env),
      runHook: (hook) => runHook(hook, baseDir),
      machine: machineIn(baseDir),
      askCheck: (check, stop) => askCheck({ env, baseDir, transport: forChecks }, check, stop),
    });
  } finally {
    await Promise.all(transports.map((transport) => transport.close()));
  }
}
