// The servers. By default there is one that never stops; else each is an agent that is a client too.
import { ApiAnswer, type Route } from '../api';
import type { Node } from '../state';
import type { World } from '../world';

/** A server that has started is alive at once, and healthy once it has caught up. */
export const CATCH_UP_MS = 6000;
const RPC_PORT = 4647;

export const isUp = ({ host }: Node): boolean => host.powered && host.agent === 'up';

export const isCaughtUp = (world: World, node: Node): boolean =>
  isUp(node) && world.time.now - node.host.startedAt >= CATCH_UP_MS;

/** A leader stays one for as long as it is up and has a majority. */
export function leaderOf(world: World): Node | undefined {
  const hosts = world.servers;
  const up = hosts.filter(isUp);
  if (up.length <= hosts.length / 2) return (world.leader = undefined);
  if (!world.leader || !isUp(world.leader)) world.leader = up[0];
  return world.leader;
}

/** What a request meets in place of an answer, if the servers cannot give one. */
export function outageOf(world: World): 'refused' | 'no leader' | undefined {
  if (world.servers.length === 0) return undefined;
  if (world.entry && !isUp(world.entry)) return 'refused';
  return leaderOf(world) ? undefined : 'no leader';
}

export function serverRoutes(world: World): Route[] {
  const all = (): { name: string; host: string; alive: boolean; healthy: boolean }[] =>
    world.servers.length === 0
      ? [{ name: 'server', host: 'nomad.invalid', alive: true, healthy: true }]
      : world.servers.map((node) => ({
          name: node.name,
          host: node.host.address,
          alive: isUp(node),
          healthy: isCaughtUp(world, node),
        }));
  const autopilot = (): ApiAnswer => {
    const Servers = all().map(({ host, healthy }) => ({
      Address: `${host}:${RPC_PORT}`,
      Healthy: healthy,
      Voter: true,
    }));
    return new ApiAnswer(Servers.every(({ Healthy }) => Healthy) ? 200 : 429, JSON.stringify({ Servers }));
  };
  const members = (): unknown => ({
    Members: all().map(({ name, host, alive }) => ({
      Name: `${name}.global`,
      Addr: host,
      Status: alive ? 'alive' : 'failed',
      Tags: { region: 'global', port: String(RPC_PORT) },
    })),
  });
  return [
    ['GET', /^\/v1\/status\/peers$/, () => all().map(({ host }) => `${host}:${RPC_PORT}`)],
    ['GET', /^\/v1\/status\/leader$/, () => `${leaderOf(world)?.host.address ?? 'nomad.invalid'}:${RPC_PORT}`],
    ['GET', /^\/v1\/agent\/members$/, members],
    ['GET', /^\/v1\/operator\/autopilot\/health$/, autopilot],
  ];
}
