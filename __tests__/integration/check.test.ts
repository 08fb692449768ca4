import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT_ROOT } from '../../dev/toolchain';
import type { Job } from '../../dev/workloads';
import { withDefaults } from '../../lib/clients/job-defaults';
import { jobDocument } from '../../lib/clients/job-document';
import { summarizeJob } from '../../lib/clients/job-summary';
import type { Check } from '../../lib/model/check';
import { runCli, type RunOptions } from '../support/cli';
import { isWrite, startProxy } from '../support/proxy';
import { eventually, NOMAD_VERSIONS, useCluster } from '../support/real';
import { apply, leftovers, maintenance, QUICK } from '../support/runs';

const shipped = (path: string) => readFileSync(join(PROJECT_ROOT, 'examples', path), 'utf8');

const jobspec = (id: string, group = '', top = '') => `${top}
job "${id}" {
  update {
    min_healthy_time = "100ms"
  }

  group "main" {
    ${group}
    task "work" {
      driver = "raw_exec"
      config {
        command = "/bin/sleep"
        args    = ["3600"]
      }
      resources {
        cpu    = 20
        memory = 16
      }
    }
  }
}
`;

const VOLUME = 'volume "data" {\n type = "host"\n source = "data"\n}';
const QUICK_MOVE = 'migrate {\n min_healthy_time = "100ms"\n}';
const troubles = ({ jobs }: Check) => Object.fromEntries(jobs.map(({ job, trouble }) => [job.split('/')[1], trouble]));
const states = ({ nodes }: Check) => nodes.map(({ state }) => state);

