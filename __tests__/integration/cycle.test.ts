// Asking first, running without a drain, gates and rebalancing, on real Nomad.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { runCli } from '../support/cli';
import { FIRING, startPrometheus } from '../support/prometheus';
import { useCluster, waitFor } from '../support/real';
import {
  apply,
  closedNodes,
  command,
  drain,
  exits,
  leftovers,
  maintenance,
  NAME,
  nodeNames,
  onceEach,
  QUICK,
  startApply,
} from '../support/runs';

const THREE = nodeNames(3);
const real = useCluster();

test('unless spares a node, prepare runs beside the work, and a full node is asked after its drain', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('web', { ...QUICK, count: 2 }), nodeNames(2));
  await work.deploy(work.service('big', { ...QUICK, memory: 3700 }), ['node-3']);
  const closed = work.watchEligibility();
  const job = { script: work.script(), unless: 'test $MAINTENANCE_NODE_NAME = node-1', prepare: 'echo downloading' };

  const output = await apply(cluster, maintenance(THREE, job, { policy: { rebalance: false } }));

  expect(output).toMatch(
    /node-1, node-2, node-3 may turn out to need nothing.*beside the work on node-3, so they run there after the drain/s,
  );
  expect(output).toMatch(
    /node-2 prepare \| downloading.*node-2: moving \d cop.*node-3: moving \d cop.*node-3 prepare \| downloading/s,
  );
  expect(output).toMatch(/node-1: done.*it needed nothing/);
  expect([work.log.runsPerNode(), (await closed.stop()).everIneligible]).toEqual([
    onceEach(['node-2', 'node-3']),
    ['node-2', 'node-3'],
  ]);
  expect([work.log.aliveDuringScripts(), await leftovers(cluster)]).toEqual([[], []]);
});

test('with aheadAtOnce: 2, two of three nodes prepare at once, and never all', async () => {
  const { cluster, work } = real;
  // Long enough that a third script, if it were let in, would start before the first ends.
  const prepare = work.script({ seconds: 5 });

  await apply(cluster, maintenance(THREE, { script: 'true', prepare, aheadAtOnce: 2 }));

  const runs = work.log.runs();
  const atOnce = runs.map((run) => runs.filter(({ start, end = Infinity }) => start <= run.start && run.start < end));
  expect([work.log.runsPerNode(), Math.max(...atOnce.map(({ length }) => length))]).toEqual([onceEach(THREE), 2]);
  expect(await leftovers(cluster)).toEqual([]);
});

test('a prepare that fails evicts nothing', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('web', QUICK), ['node-1']);

  const output = await apply(
    cluster,
    maintenance(['node-1'], { script: work.script(), prepare: 'echo the lock is held; exit 100' }),
    1,
  );

  expect(output).toMatch(/\| the lock is held.*node-1 failed: prepare exited with code 100/s);
  await command(cluster, ['release', NAME]);
  expect([work.log.movesPerJob(), work.log.runs(), await leftovers(cluster)]).toEqual([{ web: 0 }, [], []]);
});

test('drain: false runs the job beside the work, and cordons nothing', async () => {
  const { cluster, work } = real;
  await work.deployAll([
    { job: work.service('web', { ...QUICK, count: 3 }), on: THREE },
    { job: work.system('logs', QUICK) },
  ]);
  const closed = work.watchEligibility();

  await apply(cluster, maintenance(THREE, { script: work.script() }, { drain: false, policy: { maxUnavailable: 2 } }));

  expect([work.log.runsPerNode(), work.log.movesPerJob()]).toEqual([onceEach(THREE), { web: 0, logs: 0 }]);
  expect([(await closed.stop()).everIneligible, await leftovers(cluster)]).toEqual([[], []]);
});

describe('exec', () => {
  const exec = async (code: number, ...args: string[]) => {
    const result = await runCli(real.cluster, ['exec', '--yes', ...args]);
    expect([result.code, result.code === code ? '' : result.output]).toEqual([code, '']);
    return result.stdout;
  };

  test('its arguments arrive as given, and equal output stands together', async () => {
    const words = ['', "it's", '$HOME', '${node.unique.name}', '{{ env "X" }}', '--yes', 'a\r\nb', '*', 'é'];
    const { nodes } = JSON.parse(await exec(0, 'node-1', '--format', 'json', '--', 'printf', '[%s]', ...words));
    expect(nodes).toMatchObject([
      { name: 'node-1', result: 'done', exitCode: 0, output: words.map((word) => `[${word}]`).join('') },
    ]);

    const script = 'case $MAINTENANCE_NODE_NAME in *2) echo odd >&2; exit 3;; *) echo same;; esac';
    expect(await exec(1, '--all', '--', 'sh', '-c', script)).toBe(
      'node-1, node-3: exit code 0\n  same\n\nnode-2: exit code 3\n  odd\n\n2 nodes done, 1 node failed\n',
    );
    expect([await leftovers(real.cluster), await real.cluster.api('/v1/vars')]).toEqual([[], []]);
  });

  test('it reports a node that is down, full, cordoned or held, and one that takes too long', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('big', { ...QUICK, memory: 4000 }), ['node-1']);
    await cluster.addClient();
    await cluster.addClient();
    await apply(cluster, drain(['node-4']));
    await cluster.setEligible('node-2', false);
    await cluster.powerCut('node-3');

    const output = await exec(1, '--all', '--timeout', '25s', '--', 'sleep', '60');

    expect(output).toMatch(
      /node-1: skipped: it is too full.*node-2: skipped: it is cordoned.*node-3: (skipped|unknown).*node-4: skipped: the run test-run holds it.*node-5: failed: the command did not end in 25s/s,
    );
    expect(await leftovers(cluster)).toEqual(['cordon node-2', 'cordon node-4']);
  });

  test('without --yes it shows the nodes, and runs nothing unasked', async () => {
    expect(await command(real.cluster, ['exec', '--all', '--', 'true'], 2)).toMatch(
      /runs true on 3 nodes: node-1, node-2, node-3.*no terminal to ask on/s,
    );
  });
});

