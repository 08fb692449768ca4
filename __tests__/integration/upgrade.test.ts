import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Running, writeManifest } from '../support/cli';
import { useRelease } from '../support/earlier-releases';
import { useCluster, waitFor } from '../support/real';
import { command, exits, leftovers, maintenance, nodeNames, onceEach, QUICK } from '../support/runs';

const built = useRelease('fccfb64', 'command');
const real = useCluster({ clients: 3 });

test('a plan that the first release saved, and was killed in the middle of, is carried to its end', async () => {
  const { cluster, work } = real;
  await work.deployAll([
    { job: work.service('web', { ...QUICK, count: 2 }), on: nodeNames(2) },
    { job: work.system('agent') },
  ]);
  const [go, plan] = [join(work.dir, 'go'), join(work.dir, 'plan.json')];
  const script = work.script({ waitForFile: go });
  const manifest = writeManifest(cluster, maintenance(nodeNames(2), { script }, { policy: { cordon: 'group' } }));
  const old = (...args: string[]) =>
    new Running(cluster, process.execPath, [built(), ...args], { env: { NOMAD_MAINTENANCE_LEASE: '1s' } });
  await exits(0, old('plan', manifest, '--out', plan));
  const running = old('apply', manifest, '--plan', plan, '--yes');
  await running.waitForLine('maintaining node-1');
  await running.killAll();
  writeFileSync(go, '');
  await waitFor('the script', () => work.log.runs()[0]?.end);

  await command(cluster, ['apply', manifest, '--plan', plan, '--yes']);

  expect(work.log.runsPerNode()).toEqual(onceEach(nodeNames(2)));
  expect(work.log.aliveDuringScripts()).toEqual([]);
  expect(work.log.alive('agent')).toHaveLength(3);
  expect(await leftovers(cluster)).toEqual([]);
});
