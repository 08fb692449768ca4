// Getting the job onto a node that others keep full, or on which Nomad cannot set a task up.
import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { useCluster, waitFor } from '../support/real';
import { apply, exits, leftovers, maintenance, nodeNames, onceEach, startApply } from '../support/runs';

const TWO = nodeNames(2);
const real = useCluster({ clients: 2, clientDefaults: { memory: 1000 } });

test('nodes that a queue of dispatched jobs keeps full are patched, and no batch work is killed', async () => {
  const { cluster, work } = real;
  await cluster.api('/v1/jobs', { Job: { ...work.batch('queue', { memory: 500, seconds: 4 }), ParameterizedJob: {} } });
  const waiting = async () => (await cluster.api<unknown[]>('/v1/evaluations?status=blocked')).length;
  const fill = async () => {
    for (let n = await waiting(); n < 12; n++) await cluster.api('/v1/job/queue/dispatch', {});
  };
  await waitFor('both nodes to be full', async () => (await fill(), work.log.alive().length === 4));
  let over = false;

  const patched = apply(cluster, maintenance(TWO, { script: work.script() })).finally(() => (over = true));
  await Promise.all([patched, waitFor('the run to end', async () => (await fill(), over), 180_000)]);

  expect([work.log.runsPerNode(), work.log.aliveDuringScripts()]).toEqual([onceEach(TWO), []]);
  expect(work.log.instances().filter(({ end, finished }) => end !== undefined && !finished)).toEqual([]);
  const queued = (await cluster.allocations()).filter(({ JobID }) => JobID.startsWith('queue/'));
  expect(queued.filter(({ DesiredStatus }) => DesiredStatus !== 'run')).toEqual([]);
  expect(await leftovers(cluster)).toEqual([]);
});

describe('where Nomad cannot make the folder of a task', () => {
  const folder = () => join(real.cluster.client('node-1').dir, 'data', 'alloc');
  let broken = false;
  function mend(): void {
    if (!broken) return;
    rmSync(folder());
    renameSync(`${folder()}.away`, folder());
    broken = false;
  }
  beforeEach(() => {
    renameSync(folder(), `${folder()}.away`);
    writeFileSync(folder(), '');
    broken = true;
  });
  afterEach(mend);

  test("the node fails with Nomad's own message", async () => {
    const { cluster, work } = real;

    const output = await apply(cluster, maintenance(['node-1'], { script: work.script() }), 1);

    expect([output, work.log.runs()]).toEqual([expect.stringMatching(/node-1 failed.*not a directory/), []]);
  });

  test('the job runs once if a later try works', async () => {
    const { cluster, work } = real;
    const running = startApply(cluster, maintenance(['node-1'], { script: work.script() }));
    await waitFor('a failure', () => running.output.includes('not a directory'));

    mend();

    await exits(0, running);
    expect([work.log.runsPerNode(), await leftovers(cluster)]).toEqual([{ 'node-1': 1 }, []]);
  });
});
