import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { execa } from 'execa';
import { processesUnder } from '../../dev/cluster/processes';
import { mountsUnder } from '../../dev/cluster/sweep';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { eventually, NOMAD_VERSIONS, useCluster } from '../support/real';

// Leaves a task behind without its agent, which is the hardest kind to find.
const OWNER = `
const { LocalCluster } = require(${JSON.stringify(join(PROJECT_ROOT, 'dev/cluster'))});
const { Workloads } = require(${JSON.stringify(join(PROJECT_ROOT, 'dev/workloads'))});
LocalCluster.start({ clients: 1, nomadVersion: process.argv[1] }).then(async (cluster) => {
  const work = new Workloads(cluster);
  await work.deploy(work.system('orphan'));
  await cluster.stopAgent('node-1', { graceful: false });
  process.stdin.on('end', () => cluster.stop().then(() => console.log('stopped'))).resume();
  console.log(JSON.stringify({ dir: cluster.dir, task: work.log.alive()[0].pid }));
});
`;

test.each(['stop()', 'SIGINT', 'SIGKILL'] as const)('a cluster leaves nothing behind after %s', async (ending) => {
  const owner = execa(process.execPath, ['--require', 'tsx/cjs', '-e', OWNER, NOMAD_VERSIONS[0]!], {
    cwd: PROJECT_ROOT,
    stderr: 'inherit',
    reject: false,
  });
  try {
    const lines = createInterface(owner.stdout)[Symbol.asyncIterator]();
    const { dir, task } = JSON.parse((await lines.next()).value);
    expect(processesUnder(dir)).toContain(task);
    const exited = once(owner, 'exit');
    const expectNothingLeft = () => {
      expect(processesUnder(dir)).toEqual([]);
      expect(mountsUnder(dir)).toEqual([]);
      expect(existsSync(dir)).toBe(false);
    };

    if (ending === 'stop()') {
      owner.stdin.end();
      expect((await lines.next()).value).toBe('stopped');
      expectNothingLeft();
    } else {
      owner.kill(ending);
      await eventually(expectNothingLeft);
    }
    await exited;
  } finally {
    owner.kill('SIGKILL');
  }
});

describe.each(NOMAD_VERSIONS)('clients of Nomad %s that share a host', (nomadVersion) => {
  const real = useCluster({ nomadVersion, clients: 2 });

  test('keep their tasks when an agent restarts, and lose only their own in a power cut', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web', { count: 2, check: 'nomad' }), ['node-1', 'node-2']);
    const probe = work.probe('web');

    await cluster.restartAgent('node-1');
    expect((await probe.stop()).fewestServing).toBe(2);

    await cluster.powerCut('node-1');
    await eventually(() => expect(work.log.alive().map(({ node }) => node)).not.toContain('node-1'));
    expect(work.log.alive()[0]?.node).toBe('node-2');
  });

  test('are all back, and empty, after a reset', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('slow', { stopDelay: 1 }), ['node-2']);
    await cluster.setEligible('node-2', false);
    await cluster.stopAgent('node-1');

    await cluster.reset();

    const open = { Status: 'ready', SchedulingEligibility: 'eligible' };
    expect(await cluster.nodes()).toMatchObject([open, open]);
    expect(await cluster.api('/v1/jobs')).toEqual([]);
    expect(work.log.alive()).toEqual([]);
  });
});
