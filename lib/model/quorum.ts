// The servers of Nomad and Consul, some of which may share their machines with clients.
import { names } from './words';

export const SYSTEMS = ['Nomad', 'Consul'] as const;
export type System = (typeof SYSTEMS)[number];

export interface Server {
  readonly name: string;
  /** The client on the same machine. */
  readonly nodeId?: string;
  readonly leader: boolean;
  readonly voter: boolean;
  readonly healthy: boolean;
}

export interface Quorum {
  readonly system: System;
  readonly servers: readonly Server[];
  /** Without autopilot's word, a server counts as healthy if it is alive and a peer. It may still be catching up. */
  readonly byAutopilot: boolean;
}

export const serverOn = ({ servers }: Quorum, nodeId: string): Server | undefined =>
  servers.find((server) => server.nodeId === nodeId);

export const hostsServer = (quorums: readonly Quorum[], nodeId: string): boolean =>
  quorums.some((quorum) => serverOn(quorum, nodeId));

export const isSound = (server: Server | undefined): boolean => Boolean(server?.voter && server.healthy);

export const votersIn = ({ servers }: Quorum): number => servers.filter((server) => server.voter).length;

/** One or two servers have no quorum without any of them. */
export const isFragile = (quorum: Quorum): boolean => votersIn(quorum) <= 2;

/** Why the server on a node may not go now, if it may not. `before` is how many voters there have been. */
export function whyNotSpared(quorum: Quorum, nodeId: string, before = 0): string | undefined {
  if (!serverOn(quorum, nodeId)?.voter) return undefined;
  const others = quorum.servers.filter((server) => server.nodeId !== nodeId);
  const ailing = others.filter((server) => !isSound(server));
  const alwaysFragile = isFragile(quorum) && before <= 2;
  if (alwaysFragile ? ailing.length === 0 : others.length - ailing.length > votersIn(quorum) / 2) return undefined;
  const cause =
    ailing.length > 0 ? `${names(ailing)} is no healthy voter` : `${votersIn(quorum)} of its ${before} voters are left`;
  return `${quorum.system}'s quorum cannot spare its server while ${cause}`;
}
