// The last report of a revision, held against what the tasks themselves recorded.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { RunReport } from '../../lib/model/events';
import { spawnCli } from '../support/cli';
import { useCluster, waitFor } from '../support/real';
import { apply, command, maintenance, NAME, nodeNames, QUICK } from '../support/runs';

const real = useCluster({ clients: 3 });

test('after a failure, a retry and a kill, the page has every move, gap and turn', async () => {
  const { cluster, work } = real;
  await work.deployAll([
    { job: work.service('solo', QUICK), on: ['node-1'] },
    { job: work.service('web', { ...QUICK, count: 3 }), on: nodeNames(3) },
  ]);
  const [broken, page, json] = ['broken', 'run.html', 'run.json'].map((name) => join(work.dir, name)) as [
    string,
    string,
    string,
  ];
  writeFileSync(broken, '');
  const script = work.script({
    body: `sleep 2; if [ -e ${broken} ] && [ "$MAINTENANCE_NODE_NAME" = node-2 ]; then record script-end 7; exit 7; fi`,
  });
  const policy = { surge: 'none', cordon: 'wave', maxUnavailable: 1, overlap: false, rebalance: false };
  const manifest = maintenance(nodeNames(3), { script }, { policy });

  await apply(cluster, manifest, 1);
  rmSync(broken);
  await command(cluster, ['retry', NAME]);
  const before = work.log.runs().length;
  const killed = spawnCli(cluster, ['apply', manifest, '--yes'], { env: { NOMAD_MAINTENANCE_LEASE: '1s' } });
  await waitFor('another script', () => work.log.runs().length > before);
  killed.signal('SIGKILL');
  await killed.done;
  await command(cluster, ['apply', manifest, '--yes', '--report', page, '--report', json]);

  const html = readFileSync(page, 'utf8');
  const { turns, services } = (JSON.parse(readFileSync(json, 'utf8')) as RunReport).story!;
  const [runs, moves] = [work.log.runs(), work.log.movesPerJob()];
  expect(turns.map(({ name, exitCode = 0 }) => [name, exitCode])).toEqual(runs.map((run) => [run.node, run.exitCode]));
  turns.forEach(({ steps }, i) => {
    const job = steps!.filter(({ step }) => step === 'job');
    expect(job[0]!.startedAt).toBeLessThanOrEqual(runs[i]!.start);
    expect(job[0]!.startedAt).toBeGreaterThan(runs[i - 1]?.end ?? 0);
    expect(job.at(-1)!.endedAt! + 100).toBeGreaterThanOrEqual(runs[i]!.end!);
    expect(job.at(-1)!.endedAt).toBeLessThan(runs[i + 1]?.start ?? Date.now());
  });
  expect(html).toContain(`${moves.solo! + moves.web!} moves, 1 failure in all`);
  expect(html).toContain('failed once before');

  const copies = work.log.instances('solo');
  const { gaps } = services.find(({ job }) => job === 'default/solo')!;
  expect([gaps.length, copies.length - 1]).toEqual([moves.solo, moves.solo]);
  gaps.forEach(({ startedAt, endedAt }, i) => {
    expect(startedAt).toBeGreaterThan(copies[i]!.start);
    expect(startedAt).toBeLessThan(copies[i + 1]!.start);
    expect(endedAt).toBeGreaterThan(copies[i + 1]!.start);
    expect(endedAt).toBeLessThan(copies[i + 1]!.end ?? Date.now());
  });
  expect(html).toMatch(gaps.length === 1 ? /none healthy for / : new RegExp(`none healthy ${gaps.length} times`));
});
