// The examples, unchanged, on a Debian machine with systemd, apt and Docker. The tests share it, and run in order.
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { isLive, LocalCluster, sleep, waitFor } from '../../dev/cluster';
import { Guest, GUEST, GUEST_IMAGE, GUEST_VOLUME, writing } from '../../dev/host/guest';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { type Job, Workloads } from '../../dev/workloads';
import type { Manifest } from '../../lib/manifest/manifest';
import { readManifest } from '../../lib/manifest/manifest-file';
import { runnable } from '../../lib/scripts/strict';
import { binary } from '../support/binary';
import { killCommands } from '../support/cli-process';
import type { HistoryReport } from '../../lib/model/history';
import { runCli } from '../support/cli';
import { aptScripts, codeBlocks, read, synthesize } from '../support/examples';
import { apply, closedNodes, command, exits, followApply, leftovers, maintenance, NAME, specOf } from '../support/runs';

const MINUTE = 60_000;
jest.setTimeout(10 * MINUTE);

let cluster: LocalCluster;
let guest: Guest;
let work: Workloads;
let revisions = 0;

const containers = () => guest.run('docker ps -q | wc -l').then(Number);
/** The task, and the container that holds its network. */
const untilContainersRun = () => waitFor('the containers', async () => (await containers()) === 2, 3 * MINUTE);
/** A deployment that succeeds just after a stop makes its version the current one again, which undoes the stop. */
const untilDeployed = (job: string) =>
  waitFor(
    `the deployment of ${job}`,
    async () => (await cluster.api<{ Status: string } | null>(`/v1/job/${job}/deployment`))?.Status !== 'running',
    3 * MINUTE,
  );

beforeAll(async () => {
  // An emulated machine that is busy misses a short heartbeat.
  cluster = await LocalCluster.start({
    clients: [{ hostVolumes: [GUEST_VOLUME.name] }],
    serverConfig: 'server { heartbeat_grace = "30s" }',
  });
  guest = await Guest.join(cluster, binary());
  work = new Workloads(cluster);
  const task = {
    Driver: 'docker',
    Config: { image: GUEST_IMAGE, command: '/bin/sleep', args: ['31536000'] },
    KillTimeout: 1e9,
  };
  await cluster.api('/v1/jobs', {
    Job: work.system('proxy', { minHealthyTime: 2, task, group: { Networks: [{ Mode: 'bridge' }] } }),
  });
  await untilContainersRun();
  await untilDeployed('proxy');
}, 20 * MINUTE);
afterEach(killCommands);
afterAll(() => cluster?.stop());

/** Installs the old version of a package, and edits its configuration file as an administrator would. */
const withEditedConfig = (file: string, name: string) =>
  guest.run(
    `rm -f /etc/wants-reboot; dpkg --purge ${name} 2>&1; dpkg -i /srv/packages/${file}`,
    `echo edited >/etc/${name}.conf`,
  );
const stateOf = (name: string) =>
  guest.run(`dpkg-query -W -f '\${Version} ' ${name}; cat /etc/${name}.conf /var/log/${name}.installed`);

function jobOf(manifest: Manifest | undefined) {
  if (manifest?.kind !== 'maintenance') throw new Error('The example has no job');
  const { script, unless, prepare, env, verify, reboot } = manifest.job;
  return { script, unless, prepare, env, verify, reboot: reboot && { when: reboot.when } };
}

const exampleJob = (file: string) =>
  jobOf(synthesize(read(`examples/stacks/${file}`), mkdtempSync(join(cluster.dir, 'out-')))[0]?.manifest);

const run = (job: Record<string, unknown>, code = 0, deadline = '5m') =>
  apply(
    cluster,
    maintenance([GUEST], { timeout: '5m', ...job }, { revision: String(++revisions), policy: { deadline } }),
    code,
  );

async function lastOutputs() {
  const { stdout } = await runCli(cluster, ['history', '--node', GUEST, '--format', 'json']);
  return (JSON.parse(stdout) as HistoryReport).turns.at(-1)?.outputs;
}

