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

export const hostsLeader = (quorums: readonly Quorum[], nodeId: string): boolean =>
  quorums.some((quorum) => serverOn(quorum, nodeId)?.leader);

export const isSound = (server: Server | undefined): boolean => Boolean(server?.voter && server.healthy);

/** One or two servers have no quorum without any of them. */
export const isFragile = ({ servers }: Quorum): boolean => servers.filter((server) => server.voter).length <= 2;

/** Why the server on a node may not go now, if it may not. */
export function whyNotSpared(quorum: Quorum, nodeId: string): string | undefined {
  if (!serverOn(quorum, nodeId)?.voter) return undefined;
  const others = quorum.servers.filter((server) => server.nodeId !== nodeId);
  const voters = quorum.servers.filter((server) => server.voter).length;
  const ailing = others.filter((server) => !isSound(server));
  const spared = isFragile(quorum) ? ailing.length === 0 : others.length - ailing.length > voters / 2;
  return spared
    ? undefined
    : `${quorum.system}'s quorum cannot spare its server while ${names(ailing)} is no healthy voter`;
}