describe.each(NOMAD_VERSIONS)('on Nomad %s', (nomadVersion) => {
  const real = useCluster({
    ...{ nomadVersion, acl: true },
    clients: [{ hostVolumes: ['data'], meta: { gpu: 'yes' } }, { hostVolumes: ['data'] }, {}],
  });
  let NOMAD_TOKEN = '';
  beforeEach(async () => {
    NOMAD_TOKEN = await real.cluster.createToken(shipped('acl/nomad-plan.hcl'));
  });

  const run = (args: string[], options: RunOptions = {}) =>
    runCli(real.cluster, ['check', ...args], { ...options, env: { NOMAD_TOKEN, ...options.env } });

  async function check(code: number, args: string[], options?: RunOptions): Promise<Check> {
    const result = await run([...args, '--format', 'json'], options);
    expect({ code: result.code, stderr: result.stderr }).toEqual({ code, stderr: '' });
    return JSON.parse(result.stdout) as Check;
  }

  function file(name: string, text: string): string {
    writeFileSync(join(real.work.dir, name), text);
    return join(real.work.dir, name);
  }

  const parse = (JobHCL: string, more = {}) => real.cluster.api<Job>('/v1/jobs/parse', { JobHCL, ...more });

  async function deploy(hcl: string) {
    const Job = await parse(hcl);
    await real.cluster.api('/v1/jobs', { Job });
    await eventually(async () => (await real.cluster.api<{ Stable: boolean }>(`/v1/job/${Job.ID}`)).Stable);
  }

  test('with the read-only token it finds what is in the way, and with no token does it write', async () => {
    const { cluster, work } = real;
    const onGpu = [{ LTarget: '${meta.gpu}', Operand: '=', RTarget: 'yes' }];
    await work.deployAll([
      { job: work.service('db', { ...QUICK, hostVolume: 'data' }), on: ['node-2'] },
      { job: work.service('model', { ...QUICK, namespace: 'shop', constraints: onGpu }), on: ['node-1'] },
      { job: work.service('solo', { ...QUICK, shutdownDelay: 2 }), on: ['node-3'] },
      { job: work.service('web', { ...QUICK, count: 2 }), on: ['node-1', 'node-3'] },
    ]);
    const proxy = await startProxy(cluster.env.NOMAD_ADDR!, {});
    const lists = ['jobs', 'evaluations', 'deployments', 'vars'];
    const stored = () => Promise.all(lists.map((list) => cluster.api(`/v1/${list}?namespace=*`)));
    await eventually(async () =>
      (await cluster.api<Job[]>('/v1/deployments?namespace=*')).every((d) => d.Status === 'successful'),
    );
    const before = await stored();

    for (const token of [NOMAD_TOKEN, cluster.env.NOMAD_TOKEN]) {
      const env = { NOMAD_TOKEN: token, NOMAD_ADDR: proxy.address };
      const all = await check(1, [], { env });
      expect(troubles(all)).toEqual({ db: 'loses-data', model: 'blocks', solo: 'down' });
      expect(states(all)).toEqual(['refused', 'refused', 'ready']);
      expect(all.jobs.at(-1)?.down?.duration).toBeGreaterThanOrEqual(2000);
      expect(troubles(await check(1, ['--job', file('new.hcl', jobspec('new', VOLUME))], { env }))).toEqual({
        new: 'loses-data',
      });
    }
    expect(states(await check(0, ['node-3']))).toEqual(['ready']);
    expect(troubles(await check(1, ['--match', 'meta.gpu=yes']))).toEqual({ model: 'blocks' });

    const onlyAsks = /^\/v1\/(jobs\/parse|validate\/job|job\/[^/]+\/plan)$/;
    expect(proxy.passed.filter(isWrite).filter(({ path }) => !onlyAsks.test(path))).toEqual([]);
    expect([await stored(), await leftovers(cluster)]).toEqual([before, []]);
  });

  test('the lines that it gives work when they are pasted', async () => {
    const { cluster, work } = real;
    const groups = {
      db: `${QUICK_MOVE}\n${VOLUME}`,
      cache: `${QUICK_MOVE}\ncount = 2\nephemeral_disk {\n sticky = true\n}`,
      solo: QUICK_MOVE,
      fixed: 'count = 2\nmigrate {\n min_healthy_time = "100ms"\n max_parallel = 0\n}',
    };
    await Promise.all(Object.entries(groups).map(([id, group]) => deploy(jobspec(id, group))));
    const homeOfDb = async () =>
      (await cluster.allocations()).find((a) => a.JobID === 'db' && a.ClientStatus === 'running')?.NodeName;
    const home = await homeOfDb();
    // Nomad fills the fuller node first, so a deploy would take the database there.
    const fuller = home === 'node-1' ? 'node-2' : 'node-1';
    const ballast = work.service('ballast', { ...QUICK, count: 2, cpu: 900, memory: 900 });
    await work.deployAll([{ job: ballast, on: [fuller, fuller] }]);
    const found = await check(1, []);
    expect(troubles(found)).toEqual({ db: 'loses-data', cache: 'loses-data', solo: 'down', fixed: 'blocks' });

    const mended = Object.entries(groups).map(([id, group]) => {
      const lines = found.jobs.find(({ job }) => job === `default/${id}`)?.fix?.lines ?? [];
      const [opening = '', line = ''] = lines;
      // Into the block that it has, over the line that it has.
      const merged = group
        .replace(new RegExp(`${line.trim().split(' ')[0]} = .*`), '')
        .replace(opening, `${opening}\n${line}`);
      return jobspec(id, group.includes(opening) ? merged : `${group}\n${lines.join('\n')}`);
    });
    for (const input of mended) expect((await check(0, ['--job', '-'], { input })).jobspec?.registered).toBe(true);
    await Promise.all(mended.map(deploy));

    const after = await check(0, []);
    expect(after.jobs).toMatchObject([{ job: 'default/db', down: { untilNodeReturns: true } }]);
    expect(await homeOfDb()).toBe(home);
    await apply(cluster, maintenance({ all: true }, { script: work.script() }));
    expect([home, await homeOfDb()]).toEqual([expect.any(String), home]);
  });

  test('a static port blocks only where Nomad has no address left for it', async () => {
    const { cluster, work } = real;
    const [node] = await cluster.api<{ ID: string }[]>('/v1/nodes');
    const { NodeResources } = await cluster.api<{ NodeResources: { NodeNetworks: { Addresses: unknown[] | null }[] } }>(
      `/v1/node/${node!.ID}`,
    );
    // Two, where loopback has IPv6.
    const each = NodeResources.NodeNetworks.flatMap(({ Addresses }) => Addresses ?? []).length;
    const group = { Networks: [{ ReservedPorts: [{ Label: 'fixed', Value: 18_080 }] }] };
    const input = (count: number) => JSON.stringify(work.service('edge', { ...QUICK, count, group }));

    await check(0, ['--job', '-'], { input: input(each === 1 ? 2 : 3) });
    expect(troubles(await check(1, ['--job', '-'], { input: input(3 * each) }))).toEqual({ edge: 'blocks' });
  });

  test('a jobspec is read as Nomad reads it, and its version is judged in place of the registered one', async () => {
    await deploy(jobspec('app', 'count = 2'));
    const variables =
      'variable "copies" {\n type = number\n}\nvariable "dcs" {\n default = ["dc1"]\n}\nvariable "note" {\n default = ""\n}';
    const hcl = jobspec('app', 'count = var.copies\nmeta {\n note = var.note\n}', variables).replace(
      'update {',
      'datacenters = var.dcs\n update {',
    );
    const job = ['--job', file('app.nomad.hcl', hcl)];
    const one = [
      '--var-file',
      file('one.vars', '# For tests.\ncopies = 1\ndcs = [\n  "dc1",\n]\nnote = <<END\na "b"\nEND'),
    ];
    const three = ['-var-file', file('three.json', '{"copies": 3}')];
    const copies = async (args: string[], env = {}) => (await check(0, [...job, ...args], { env })).nodes.length;

    expect(troubles(await check(0, [...job, ...one]))).toEqual({ app: 'down' });
    expect(await copies([...one, ...three], { NOMAD_VAR_copies: '2', NOMAD_VAR_unknown: 'x' })).toBe(3);
    expect(await copies(['-var', 'copies=2', ...three, '--var', 'note={"a": "${b}"}'])).toBe(2);
    expect(await copies([], { NOMAD_VAR_copies: '2' })).toBe(2);
    expect((await check(1, [...job, ...three, '--var', 'dcs=["dc9"]'])).findings).toMatchObject([{ code: 'no-room' }]);

    const json = JSON.stringify({ Job: await parse(jobspec('app', 'meta {\n maintenance_stey = "true"\n}')) });
    const elsewhere = await check(1, ['--job', '-', '--namespace', 'default'], { input: json });
    expect(elsewhere.findings.filter(({ severity }) => severity === 'refusal')).toMatchObject([{ code: 'bad-terms' }]);

    for (const [args, input, cause] of [
      [job, '', /Unset variable "copies"/],
      [[...job, ...one, '--var', 'copise=1'], '', /copise/],
      [[...job, '--var-file', file('bad.vars', 'copies 1')], '', /bad\.vars:1/],
      [['--job', '-'], '', /standard input is empty/],
      [['--job', '-'], 'job "none" {}', /not a valid job.*task group/i],
      [['--job', '-', ...one], json, /has no variables/],
    ] as const) {
      const { code, stderr } = await run([...args], { input });
      expect([code, stderr.replace(/\s+/g, ' ')]).toEqual([2, expect.stringMatching(cause)]);
    }
  });

  test('the defaults that it gives a jobspec are those of Nomad', async () => {
    const checked =
      'network {\n port "http" {}\n}\nservice {\n name = "a"\n port = "http"\n provider = "nomad"\n on_update = "ignore"\n check {\n name = "primary"\n type = "tcp"\n interval = "5s"\n timeout = "1s"\n}\n}';
    const bare =
      'job "bare" {\n migrate {\n max_parallel = 2\n}\n group "g" {\n scaling {\n min = 3\n max = 5\n}\n task "t" {\n driver = "exec"\n config {\n command = "x"\n}\n}\n}\n}';
    for (const hcl of [bare, jobspec('app', `update {\n canary = 1\n}\n${checked}`)]) {
      const Job = await parse(hcl);
      await real.cluster.api('/v1/jobs', { Job });
      const stored = jobDocument.parse(await real.cluster.api(`/v1/job/${Job.ID}`));
      // Nomad also adds constraints of its own, such as on a version that has checks.
      const registered = summarizeJob({
        ...stored,
        TaskGroups: stored.TaskGroups.map((group) => ({ ...group, Constraints: null })),
      });
      expect(summarizeJob(withDefaults(jobDocument.parse(Job)))).toEqual({ ...registered, specIndex: 0 });
    }
  });
});
