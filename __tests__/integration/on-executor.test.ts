// Scripts on the deploying machine, and the examples that use them.
import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { toolchain } from '../../dev/toolchain';
import { spawnCli } from '../support/cli';
import { read, synthesize } from '../support/examples';
import { startPrometheus } from '../support/prometheus';
import { useCluster, waitFor } from '../support/real';
import {
  apply,
  command,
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
const lines = (file: string) => (existsSync(file) ? readFileSync(file, 'utf8').trim().split('\n') : []);

/** Gives the folder of an example's stack. */
function example(dir: string, file: string, edit = (source: string) => source) {
  const outdir = mkdtempSync(join(dir, 'out-'));
  synthesize(edit(read(`examples/stacks/${file}`)), outdir);
  return outdir;
}

/** An environment in which these commands are shell scripts. */
function withCommands(dir: string, commands: Record<string, string>, ...more: string[]) {
  mkdirSync(join(dir, 'bin'));
  for (const [name, text] of Object.entries(commands))
    writeFileSync(join(dir, 'bin', name), `#!/bin/sh\n${text}`, { mode: 0o755 });
  return { PATH: [join(dir, 'bin'), ...more, process.env.PATH].join(delimiter) };
}

describe('on clients that have no raw_exec', () => {
  const NO_DRIVER = 'plugin "raw_exec" { config { enabled = false } }';
  const ODD = "$(touch injected) 'x'";
  const real = useCluster({ clients: 3, clientDefaults: { config: NO_DRIVER, meta: { role: 'worker', odd: ODD } } });

  test('it rolls them, and a script learns of its node from the environment alone', async () => {
    const { cluster, work } = real;
    const log = join(work.dir, 'ran');
    const say = (what: string) => `echo "${what} $MAINTENANCE_NODE_NAME" >>${log}`;
    const script = `${say('job')}; printf '%s\\n' "$MAINTENANCE_NODE_META"`;
    expect(await apply(cluster, maintenance(THREE, { script }), 2)).toContain('needs the driver raw_exec');
    const job = { runOn: 'executor', script, unless: 'test $MAINTENANCE_NODE_NAME = node-2', verify: say('verify') };

    expect(await apply(cluster, maintenance(THREE, job))).toContain(JSON.stringify(ODD));

    expect(lines(log)).toEqual(['job node-1', 'verify node-1', 'job node-3', 'verify node-3']);
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('a script that outlives a killed executor goes on, and is never joined by a second', async () => {
    const { cluster, work } = real;
    const [log, go] = [join(work.dir, 'ran'), join(work.dir, 'go')];
    const script = `echo start >>${log}; until [ -e ${go} ]; do echo working; sleep 0.2; done; echo end >>${log}`;
    const manifest = maintenance(['node-1'], { runOn: 'executor', script }, { cluster: { lease: '1s' } });
    const first = startApply(cluster, manifest);
    await first.waitForLine('working');
    first.signal('SIGKILL');

    expect(await apply(cluster, manifest, 1)).toMatch(/node-1 has an unknown outcome.*first let its script end/s);
    expect(await command(cluster, ['release', NAME], 2)).toContain('may still be at work');
    await command(cluster, ['retry', NAME]);
    const second = startApply(cluster, manifest);
    await second.waitForLine('an earlier script for it may still be at work');
    writeFileSync(go, '');

    await exits(0, second);
    expect(lines(log)).toEqual(['start', 'end', 'start', 'end']);
  });

  test('the Ansible example runs its playbook for each node', async () => {
    const { cluster, work } = real;
    const [log, playbook] = [join(work.dir, 'ran'), join(work.dir, 'patch.yml')];
    const task = { 'ansible.builtin.shell': `echo {{ inventory_hostname }} {{ nomad_node }} >>${log}` };
    writeFileSync(
      playbook,
      JSON.stringify([{ hosts: 'all', connection: 'local', gather_facts: false, tasks: [task] }]),
    );
    const outdir = example(work.dir, 'ansible.ts', (source) => source.replace('playbooks/patch.yml', playbook));
    const env = {
      ...withCommands(work.dir, {}, dirname(toolchain.program('ansible-playbook'))),
      HOME: work.dir,
      LC_ALL: 'C.UTF-8',
    };

    await command(cluster, ['apply', outdir, '--yes'], 0, { env });

    expect(lines(log)).toEqual(THREE.map((node) => `127.0.0.1 ${node}`));
  });
});

describe('on workers', () => {
  const worker = (instance: string) => ({ meta: { role: 'worker', instance_id: instance } });
  const real = useCluster({ clients: ['i-1', 'i-2', 'i-3'].map(worker) });

  test('the canary example waits for an approval, and for Prometheus', async () => {
    const { cluster, work } = real;
    const prometheus = await startPrometheus(cluster);
    const adapt = (source: string) =>
      source
        .replace('https://prometheus.example.com', prometheus.address)
        .replace(/script: .*/, () => `script: ${JSON.stringify(work.script())},`);
    const args = ['apply', example(work.dir, 'canary-approval.ts', adapt), '--yes'];
    const options = { env: { PROMETHEUS_TOKEN: 'any-token-will-do' } };
    await command(cluster, args, 3, options);
    await command(cluster, ['resume', 'kernel-settings']);
    await prometheus.setAlert(true);

    const running = spawnCli(cluster, args, options);
    await running.waitForLine(/waiting for .*the check no-pages fails/);
    expect(work.log.runs()).toHaveLength(1);
    await prometheus.setAlert(false);

    await exits(0, running);
    expect(work.log.runsPerNode()).toEqual(onceEach(THREE));
  });

  test('the autoscaling example replaces each client by a new one, and a second apply does nothing', async () => {
    const { cluster, work } = real;
    await work.deployAll([{ job: work.service('web', { ...QUICK, count: 2 }) }, { job: work.system('logs', QUICK) }]);
    const calls = join(work.dir, 'aws-calls');
    const env = withCommands(work.dir, { aws: `echo "$@" >>${calls}` });
    const args = ['apply', example(work.dir, 'replace-autoscaling-group.ts'), '--yes'];
    const running = spawnCli(cluster, args, { env });

    // The order depends on where Nomad has placed the copies.
    const replaced: string[] = [];
    for (const i of THREE.keys()) {
      await waitFor('the call to AWS', () => lines(calls).length > i).catch((error) =>
        Promise.reject(new Error(`${error}\n${running.output}`)),
      );
      expect(lines(calls).slice(i)).toEqual([expect.stringMatching(/--instance-id i-[123] /)]);
      const name = `node-${/--instance-id i-(\d)/.exec(lines(calls)[i]!)![1]}`;
      replaced.push(name);
      expect(work.log.alive().filter(({ node }) => node === name)).toEqual([]);
      await cluster.powerCut(name);
      await cluster.addClient({ ...worker(`i-new-${i}`), name: `new-${i + 1}` });
    }

    expect(replaced.toSorted()).toEqual(THREE);
    expect(await exits(0, running)).toContain('replaced by new-3');
    expect((await cluster.nodes()).map(({ Name }) => Name).sort()).toEqual(['new-1', 'new-2', 'new-3']);
    expect(await command(cluster, args, 0, { env })).toContain('nothing to do');
    expect([lines(calls).length, work.log.fewestServing('web'), await leftovers(cluster)]).toEqual([3, 1, []]);
  });
});