test('an alert that fires in mid-roll stops it, and it goes on when the alert ends', async () => {
  const { cluster, work } = real;
  const prometheus = await startPrometheus(cluster);
  const go = join(work.dir, 'go');
  const withQuery = (query: string, timeout = '1m') =>
    maintenance(
      THREE,
      { script: work.script({ waitForFile: go }) },
      { policy: { checks: [{ name: 'alerts', timeout, prometheus: { address: prometheus.address, query } }] } },
    );
  expect(await apply(cluster, withQuery('up{'), 2)).toMatch(
    /Prometheus rejects its query: .*parse error.*nothing was changed/s,
  );

  const running = startApply(cluster, withQuery(FIRING));
  await waitFor('the first script', () => work.log.runs().length > 0);
  await prometheus.setAlert(true);
  writeFileSync(go, '');
  await running.waitForLine(/the check alerts fails: .*ErrorsHigh/);
  expect([work.log.runs().length, await closedNodes(cluster)]).toEqual([1, []]);
  await prometheus.setAlert(false);
  await exits(0, running);
  expect(work.log.runsPerNode()).toEqual(onceEach(THREE));

  await prometheus.running.killAll();
  expect(await apply(cluster, { ...withQuery(FIRING, '2s'), revision: '2' }, 1)).toMatch(
    /the check alerts has not passed in 2s: it gives no answer/,
  );
  expect(work.log.runs()).toHaveLength(3);
});

test("a command or a URL can be a check, and a check's token is sent and never shown", async () => {
  const { cluster } = real;
  const server = createServer(({ url, headers }, response) =>
    url === '/well'
      ? response.end()
      : response.writeHead(400).end(JSON.stringify({ status: 'error', error: `not with ${headers.authorization}` })),
  ).unref();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const drainWith = (code: number, ...flags: string[]) =>
    command(cluster, ['drain', 'node-1', '--yes', '--check-timeout', '1s', ...flags], code, {
      env: { ALERTS_TOKEN: 'very-secret-token' },
    });
  const prometheus = ['--check-prometheus', 'a=up', '--prometheus-address', address, '--prometheus-token-env'];

  expect(await drainWith(2, ...prometheus, 'ALERTS_TOKEN')).toContain('not with Bearer [redacted]');
  expect(await drainWith(2, ...prometheus, 'UNSET')).toContain('UNSET, which is not set');
  expect(await drainWith(1, '--check-command', 'a=echo too hot; false')).toMatch(/exits with code 1\n +\| too hot/);
  expect(await drainWith(1, '--check-http', `a=${address}/ill`)).toContain('answers 400');
  expect(await closedNodes(cluster)).toEqual([]);
  await drainWith(0, '--check-http', `a=${address}/well`, '--check-command', 'b=true');
  server.close();
});

test('a blackout, an approval and a pause each stop a run with exit 3', async () => {
  const { cluster, work } = real;
  const go = join(work.dir, 'go');
  const script = work.script({
    body: `[ $MAINTENANCE_NODE_NAME != node-2 ] || until [ -e ${go} ]; do sleep 0.1; done`,
  });
  const always = [
    { start: '00:00', end: '12:00' },
    { start: '12:00', end: '00:00' },
  ];
  const manifest = (more = {}) =>
    maintenance(THREE, { script }, { policy: { canaryNodes: 1, approval: 'canary', window: always, ...more } });
  expect(await apply(cluster, manifest({ blackouts: [{ from: '2020-01-01', to: '2120-01-01' }] }), 3)).toContain(
    'paused: no node starts in the blackout',
  );
  expect(await apply(cluster, manifest(), 3)).toContain('paused: it needs an approval after the canary nodes');

  await command(cluster, ['resume', NAME], 0, { env: { GITHUB_ACTOR: 'grace' } });
  const running = startApply(cluster, manifest());
  await waitFor('the second script', () => work.log.runs().length === 2);
  await command(cluster, ['pause', NAME]);
  writeFileSync(go, '');

  expect(await exits(3, running)).toContain('has paused it');
  expect(await command(cluster, ['status', NAME])).toMatch(/paused by .*approved after the canary nodes by grace@/s);
  expect([work.log.runs().length, await leftovers(cluster)]).toEqual([2, []]);
  await command(cluster, ['resume', NAME]);
  await apply(cluster, manifest());
  expect(work.log.runsPerNode()).toEqual(onceEach(THREE));
});

test('rebalance spreads out what a roll has bunched, with no gap', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('web', { ...QUICK, count: 3 }), THREE);

  expect(await apply(cluster, maintenance(THREE, { script: 'true' }, { policy: { rebalance: true } }))).toContain(
    'rebalanced default/web',
  );

  expect(
    work.log
      .alive('web')
      .map(({ node }) => node)
      .sort(),
  ).toEqual(THREE);
  expect([work.log.fewestServing('web'), await leftovers(cluster)]).toEqual([2, []]);
});
