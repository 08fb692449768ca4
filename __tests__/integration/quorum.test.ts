// Three hosts that are each a server and a client.
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../dev/cluster/wait';
import { useCluster } from '../support/real';
import { Reboots } from '../support/reboots';
import { exits, leftovers, maintenance, onceEach, QUICK, startApply } from '../support/runs';

const real = useCluster({ servers: 3, clients: 0, serversAreClients: true });

test('they are rolled with restarts, one at a time and the leader last, through the server that is away', async () => {
  const { cluster, work } = real;
  const names = cluster.clients.map(({ name }) => name);
  await work.deploy(work.service('web', { ...QUICK, count: 2 }));
  const leaderName = async () => {
    const address = await cluster.api<string>('/v1/status/leader');
    return cluster.servers.find(({ ports }) => address.endsWith(`:${ports.rpc}`))?.name;
  };
  const leader = await leaderName();
  const reboots = new Reboots(work.dir);
  const running = startApply(
    cluster,
    maintenance({ all: true }, { script: work.script(), ...reboots.job() }, { policy: { maxUnavailable: 2 } }),
  );

  const order: string[] = [];
  while (order.length < names.length) {
    const asked = () => names.filter((name) => reboots.count('asked', name) > 0 && !order.includes(name));
    await waitFor('a reboot', () => asked().length > 0).catch((error) =>
      Promise.reject(new Error(`${error}\n${running.output}`)),
    );
    const [name = '', ...others] = asked();
    const { Servers } = await cluster.api<{ Servers: { Healthy: boolean; Voter: boolean }[] }>(
      '/v1/operator/autopilot/health',
    );
    expect([others, Servers.map(({ Healthy, Voter }) => Healthy && Voter)]).toEqual([[], [true, true, true]]);
    await cluster.powerCut(name);
    await sleep(3000);
    expect(asked()).toEqual([name]);
    order.push(name);
    reboots.boot(name);
    await cluster.startAgent(name);
  }

  expect(await exits(0, running)).toContain(`${leader} (Nomad leader)`);
  expect(order.at(-1)).toBe(leader);
  expect(work.log.runsPerNode()).toEqual(onceEach(names));
  expect(await leftovers(cluster)).toEqual([]);
});
