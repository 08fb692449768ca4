// The database and the queue worker of docs/job-owners.md, and what that page says an owner will see.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { isLive } from '../../dev/cluster';
import { freePort } from '../../dev/cluster/ports';
import { PROJECT_ROOT, toolchain } from '../../dev/toolchain';
import { Running, spawnCli } from '../support/cli';
import { read } from '../support/examples';
import { copiesOf, deployExample, submitExample, type Variables, withNoPolicy } from '../support/jobspecs';
import { eventually, sleep, useCluster } from '../support/real';
import {
  apply,
  closedNodes,
  exits,
  followApply,
  leftovers,
  nodeNames,
  onceEach,
  specOf,
  startApply,
} from '../support/runs';

const PAGE = 'docs/job-owners.md';
const NODES = nodeNames(2);
const [HOME = '', SPARE = ''] = NODES;
const DATABASE = { ID: 'database', Namespace: 'default' };
const real = useCluster({ clients: NODES.length, clientDefaults: { hostVolumes: ['database'] } });

let port: number;
const bin = () => dirname(toolchain.program('redis-server'));
const blockOf = (language: string) => new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'ms').exec(read(PAGE))?.[1] ?? '';
const hostsOf = async (job: string) => (await copiesOf(real.cluster, job)).map(({ NodeName }) => NodeName).sort();

async function redis(...args: string[]): Promise<string> {
  const { stdout } = await execa(join(bin(), 'redis-cli'), ['-e', '-p', String(port), ...args]);
  return stdout.trim();
}

/** A daily window between these hours from now. */
function windowIn(from: number, to: number): string {
  const time = (hours: number) => new Date(Date.now() + hours * 3600_000).toISOString().slice(11, 16);
  return `${time(from)}-${time(to)}`;
}

const databaseVariables = (more: Variables): Variables => ({
  bin: bin(),
  data_dir: real.cluster.volume('${node.unique.name}', 'database'),
  port,
  ...more,
});

async function deployDatabase(more: Variables = { window: windowIn(-1, 1) }): Promise<void> {
  const { cluster } = real;
  for (const node of NODES) {
    const volume = cluster.volume(node, 'database');
    for (const file of readdirSync(volume)) rmSync(join(volume, file), { recursive: true });
  }
  port = await freePort();
  await cluster.setEligible(SPARE, false);
  await deployExample(cluster, 'database', databaseVariables(more));
  await cluster.setEligible(SPARE, true);
}

describe('the database', () => {
  test('check shows its terms as the page does', async () => {
    await deployDatabase({});

    const [, ...words] = blockOf('sh').trim().split(' ');
    const plan = await exits(0, spawnCli(real.cluster, words, { cwd: join(PROJECT_ROOT, 'examples/nomad') }));

    expect(blockOf('text')).toContain('states terms');
    for (const excerpt of blockOf('text').split('...\n')) expect(plan).toContain(excerpt);
  });

  test('outside its window the run does the other node, and pauses', async () => {
    const { cluster, work } = real;
    await deployDatabase({ window: windowIn(3, 4) });

    await apply(cluster, withNoPolicy(NODES, work.script()), 3);

    expect(work.log.runsPerNode()).toEqual(onceEach([SPARE]));
    expect(await copiesOf(cluster, 'database')).toMatchObject([{ DesiredStatus: 'run', ClientStatus: 'running' }]);
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('it finishes a backup first, waits for its own node, and finds its data', async () => {
    const { cluster, work } = real;
    await deployDatabase();
    const spec = await specOf(cluster, DATABASE);
    await redis('mset', 'a', '1', 'b', '2');
    // Six seconds for each key.
    await redis('config', 'set', 'rdb-key-save-delay', '6000000');
    await redis('bgsave');
    // A backup that is cut short leaves no such file, and with no save points neither does a shutdown.
    await redis('config', 'set', 'save', '');

    const [, tryIt = ''] = /`nomad (action [^`]+)`/.exec(read(PAGE)) ?? [];
    const outputs = await Promise.all([
      exits(1, new Running(cluster, toolchain.nomad(cluster.nomadVersion), tryIt.split(/\s+/))),
      exits(0, followApply(cluster, withNoPolicy([HOME], work.script()))),
    ]);

    for (const output of outputs) expect(output).toContain('a backup is being written');
    expect(readdirSync(cluster.volume(HOME, 'database'))).toContain('dump.rdb');
    expect(work.log.runsPerNode()).toEqual(onceEach([HOME]));
    expect([await hostsOf('database'), await redis('mget', 'a', 'b')]).toEqual([[HOME, HOME], '1\n2']);
    expect([await specOf(cluster, DATABASE), await leftovers(cluster)]).toEqual([spec, []]);
  });

  test('a deploy while it waits drops the pin, and the run halts and says so', async () => {
    const { cluster, work } = real;
    await deployDatabase();
    const gate = join(work.dir, 'gate');
    const running = startApply(cluster, withNoPolicy([HOME], work.script({ waitForFile: gate })));
    await eventually(() => expect(work.log.runsPerNode()).toEqual(onceEach([HOME])), 60_000);
    // The page tells owners to look for this name.
    expect(JSON.stringify(await specOf(cluster, DATABASE))).toContain('nomad-maintenance-pin');
    expect((await copiesOf(cluster, 'database')).filter(isLive)).toEqual([]);

    await submitExample(cluster, 'database', databaseVariables({ window: windowIn(-1, 1) }));

    await running.waitForLine('has dropped the pin');
    writeFileSync(gate, '');
    await exits(1, running);
    await eventually(async () => expect(await hostsOf('database')).toEqual(NODES));
  });
});

test('the worker finishes its item before it stops, while its replacement takes the next', async () => {
  const { cluster, work } = real;
  await deployDatabase();
  const [handler, log, gate] = ['handler', 'items', 'gate'].map((name) => join(work.dir, name)) as [
    string,
    string,
    string,
  ];
  const script = `#!/bin/sh
echo "start $1 $NOMAD_ALLOC_ID" >>${log}
[ "$1" != long ] || until [ -e ${gate} ]; do sleep 0.1; done
echo "end $1 $NOMAD_ALLOC_ID" >>${log}
`;
  writeFileSync(handler, script, { mode: 0o755 });
  const items = () => (existsSync(log) ? readFileSync(log, 'utf8').trim().split('\n') : []);
  await cluster.setEligible(HOME, false);
  await deployExample(cluster, 'worker', { bin: bin(), redis: `redis://127.0.0.1:${port}`, handler });
  await cluster.setEligible(HOME, true);
  const [old] = await copiesOf(cluster, 'worker');
  await redis('rpush', 'queue', 'long', 'short');
  await eventually(() => expect(items()).toHaveLength(1));

  const running = startApply(cluster, withNoPolicy([SPARE], work.script()));
  await running.waitForLine('maintenance-before-stop in');
  // Longer than its kill_timeout, which is all that Nomad alone would give it.
  await sleep(6000);
  expect([work.log.runs(), await closedNodes(cluster)]).toEqual([[], [SPARE]]);
  writeFileSync(gate, '');
  await exits(0, running);

  const [fresh] = (await copiesOf(cluster, 'worker')).filter(isLive);
  expect(fresh?.NodeName).toBe(HOME);
  expect(items()).toEqual([
    `start long ${old?.ID}`,
    `start short ${fresh?.ID}`,
    `end short ${fresh?.ID}`,
    `end long ${old?.ID}`,
  ]);
  expect([work.log.runsPerNode(), await leftovers(cluster)]).toEqual([onceEach([SPARE]), []]);
});
