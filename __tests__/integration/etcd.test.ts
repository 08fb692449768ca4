// examples/nomad/etcd.nomad.hcl on four nodes that all have its volume, rolled with no policy while a client writes.
import { once } from 'node:events';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { type AllocationStub, isLive } from '../../dev/cluster';
import { freePort } from '../../dev/cluster/ports';
import { toolchain } from '../../dev/toolchain';
import { Member, startTraffic, type Traffic } from '../support/etcd';
import { copiesOf, deployExample, withNoPolicy } from '../support/jobspecs';
import { eventually, sleep, useCluster } from '../support/real';
import { apply, exits, leftovers, nodeNames, onceEach, specOf, startApply, VERBOSE } from '../support/runs';

const NODES = nodeNames(4);
const JOB = { ID: 'etcd', Namespace: 'default' };
const SHORT_LEASE = { env: { NOMAD_MAINTENANCE_LEASE: '3s' } };
const addressOf = (node: string) => `127.0.0.${101 + NODES.indexOf(node)}`;
const real = useCluster({
  clients: NODES.map((name) => ({ hostVolumes: ['etcd'], meta: { address: addressOf(name) } })),
});

let peerPort: number;
let members: Member[];
let traffic: Traffic | undefined;
let before: { ids: string[]; spec: object };

const copies = () => copiesOf(real.cluster, 'etcd');
const memberIds = () => Promise.all(members.map(async (member) => (await member.status()).id));

beforeEach(async () => {
  const { cluster } = real;
  for (const node of NODES) rmSync(join(cluster.volume(node, 'etcd'), 'member'), { recursive: true, force: true });
  const clientPort = await freePort();
  peerPort = await freePort();
  await deployExample(cluster, 'etcd', {
    bin: dirname(toolchain.program('etcd')),
    data_dir: cluster.volume('${node.unique.name}', 'etcd'),
    address: '${meta.address}',
    client_port: clientPort,
    peer_port: peerPort,
  });
  const homes = (await copies()).map(({ NodeName }) => NodeName).sort();
  members = homes.map((node) => new Member(node, `http://${addressOf(node)}:${clientPort}`));
  before = { ids: await memberIds(), spec: await specOf(cluster, JOB) };
  traffic = startTraffic(members);
}, 180_000);
afterEach(() => traffic?.stop(), 60_000);

function logOf({ ID, NodeName }: AllocationStub): string {
  return readFileSync(join(real.cluster.client(NodeName).dir, 'data/alloc', ID, 'alloc/logs/etcd.stderr.0'), 'utf8');
}

async function expectSafeRoll(): Promise<void> {
  const { cluster, work } = real;
  await traffic!.stop();
  const { serving, written } = traffic!;
  const homes = members.map(({ node }) => node);
  const all = await copies();

  expect(work.log.runsPerNode()).toEqual(onceEach(NODES));
  expect(all.map(({ NodeName }) => NodeName).sort()).toEqual([...homes, ...homes].sort());
  expect(NODES.filter((node) => readdirSync(cluster.volume(node, 'etcd')).length > 0)).toEqual(homes);
  expect(await memberIds()).toEqual(before.ids);

  expect(Math.min(...serving)).toBe(2);
  expect(written.length).toBeGreaterThan(100);
  for (const member of members) {
    const kept = new Set(await member.keys());
    expect(written.filter((key) => !kept.has(key))).toEqual([]);
  }

  // A leader also hands over by itself when it gets the signal, so only what it logged before that is the action's work.
  const signalled = all.filter((copy) => !isLive(copy)).map((copy) => logOf(copy).split('received signal'));
  const stops = signalled.filter((parts) => parts.length > 1);
  expect(stops.length).toBeGreaterThanOrEqual(2);
  expect(
    stops.filter(([, after]) => !after?.includes('skipped leadership transfer; local server is not leader')),
  ).toEqual([]);
  expect(stops.some(([earlier]) => earlier?.includes('leadership transfer finished'))).toBe(true);

  expect([await specOf(cluster, JOB), await leftovers(cluster)]).toEqual([before.spec, []]);
}

test('each member returns to its data, two always serve, the leader hands over, and no write is lost', async () => {
  await apply(real.cluster, withNoPolicy(NODES, real.work.script()));

  await expectSafeRoll();
});

test('that holds when the run is killed as a member hands over, and again while one waits for its node', async () => {
  const { cluster, work } = real;
  const gate = join(work.dir, 'gate');
  const { node: held } = members[1]!;
  const body = `[ "$MAINTENANCE_NODE_NAME" != ${held} ] || until [ -e ${gate} ]; do sleep 0.1; done`;
  const manifest = withNoPolicy(NODES, work.script({ body }));

  const first = startApply(cluster, manifest, SHORT_LEASE);
  await first.waitForLine('maintenance-before-stop in');
  await first.killAll();

  const second = startApply(cluster, manifest, SHORT_LEASE);
  await eventually(() => expect(work.log.runsPerNode()[held]).toBe(1), 90_000);
  await second.killAll();
  // With no run alive, only the pin keeps Nomad from using the spare node.
  await cluster.api('/v1/job/etcd/evaluate', { JobID: 'etcd' });
  await sleep(2000);
  expect((await copies()).filter(isLive)).toHaveLength(2);
  writeFileSync(gate, '');

  await apply(cluster, manifest);

  await expectSafeRoll();
});

test('with one member dead beforehand, the run takes no second until that one is back', async () => {
  const { cluster, work } = real;
  const roles = await Promise.all(members.map((member) => member.status()));
  // Not the leader, or the other two would stop serving while they vote.
  const dead = members.findLast((_, i) => !roles[i]?.leads)!;
  const victim = (await copies()).find(({ NodeName }) => NodeName === dead.node);
  const living = (await copies()).filter(({ ID }) => ID !== victim!.ID);
  await cluster.api(`/v1/client/allocation/${victim!.ID}/signal`, { Signal: 'SIGKILL', Task: 'etcd' });
  // It cannot start again while its port is taken.
  const squatter = createServer((socket) => socket.destroy()).unref();
  await eventually(() => once(squatter.listen(peerPort, addressOf(dead.node)), 'listening'));

  const running = startApply(cluster, withNoPolicy(NODES, work.script()), VERBOSE);
  try {
    await running.waitForLine(/wait.*etcd|etcd.*wait/);
    // Long enough for it to ask the members again.
    await sleep(8000);
    expect(await dead.serves()).toBe(false);
    const untouched = (await copies()).filter((copy) => copy.DesiredStatus === 'run' && copy.NodeName !== dead.node);
    expect(untouched.map(({ ID }) => ID)).toEqual(living.map(({ ID }) => ID));
  } finally {
    squatter.close();
  }

  await exits(0, running);
  await expectSafeRoll();
});