describe("the README's example, beside two services with data", () => {
  const PROGRESS_DEADLINE_S = 45;
  const STAYING = ['bound', 'claimed'];
  const specs = () => Promise.all(STAYING.map((ID) => specOf(cluster, { ID, Namespace: 'default' })));
  const copiesOf = async (job: string) => (await cluster.allocations()).filter(({ JobID }) => JobID === job);
  let boot: string;
  let specsBefore: Job[];

  /** Each copy notes the boot in which it starts. */
  const noting = (folder: string) => [
    'sh',
    '-c',
    `read boot </proc/sys/kernel/random/boot_id; echo $boot >>${folder}/boots; exec /bin/sleep 31536000`,
  ];

  async function deployBoth(): Promise<void> {
    const options = { minHealthyTime: 1, meta: { maintenance_stay: 'true' } };
    const container = { image: GUEST_IMAGE, command: '/bin/busybox', network_mode: 'none' };
    const bound = work.service('bound', {
      ...options,
      task: {
        Driver: 'docker',
        Config: { ...container, args: noting('/data'), volumes: ['/srv/bound:/data'] },
        KillTimeout: 1e9,
      },
    });
    // Only the guest has Docker, so it takes a host volume to give Nomad a second place.
    const claimed = work.service('claimed', {
      ...options,
      hostVolume: GUEST_VOLUME.name,
      healthyDeadline: PROGRESS_DEADLINE_S - 1,
      update: { AutoRevert: true, ProgressDeadline: PROGRESS_DEADLINE_S * 1e9 },
      task: { Config: { command: '/bin/busybox', args: noting(GUEST_VOLUME.path) } },
    });
    await cluster.setEligible('node-1', false);
    for (const Job of [bound, claimed]) {
      await cluster.api('/v1/jobs', { Job });
      const isStable = async () => (await cluster.api<{ Stable: boolean }>(`/v1/job/${Job.ID}`)).Stable;
      await waitFor(`${Job.ID} to have a version to revert to`, isStable, 3 * MINUTE);
    }
    await cluster.setEligible('node-1', true);
  }

  /** However fast the machine boots, its agent stays away for longer than the deadline. */
  async function outlastTheDeadline(): Promise<void> {
    const hasStopped = async () => !(await copiesOf('claimed')).some(isLive);
    await waitFor('the copy to stop', hasStopped, 3 * MINUTE);
    const late = sleep((PROGRESS_DEADLINE_S + 15) * 1000);
    await waitFor('the boot', async () => (await guest.bootId()) !== boot, 5 * MINUTE);
    await late;
    await guest.run('systemctl enable --now nomad');
  }

  beforeAll(async () => {
    await deployBoth();
    await withEditedConfig('sample_1.deb', 'sample');
    await guest.run('touch /etc/wants-reboot', 'systemctl disable nomad');
    [boot, specsBefore] = await Promise.all([guest.bootId(), specs()]);
    const outdir = mkdtempSync(join(cluster.dir, 'out-'));
    synthesize(codeBlocks('README.md')[0]!, outdir);

    await Promise.all([command(cluster, ['apply', outdir, '--yes']), outlastTheDeadline()]);
  }, 15 * MINUTE);

  afterAll(async () => {
    for (const job of STAYING) {
      await untilDeployed(job);
      await cluster.api(`/v1/job/${job}`, undefined, 'DELETE');
    }
    const haveEnded = async () => !(await Promise.all(STAYING.map(copiesOf))).flat().some(isLive);
    await waitFor('their copies to end', haveEnded, 2 * MINUTE);
    await untilContainersRun();
  });

  test('patches and reboots it, with its containers stopped first and back afterwards', async () => {
    expect(await containers()).toBe(3);
    expect(await stateOf('sample')).toBe('2 edited\ncontainers=0 home=/root');
    expect(await guest.bootId()).not.toBe(boot);
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('a container with a bind mount stays through the reboot, and finds its data', async () => {
    expect(
      await guest.run('docker exec $(docker ps -qf name=work- -f volume=/data) /bin/busybox cat /data/boots'),
    ).toBe(`${boot}\n${await guest.bootId()}`);
  });

  test('a pinned copy waits for it past its progress_deadline, with auto_revert on and another node free', async () => {
    expect((await copiesOf('claimed')).map(({ NodeName }) => NodeName)).toEqual([GUEST, GUEST]);
    expect(await guest.run(`cat ${GUEST_VOLUME.path}/boots`)).toBe(`${boot}\n${await guest.bootId()}`);
    expect(await specs()).toEqual(specsBefore);
  });
});

test('the manifest example patches it, and leaves out a reboot that is not needed; an undo downgrades it', async () => {
  await withEditedConfig('sample_1.deb', 'sample');
  const boot = await guest.bootId();

  const job = jobOf(readManifest(join(PROJECT_ROOT, 'examples/manifests/patch.yaml')));

  expect(await run(job)).toContain('needs no reboot');

  expect([await stateOf('sample'), await guest.bootId()]).toEqual(['2 edited\ncontainers=0 home=/root', boot]);
  expect(await lastOutputs()).toEqual({ upgraded: '1', kernel: await guest.run('uname -r') });

  const undo = 'apt-get install -y --allow-downgrades -o Dpkg::Options::=--force-confold /srv/packages/sample_1.deb';
  const more = { revision: String(revisions), state: 'undone', policy: { deadline: '5m' } };
  await apply(cluster, maintenance([GUEST], { ...job, timeout: '5m', undo }, more));

  expect([await stateOf('sample'), await leftovers(cluster)]).toEqual(['1 edited\ncontainers=0 home=/root', []]);
  // The later tests start from a patched machine.
  await guest.run('apt-get install -y -o Dpkg::Options::=--force-confold sample');
});

describe('the scripts that use apt', () => {
  /** As a task runs it, but without the minute that a run takes here. */
  const exitCodeOf = (script: string) =>
    guest.run(
      writing('/tmp/script', runnable(script)),
      `export DEBIAN_FRONTEND=noninteractive VERSION=$(nomad version | sed -n 's/^Nomad v//p')`,
      'sh -e /tmp/script >/tmp/script.log 2>&1 && echo 0 || echo $?',
    );
  const scripts = aptScripts();

  test('pass with a sound mirror', async () => {
    expect(scripts.length).toBeGreaterThan(3);
    for (const script of scripts) expect([script, await exitCodeOf(script)]).toEqual([script, '0']);
  });

  describe('with a mirror that does not answer', () => {
    const FILES = ['/etc/apt/sources.list.d/broken.list', '/etc/apt/apt.conf.d/once'] as const;
    beforeAll(() =>
      guest.run(
        writing(FILES[0], 'deb [trusted=yes] http://127.0.0.1:9/ ./\n'),
        writing(FILES[1], 'Acquire::Retries "0";\n'),
      ),
    );
    afterAll(() => guest.run(`rm ${FILES.join(' ')}`));

    test('each fails, though `apt-get update` by itself only warns', async () => {
      expect(await exitCodeOf('apt-get update')).toBe('0');
      for (const script of scripts) expect([script, await exitCodeOf(script)]).toEqual([script, '100']);
    });

    test('the OS patching example does not take it for a node that needs nothing, and stops nothing', async () => {
      const before = await guest.run('docker ps -q');

      expect(await run(exampleJob('os-patching.ts'), 1)).toContain('prepare exited with code 100');

      expect([await guest.run('docker ps -q'), await closedNodes(cluster)]).toEqual([before, []]);
    });
  });
});

test("a script gets a package manager's memory by default, and one that is killed for more is told why", async () => {
  const script = 'dd if=/dev/zero of=/dev/null bs=700M count=1';
  expect(await run({ script, resources: { memory: 100 } }, 1)).toMatch(/code 137.*too much memory.*resources\.memory/);
  await run({ script, reboot: { when: 'dd if=/dev/zero of=/dev/null bs=300M count=1; false' } });
});

describe('a script that calls a program which reboots the node', () => {
  const job = { script: 'install-kernel', verify: 'cat /proc/sys/kernel/random/boot_id >>/var/log/verified' };
  const proxies = async () => (await cluster.allocations()).filter(({ JobID }) => JobID === 'proxy');
  const withProgram = (text: string) =>
    guest.run(
      writing('/usr/local/bin/install-kernel', `#!/bin/sh\n${text}\n`),
      'chmod +x /usr/local/bin/install-kernel',
      'rm -f /var/log/verified',
    );

  test.each(['shutdown -r +1', 'systemctl reboot'])('by `%s` gets no work back until it has booted', async (text) => {
    await withProgram(text);
    const [boot, before] = await Promise.all([guest.bootId(), proxies()]);

    await run(job);

    expect(await guest.bootId()).not.toBe(boot);
    expect(await guest.run('cat /var/log/verified')).toBe(await guest.bootId());
    // Both times are by the guest's clock.
    const bootedAt = Number(await guest.run("sed -n 's/^btime //p' /proc/stat"));
    const added = (await proxies()).filter(({ ID }) => !before.some((each) => each.ID === ID));
    expect(added).toHaveLength(1);
    type Events = { TaskStates: Record<string, { Events: { Time: number }[] }> };
    const { TaskStates } = await cluster.api<Events>(`/v1/allocation/${added[0]!.ID}`);
    expect(Object.values(TaskStates)[0]!.Events[0]!.Time / 1e9).toBeGreaterThan(bootedAt);
    expect([await containers(), await leftovers(cluster)]).toEqual([2, []]);
  });

  test('by a timer keeps it out until the timer is stopped', async () => {
    await withProgram('systemd-run --unit=later --on-active=1h systemctl reboot');
    const boot = await guest.bootId();
    const running = followApply(cluster, maintenance([GUEST], job, { revision: String(++revisions) }));
    await waitFor('the wait', () => running.output.includes('"it has a shutdown pending or under way"'), 4 * MINUTE);
    expect([await closedNodes(cluster), await containers()]).toEqual([[GUEST], 0]);

    await guest.run('test ! -e /var/log/verified', 'systemctl stop later.timer');

    await exits(0, running);
    expect(await guest.run('cat /var/log/verified')).toBe(boot);
  });
});

test('with key-files.conf, a unit with DynamicUser reads a key that only root may read', async () => {
  const unit = '/etc/systemd/system/keyed.service';
  const reading =
    'cat "$$NOMAD_CLIENT_KEY" "$$NOMAD_CLIENT_CERT" "$$NOMAD_CACERT" && ! test -r /etc/nomad.d/tls/ca.pem';
  const printed = await guest.run(
    `mkdir -p ${unit}.d /etc/nomad.d/tls`,
    '(umask 077; for name in cli-key cli ca; do echo $name > /etc/nomad.d/tls/$name.pem; done)',
    writing(
      unit,
      `[Service]\nType=oneshot\nDynamicUser=yes\nStandardOutput=file:/run/keyed\nExecStart=/bin/sh -c '${reading}'\n`,
    ),
    writing(`${unit}.d/key-files.conf`, read('examples/systemd/key-files.conf')),
    'systemctl daemon-reload',
    'systemctl start keyed',
    `rm -r ${unit} ${unit}.d /etc/nomad.d/tls`,
    'cat /run/keyed',
  );
  expect(printed.trim()).toBe('cli-key\ncli\nca');
});

test('with the binary and no Node, examples/systemd drains it before a shutdown, and returns it at boot', async () => {
  const units = ['nomad-drain', 'nomad-undrain'];
  expect(await guest.run('command -v node || command -v nodejs || true')).toBe('');
  await guest.install('/usr/local/bin/nomad-maintenance');
  await guest.run(
    ...units.map((unit) => writing(`/etc/systemd/system/${unit}.service`, read(`examples/systemd/${unit}.service`))),
    `systemctl enable --now ${units.join(' ')}`,
    'until [ "$(systemctl show -P ActiveState nomad-undrain)" = inactive ]; do sleep 1; done',
  );
  const boot = await guest.bootId();
  const running = () =>
    cluster.allocations().then((all) => all.filter((a) => a.JobID === 'proxy' && a.ClientStatus === 'running'));
  const [before] = await running();

  await guest.run('systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot');
  await waitFor('the drain', async () => (await closedNodes(cluster)).includes(GUEST), 2 * MINUTE);
  await waitFor('the boot', async () => (await guest.bootId()) !== boot, 5 * MINUTE);
  await waitFor('its return', async () => (await closedNodes(cluster)).length === 0, 3 * MINUTE);
  await untilContainersRun();

  expect((await cluster.allocations()).find(({ ID }) => ID === before!.ID)).toMatchObject({
    DesiredStatus: 'stop',
    ClientStatus: 'complete',
  });
  await waitFor(
    'nothing to be left',
    async () => (await leftovers(cluster)).length === 0 && (await running()).length === 1,
  );
  await guest.run(
    `systemctl disable ${units.join(' ')}`,
    'rm /usr/local/bin/nomad-maintenance',
    'systemctl stop nomad-drain',
    'systemctl reset-failed',
  );
});

describe('with drain_on_shutdown', () => {
  beforeAll(async () => {
    await guest.run(
      writing('/etc/nomad.d/drain.hcl', 'client { drain_on_shutdown { deadline = "12m" } }'),
      'systemctl restart nomad',
    );
    await guest.untilReady();
  }, 5 * MINUTE);

  test('the Nomad upgrade example restarts the agent under its own script', async () => {
    await withEditedConfig('nomad_*-0.deb', 'nomad');
    const agent = () => guest.run('systemctl show -P MainPID nomad');
    const before = await agent();

    await run(exampleJob('nomad-upgrade.ts'));

    expect(await stateOf('nomad')).toMatch(/-1 edited\ncontainers=0/);
    expect(await agent()).not.toBe(before);
    expect([await containers(), await leftovers(cluster)]).toEqual([2, []]);
  });

  test('the OS patching example downloads while it serves, and reboots it once and at once, though its tasks lose their files', async () => {
    await withEditedConfig('sample_1.deb', 'sample');
    const wipe =
      '[Service]\nExecStartPre=/bin/sh -c "[ -e /run/booted ] || find /var/lib/nomad/alloc -type f -delete; touch /run/booted; echo >>/var/log/agent-starts"\n';
    await guest.run(
      'touch /etc/wants-reboot /run/booted',
      writing('/etc/systemd/system/nomad.service.d/wipe.conf', wipe),
      'systemctl daemon-reload',
    );

    // apt copies from this kind of source, where it would use a `file:` one in place.
    await guest.run("sed -i 's/file:/copy:/' /etc/apt/sources.list; apt-get clean");
    const serving = (await cluster.allocations()).find((a) => a.JobID === 'proxy' && a.ClientStatus === 'running');

    await run(exampleJob('os-patching.ts'));

    // Both times are by the guest's clock.
    type Stopped = { TaskStates: Record<string, { Events: { Type: string; Time: number }[] }> };
    const { TaskStates } = await cluster.api<Stopped>(`/v1/allocation/${serving!.ID}`);
    const stop = Object.values(TaskStates)[0]!.Events.find(({ Type }) => Type === 'Killing')!;
    expect(Number(await guest.run('stat -c %Z /var/cache/apt/archives/sample_2*.deb'))).toBeLessThan(stop.Time / 1e9);
    expect(await stateOf('sample')).toBe('2 edited\ncontainers=0 home=/root');
    expect(await guest.run('wc -l </var/log/agent-starts')).toBe('1');
    expect([await containers(), await leftovers(cluster)]).toEqual([2, []]);
  });

  test('its next revision finds nothing to install, and stops nothing', async () => {
    const before = await guest.run('docker ps -q');

    expect(await run(exampleJob('os-patching.ts'))).toContain('it needed nothing');

    expect([await guest.run('docker ps -q'), await leftovers(cluster)]).toEqual([before, []]);
  });
});

test('a patch that breaks Docker halts the run, and the node stays out', async () => {
  const script = 'mkdir -p /etc/docker; echo "{ broken" >/etc/docker/daemon.json';

  const output = await run({ script, reboot: {} }, 1, '30s');

  expect(output).toContain('its driver docker was healthy before, and is not now');
  expect(await closedNodes(cluster)).toEqual([GUEST]);
  expect(await command(cluster, ['status', NAME])).toContain('failed');
});
