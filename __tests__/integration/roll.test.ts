import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Client } from '../../dev/cluster';
import { processesUnder } from '../../dev/cluster/processes';
import { isWrite, startProxy } from '../support/proxy';
import { eventually, NOMAD_VERSIONS, useCluster } from '../support/real';
import {
  apply,
  closedNodes,
  command,
  drain,
  leftovers,
  maintenance,
  NAME,
  nodeNames,
  onceEach,
  QUICK,
  specOf,
} from '../support/runs';

const HOSTILE = `\${HOME} $\${x} \${node.unique.name} %{ if x } {{ env "HOME" }} "double" 'single' \`id\` \\n naïve 日本語 🚀`;
const ALL = nodeNames(8);
const HALF = nodeNames(4);

/** Nomad forgets a purged job's allocations, so only the machine can show a task that was left behind. */
const untilIdle = ({ dir, agent }: Client) => eventually(() => expect(processesUnder(dir)).toEqual([agent.pid]));

describe.each(NOMAD_VERSIONS)('eight nodes of Nomad %s', (nomadVersion) => {
  const real = useCluster({ nomadVersion, clients: 8 });

  test('the script runs once on each node, empty and closed, and system jobs come back', async () => {
    const { cluster, work } = real;
    const on = (nodes: string) => [{ LTarget: '${node.unique.name}', Operand: 'regexp', RTarget: `^node-[${nodes}]$` }];
    const web = work.service('web', { ...QUICK, count: 3, namespace: 'shop' });
    await work.deployAll([
      { job: web, on: nodeNames(3) },
      { job: work.system('agent', { constraints: on('1-4') }) },
      { job: work.system('exempt', { constraints: on('1') }) },
    ]);
    const before = await specOf(cluster, web);
    const watch = work.watchEligibility();
    const policy = { maxUnavailable: '50%', cordon: 'wave', overlap: false, ignoreSystemJobs: ['exempt'] };
    const manifest = maintenance(HALF, { script: work.script({ seconds: 0.2 }) }, { policy });

    const output = await apply(cluster, manifest);

    const seen = await watch.stop();
    const runs = work.log.runs();
    expect(work.log.runsPerNode()).toEqual(onceEach(HALF));
    expect(work.log.aliveDuringScripts().map(({ job }) => job)).toEqual(['exempt']);
    expect(runs.filter((run) => !seen.ineligibleThroughout(run.node, run))).toEqual([]);
    expect(seen).toMatchObject({ mostIneligible: 2, everIneligible: HALF });
    expect(work.log.fewestServing('shop/web')).toBe(2);
    expect(work.log.movesPerJob()).toMatchObject({ agent: 4, exempt: 0 });
    // No node's agent is taken away before that of the node it follows is back.
    expect(work.log.fewestServing('agent')).toBeGreaterThanOrEqual(2);
    expect(work.log.alive('agent')).toHaveLength(4);
    expect(output).toContain('maintaining node-4');
    expect(await specOf(cluster, web)).toEqual(before);
    expect(await leftovers(cluster)).toEqual([]);

    await apply(cluster, manifest);
    expect(work.log.runs()).toEqual(runs);
  });

  test('a full node gets its script unchanged', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('large', { ...QUICK, memory: 4000 }), ['node-1']);
    const copy = join(work.dir, 'copy');
    const script = work.script({ body: `cat > ${copy} <<'END'\n${HOSTILE}\nEND` });

    await apply(cluster, maintenance(['node-1'], { script }));

    expect(readFileSync(copy, 'utf8')).toBe(`${HOSTILE}\n`);
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
    expect(work.log.aliveDuringScripts()).toEqual([]);
    expect(work.log.movesPerJob()).toEqual({ large: 1 });
    expect(await leftovers(cluster)).toEqual([]);
    await untilIdle(cluster.client('node-1'));
  });

  test('a jobspec runs every lifecycle hook in order, with its variables unchanged', async () => {
    const { cluster, work } = real;
    await work.deploy(work.batch('report', { seconds: 600 }), ['node-1']);
    const trace = join(work.dir, 'trace');
    const script = join(work.dir, 'script');
    writeFileSync(script, work.script());
    const task = (name: string, lifecycle: string, shell: string) => `
    task "${name}" {
      driver = "raw_exec"
      ${lifecycle && `lifecycle {\n${lifecycle}\n}`}
      template {
        data            = var.text
        destination     = "local/text"
        left_delimiter  = "<<<"
        right_delimiter = ">>>"
      }
      config {
        command = "/bin/sh"
        args    = ["-c", "${shell}"]
      }
      resources {
        cpu    = var.cpu
        memory = 32
      }
    }`;
    const note = (name: string) => `echo ${name} $MAINTENANCE_REVISION >> ${trace}; cp local/text ${trace}-${name}`;
    const after = (name: string) => `until grep -q ${name} ${trace}; do sleep 0.1; done`;
    const jobspec = `
variable "text" { type = string }
variable "cpu" { type = number }
# ${HOSTILE}
job "upgrade" {
  type = "batch"
  group "steps" {
    ${task('prestart', 'hook = "prestart"', `sh ${script}; ${note('prestart')}`)}
    ${task('sidecar', 'hook = "prestart"\nsidecar = true', `${after('prestart')}; ${note('sidecar')}; exec sleep 600`)}
    ${task('main', '', `${after('poststart')}; ${note('main')}`)}
    ${task('poststart', 'hook = "poststart"', `${after('sidecar')}; ${note('poststart')}`)}
    ${task('poststop', 'hook = "poststop"', note('poststop'))}
  }
}`;

    const job = { jobspec, variables: { text: HOSTILE, cpu: 20 } };
    const until = (onDeadline: string) =>
      maintenance(['node-1'], job, { revision: 'r7', policy: { deadline: '500ms', onDeadline } });

    // Nomad runs a poststop task even when a job is withdrawn, and must not do so beside a workload.
    await apply(cluster, until('halt'), 1);
    expect(await leftovers(cluster)).toEqual([]);
    expect(existsSync(trace)).toBe(false);

    await apply(cluster, until('force'));

    const tasks = ['prestart', 'sidecar', 'poststart', 'main', 'poststop'];
    expect(readFileSync(trace, 'utf8')).toBe(tasks.map((name) => `${name} r7\n`).join(''));
    expect(tasks.map((name) => readFileSync(`${trace}-${name}`, 'utf8'))).toEqual(tasks.map(() => HOSTILE));
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });
    expect(work.log.aliveDuringScripts()).toEqual([]);
    expect(await leftovers(cluster)).toEqual([]);
    await untilIdle(cluster.client('node-1'));
  });

  test('a cordon that fails undoes the others, and a drain of four then moves each allocation once', async () => {
    const { cluster, work } = real;
    await work.deployAll(['api', 'web'].map((id) => ({ job: work.service(id, { ...QUICK, count: 4 }), on: HALF })));
    const broken = `/v1/node/${cluster.client('node-3').id}/eligibility`;
    const proxy = await startProxy(cluster.address, {
      before: ({ path, body }) => (path === broken && body.includes('"ineligible"') ? 403 : undefined),
    });

    const atOnce = drain(HALF, { policy: { maxUnavailable: 'all', strategy: 'waves' } });
    await apply(cluster, atOnce, 1, { env: { NOMAD_ADDR: proxy.address } });

    expect(proxy.passed.filter((request) => isWrite(request) && request.body.includes('"ineligible"'))).toHaveLength(3);
    expect(work.log.movesPerJob()).toEqual({ api: 0, web: 0 });
    expect(await leftovers(cluster)).toEqual([]);

    await apply(cluster, drain(HALF));

    expect(work.log.movesPerJob()).toEqual({ api: 4, web: 4 });
    expect(work.log.alive().map(({ node }) => HALF.includes(node))).toEqual(Array(8).fill(false));
    expect([work.log.fewestServing('api'), work.log.fewestServing('web')]).toEqual([3, 3]);
    expect(await closedNodes(cluster)).toEqual(HALF);

    await apply(cluster, drain(HALF, { state: 'released' }));
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('sixteen allocations are rolled in at most eighteen moves', async () => {
    const { cluster, work } = real;
    await work.deployAll(['api', 'web'].map((id) => ({ job: work.service(id, { ...QUICK, count: 8 }), on: ALL })));

    await apply(cluster, maintenance({ all: true }, { script: work.script() }, { policy: { cordon: 'group' } }));

    expect(work.log.runsPerNode()).toEqual(onceEach(ALL));
    expect(work.log.aliveDuringScripts()).toEqual([]);
    expect(work.log.alive()).toHaveLength(16);
    expect(work.log.instances().length - 16).toBeLessThanOrEqual(18);
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('two of three copies keep serving when replacements cannot start, and no script runs', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web', { ...QUICK, count: 3 }), nodeNames(3));
    work.inject('web', 'broken');
    const policy = { maxUnavailable: 3, overlap: false, deadline: '2s' };

    const output = await apply(cluster, maintenance(nodeNames(3), { script: work.script() }, { policy }), 1);

    expect(output).toMatch(/deadline .* default\/web/);
    expect(work.log.fewestServing('web')).toBe(2);
    expect(work.log.alive('web')).toHaveLength(2);
    expect(work.log.runs()).toEqual([]);
    expect(await leftovers(cluster)).toEqual([]);
  });

  test('a failing script holds its node and halts the run, until a retry', async () => {
    const { cluster, work } = real;
    const mended = join(work.dir, 'mended');
    const script = work.script({ body: `[ -e ${mended} ] || { echo 'disk is full' >&2; exit 42; }` });
    const manifest = maintenance(nodeNames(2), { script }, { policy: { cordon: 'group' } });
    const watch = work.watchEligibility();

    const failure = await apply(cluster, manifest, 1);

    expect(failure).toMatch(/node-1 failed.*code 42/);
    expect(failure).toContain('disk is full');
    expect((await watch.stop()).everIneligible).toEqual(['node-1', 'node-2']);
    expect(await closedNodes(cluster)).toEqual(['node-1']);

    writeFileSync(mended, '');
    expect(await apply(cluster, manifest, 1)).toMatch(/node-1 failed and is held out[^]*retry/);
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1 });

    await command(cluster, ['retry', NAME]);
    await apply(cluster, manifest);
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 2, 'node-2': 1 });
    expect(await leftovers(cluster)).toEqual([]);
  });
});
