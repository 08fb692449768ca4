// A patch fails on its third node, is taken back, and is then mended.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { useCluster } from '../support/real';
import { command, leftovers, nodeNames, QUICK } from '../support/runs';
import { CdktfProject, exited, installPackage, moduleSource, RootModule } from '../support/stack';

const real = useCluster({ clients: 4 });
const SECRET = 'a-secret-for-the-mirror';

interface Setup {
  readonly revision: string;
  readonly state: string;
  readonly job: Record<string, unknown>;
}

function byCdktf() {
  const project = new CdktfProject(real.cluster);
  return ({ job, ...rest }: Setup) => {
    project.write(`new lib.Maintenance(stack, 'monthly', {
      name: 'cdktf',
      nodes: new lib.NodeGroup(stack, 'workers', { all: true }),
      job: new lib.MaintenanceJob(stack, 'patch', ${JSON.stringify(job)}),
      ...${JSON.stringify(rest)},
    });`);
    return project.deploy();
  };
}

function byModule() {
  const root = new RootModule(real.cluster, installPackage(join(real.cluster.dir, 'package')), 'terraform');
  return async ({ revision, state, job }: Setup) => {
    await root.write(`module "monthly" {
      source   = "${moduleSource('maintenance')}"
      name     = "module"
      nodes    = { all = true }
      revision = "${revision}"
      state    = "${state}"
      job      = ${JSON.stringify(job)}
    }`);
    return root.apply();
  };
}

test.each([
  ['cdktf', byCdktf],
  ['module', byModule],
])('through %s, an undo takes just the nodes that the patch reached, once', async (name, deployer) => {
  const { cluster, work } = real;
  await work.deploy(work.service('web', { count: 2, ...QUICK }));
  const deploy = deployer();
  const log = join(work.dir, 'scripts');
  const noting = (word: string) => `echo "${word} $MAINTENANCE_NODE_NAME" >>${log}`;
  const ran = (word: string) =>
    [...readFileSync(log, 'utf8').matchAll(new RegExp(`^${word} (.+)$`, 'gm'))].map(([, node]) => node);
  const job = {
    script: `${noting('patch')}\ntest $(grep -c patch ${log}) -lt 3`,
    verify: noting('verify'),
    env: { KEY: SECRET },
  };
  const undo = `${noting('undo')}\necho "logging in with $KEY"`;

  exited(1, await deploy({ revision: '1', state: 'applied', job }));
  const [first, second, third] = ran('patch');

  const undone = { revision: '1', state: 'undone', job: { ...job, undo } };
  const output = exited(0, await deploy(undone));
  expect(output).toMatch(/ready to undo the job on 3 nodes.*logging in with.*3 nodes undone/s);
  expect(output).not.toContain(SECRET);
  expect([ran('undo')[0], ran('undo').sort(), ran('verify')]).toEqual([
    third,
    [first, second, third].sort(),
    [first, second],
  ]);
  expect(await leftovers(cluster)).toEqual([]);
  expect(await command(cluster, ['status', name])).toMatch(/: undone .*3 undone, 1 with nothing to undo/s);
  expect((await command(cluster, ['history', name])).match(/ undone /g)).toHaveLength(3);

  expect(exited(0, await deploy(undone))).toMatch(/^(?!.*Warning).*No changes\./s);

  exited(0, await deploy({ revision: '2', state: 'applied', job: { script: noting('mended'), undo } }));
  expect([ran('undo').length, ran('mended').sort()]).toEqual([3, nodeNames(4)]);
  expect(work.log.fewestServing('web')).toBe(1);
});
