// Finds the servers of Nomad and Consul, and which clients share their machines.
import type { Nomad } from '../clients/nomad';
import { addressOf, type Member, type RaftState } from '../clients/raft';
import { eachAtOnce } from '../model/async';
import type { Node } from '../model/cluster';
import type { Quorum, Server, System } from '../model/quorum';
import type { ConsulView } from './consul-view';
import type { View } from './view';

interface Source {
  readonly nomad: Nomad;
  readonly view: View;
  readonly consul?: ConsulView;
}

export async function readQuorums({ nomad, view, consul }: Source): Promise<Quorum[]> {
  const ofNomad = async (): Promise<Quorum> => {
    const [raft, members] = await Promise.all([nomad.raft.read(), nomad.members()]);
    // The gossip pool has the servers of every region.
    const region = members.find((member) => raft.peers.includes(addressOf(member)))?.region;
    const own = members.filter((member) => member.region === region);
    return quorumOf(
      'Nomad',
      raft,
      own,
      own.map((member) => clientBeside(view, member)),
    );
  };
  const ofConsul = async (through: ConsulView): Promise<Quorum> => {
    const [raft, members] = await Promise.all([through.client.raft.read(), through.client.members()]);
    const ids = await eachAtOnce(members, ({ name }) => through.nodeIds(name));
    const clients = ids.map((each) => newest(each.flatMap((id) => view.nodes.get(id) ?? [])));
    return quorumOf('Consul', raft, members, clients);
  };
  return Promise.all([ofNomad(), ...(consul ? [ofConsul(consul)] : [])]);
}

function quorumOf(
  system: System,
  { peers, leader, autopilot }: RaftState,
  members: readonly Member[],
  clients: readonly (Node | undefined)[],
): Quorum {
  const server = (address: string, name: string, alive: boolean, client?: Node): Server => ({
    name,
    nodeId: client?.id,
    leader: address === leader,
    voter: peers.includes(address) && (autopilot?.get(address)?.Voter ?? true),
    healthy: alive && (!autopilot || Boolean(autopilot.get(address)?.Healthy)),
  });
  const strangers = peers.filter((peer) => !members.some((member) => addressOf(member) === peer));
  const servers = [
    ...members.map((member, i) => server(addressOf(member), member.name, member.alive, clients[i])),
    ...strangers.map((address) => server(address, address, autopilot !== undefined)),
  ];
  return { system, servers, byAutopilot: autopilot !== undefined };
}

/** One agent in both roles has one name. Two agents on a machine have one address, if no other client has that too. */
function clientBeside(view: View, { name, host }: Member): Node | undefined {
  const named = view.nodesNamed(name);
  if (named.length > 0) return newest(named);
  const there = [...view.nodes.values()].filter((node) => node.address === host);
  return there.every((node) => node.name === there[0]?.name) ? newest(there) : undefined;
}

/** A machine that lost its state has a dead twin. */
const newest = (nodes: readonly Node[]): Node | undefined => nodes.toSorted((a, b) => b.createIndex - a.createIndex)[0];
