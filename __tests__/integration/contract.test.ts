// The same expectations on the simulator and on real Nomad, so that the simulator cannot drift into a flattering fake.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';
import { LocalCluster, sleep } from '../../dev/cluster';
import { Workloads } from '../../dev/workloads';
import { Nomad } from '../../lib/clients/nomad';
import { UndiciTransport } from '../../lib/clients/undici-transport';
import { systemClock } from '../../lib/model/clock';
import { NOMAD_VERSIONS } from '../support/real';
import { failedDiskCopy, jobActions, pinnedCopy } from '../support/simulator/contract/data';
import { agentRestart, parking, powerCut } from '../support/simulator/contract/parking';
import { cordonedNode, listsAndProbes, surgeAndStop, variables } from '../support/simulator/contract/scheduling';
import { type Case, NODES, simulate, type Stage } from '../support/simulator/contract/stage';
import { forcedBatch, halfDeployedSystemJob, serverLists, untidyService } from '../support/simulator/contract/untidy';
import { traitsOf } from '../support/simulator/nomad/versions';

const CASES: [string, Case][] = [
  ['variables compare and swap, and have limits', variables],
  ['node lists filter and page, and probes pass with ACLs off', listsAndProbes],
  ['a canary is planned, promoted and reverted, and its health is a latch', surgeAndStop],
  ['a cordoned node loses what is stopped or updated until it reopens', cordonedNode],
  ['parked work waits at its gate through a drain, and reports in its log', parking],
  ['a script outlives a restart of its agent', agentRestart],
  ['a script that a power cut ended is not repeated', powerCut],
  ['a paused or failed deployment leaves the old copies, and a group outside it gets no verdict', untidyService],
  [
    'a half deployed system job loses its old copies on cordoned nodes, and returns as its newest version',
    halfDeployedSystemJob,
  ],
  ['batch work that a drain forces is not placed again, and a dry run counts the nodes that suit a job', forcedBatch],
  ['the servers are listed by their peers, members and autopilot', serverLists],
  ['a pin is an update in place, and its copy waits for its node beyond the progress deadline', pinnedCopy],
  ['an action gives its output and exit code, on a cordoned node too', jobActions],
  ['a migrating disk is copied, and silently not if it holds a socket', failedDiskCopy],
];

describe.each(NOMAD_VERSIONS)('Nomad %s', (nomadVersion) => {
  describe('simulated', () => {
    test.each(CASES)('%s', (_, play) => simulate(nomadVersion, play));
  });

  describe('real', () => {
    const transport = new UndiciTransport({});
    const outcomes = new Map<Case, PromiseSettledResult<void>>();
    let cluster: LocalCluster | undefined;

    // The cases mostly wait, so they run side by side, each on nodes of its own.
    beforeAll(async () => {
      // A restart must not outlast the heartbeat, however busy this machine is.
      const serverConfig = 'server { heartbeat_grace = "2m" }';
      cluster = await LocalCluster.start({ nomadVersion, clients: NODES, serverConfig });
      const stage = stageOn(cluster, new Nomad({ address: cluster.address, transport }, systemClock));
      const settled = await Promise.allSettled(CASES.map(([, play]) => play(stage)));
      CASES.forEach(([, play], i) => outcomes.set(play, settled[i]!));
    });
    afterAll(() => Promise.all([transport.close(), cluster?.stop()]));

    test.each(CASES)('%s', (_, play) => {
      const outcome = outcomes.get(play);
      if (outcome?.status === 'rejected') throw outcome.reason;
      expect(outcome?.status).toBe('fulfilled');
    });
  });
});

function stageOn(cluster: LocalCluster, nomad: Nomad): Stage {
  const work = new Workloads(cluster);
  return {
    legacy: cluster.nomadVersion.startsWith('1.6.'),
    traits: traitsOf(cluster.nomadVersion),
    nomad,
    api: cluster.api,
    nodeId: (name) => cluster.client(name).id,
    service: (id, options) => work.service(id, options),
    system: (id, options) => work.system(id, options),
    batch: (id, options) => work.batch(id, options),
    sicken: (job) => work.inject(job, 'sick'),
    putOnDisk: ({ id, nodeId }, name, kind) => {
      const { dir } = NODES.map((node) => cluster.client(node.name)).find((each) => each.id === nodeId)!;
      const cwd = join(dir, 'data', 'alloc', id, 'alloc', 'data');
      if (kind === 'file') return writeFileSync(join(cwd, name), 'rows');
      // The whole path is too long for a socket. A process that exits at once leaves its socket behind.
      execaSync(process.execPath, ['-e', 'net.createServer().listen(process.argv[1], process.exit)', name], { cwd });
    },
    restartAgent: (name) => cluster.restartAgent(name, { graceful: false }),
    powerCycle: (name) => cluster.powerCut(name).then(() => cluster.startAgent(name)),
    sleep,
  };
}
