// The built command's HTML page, of a plan and a run on real Nomad.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { useCluster } from '../support/real';
import { command, maintenance, nodeNames, QUICK } from '../support/runs';

const real = useCluster({ clients: 2 });

test('the pages of a plan and its run show the script, each node, its log and the moved service', async () => {
  const { cluster, work } = real;
  await work.deploy(work.service('web', { ...QUICK, count: 2 }));
  const script = 'echo "<b>patched</b> $MAINTENANCE_NODE_NAME"';
  const manifest = maintenance(nodeNames(2), { script, env: { PASSWORD: 'value-of-the-password' } });
  const file = join(work.dir, 'run.html');

  const plan = await command(cluster, ['plan', manifest, '--format', 'html']);
  await command(cluster, ['apply', manifest, '--yes', '--report', file]);

  const report = readFileSync(file, 'utf8');
  expect(plan).toMatch(/^<!doctype html>.*&lt;b>patched.*env\.PASSWORD.*node-1.*node-2.*default\/web/s);
  expect(report).toMatch(
    /class="job".*&lt;\/b> node-1.*class="job".*&lt;\/b> node-2.*default\/web.*at least 1 of 2 healthy</s,
  );
  expect(plan + report).not.toContain('value-of-the-password');
});
