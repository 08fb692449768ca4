// The built command against a simulated fleet, which another process serves over HTTP.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa, execaNode, type Subprocess } from 'execa';
import { cleanEnv, PROJECT_ROOT } from '../toolchain';
import { describePolicy, type Options } from './methods';
import type { Tally } from './simulated-server';
import type { Row } from './table';

const MANIFEST = 'manifest.json';
const JOBS = 2000;
const ALLOCATIONS_PER_NODE = 10;

/** Both with a budget of 10%. */
export const POLICIES: Readonly<Record<string, Options>> = {
  default: {},
  group: { cordon: 'group', strategy: 'waves' },
};

const manifestOf = (policy: object): object => ({
  version: 1,
  kind: 'maintenance',
  name: 'benchmark',
  nodes: { meta: { role: 'worker' } },
  policy: { maxUnavailable: '10%', ...policy },
  job: { script: 'true' },
});

/** Loaded into the command, to say at its end what it used. */
const METER = `process.on('exit', () => require('node:fs').writeFileSync(__dirname + '/usage.json', JSON.stringify(process.resourceUsage())));`;

interface Measured extends Tally {
  readonly seconds: number;
  readonly cpuSeconds: number;
  readonly megabytes: number;
  /** The command's JSON. */
  readonly result: { readonly verdict?: string; readonly outcome?: string };
}

export async function simulatedRows(sizes: readonly number[], policies: readonly Options[]): Promise<Row[]> {
  const dir = mkdtempSync(join(tmpdir(), 'nomad-maintenance-bench-'));
  try {
    writeFileSync(join(dir, 'meter.cjs'), METER);
    const rows: Row[] = [];
    for (const policy of policies) {
      writeFileSync(join(dir, MANIFEST), JSON.stringify(manifestOf(policy)));
      for (const nodes of sizes) rows.push(...(await rowsFor(nodes, policy, dir)));
    }
    return rows;
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

async function rowsFor(nodes: number, policy: Options, dir: string): Promise<Row[]> {
  const fleet = `simulated, ${nodes.toLocaleString('en')} nodes, ${describePolicy(policy)}`;
  const server = startSimulator({ nodes, jobs: JOBS, perNode: ALLOCATIONS_PER_NODE, speed: 1 });
  try {
    const port = (await server.getOneMessage()) as number;
    const step = async (measure: string, args: string[], expected: string, scripts: number): Promise<Row> => {
      console.error(`${fleet}: ${measure}`);
      const measured = await command(server, port, dir, args);
      const ending = measured.result.verdict ?? measured.result.outcome;
      if (ending !== expected || measured.scripts !== scripts) {
        throw new Error(`${fleet}: ${measure} ended as ${ending}, with ${measured.scripts} scripts run`);
      }
      const value = describe(measured);
      console.error(`  ${value}`);
      return { scenario: fleet, measure, value };
    };
    return [
      await step('plan', ['plan', MANIFEST], 'ready', 0),
      await step('check', ['check'], 'ready', 0),
      await step('whole run', ['apply', MANIFEST, '--yes'], 'done', nodes),
      await step('plan with nothing left to do', ['plan', MANIFEST], 'nothing-to-do', 0),
    ];
  } finally {
    server.kill();
  }
}

async function command(server: Simulator, port: number, dir: string, args: string[]): Promise<Measured> {
  const cli = [join(PROJECT_ROOT, 'dist/cli.js'), ...args, '--format', 'json'];
  const started = performance.now();
  const {
    exitCode: code,
    stdout,
    stderr,
  } = await execa(process.execPath, ['--require', './meter.cjs', ...cli], {
    cwd: dir,
    env: { ...cleanEnv(), NOMAD_ADDR: `http://127.0.0.1:${port}` },
    ...{ extendEnv: false, stdin: 'ignore', maxBuffer: 2 ** 29, reject: false },
  });
  const seconds = (performance.now() - started) / 1000;
  if (code !== 0) throw new Error(`${args[0]} exited with ${code}:\n${(stderr || stdout).slice(-4000)}`);

  const usage = JSON.parse(readFileSync(join(dir, 'usage.json'), 'utf8')) as NodeJS.ResourceUsage;
  await server.sendMessage('tally');
  return {
    ...((await server.getOneMessage()) as Tally),
    seconds,
    cpuSeconds: (usage.userCPUTime + usage.systemCPUTime) / 1e6,
    megabytes: usage.maxRSS / 1024,
    result: JSON.parse(stdout) as Measured['result'],
  };
}

type Simulator = Subprocess<{ ipc: true; stdio: 'inherit' }>;

/** Its first message is its port. With a `speed` above 1, its time passes that much faster than the wall clock's. */
export function startSimulator({
  nodes,
  jobs,
  perNode,
  speed,
}: Record<'nodes' | 'jobs' | 'perNode' | 'speed', number>): Simulator {
  return execaNode(join(__dirname, 'simulated-server.ts'), [nodes, jobs, perNode, speed].map(String), {
    nodeOptions: ['--require', require.resolve('tsx/cjs'), '--max-old-space-size=4096'],
    stdio: 'inherit',
    ipc: true,
    reject: false,
  });
}

function describe({
  seconds,
  cpuSeconds,
  megabytes,
  requests,
  stops,
  bytes,
  unpackedBytes,
  moves,
  mostConnections,
}: Measured): string {
  return [
    `${seconds.toFixed(1)} s (${cpuSeconds.toFixed(1)} s of CPU)`,
    `${megabytes.toFixed(0)} MB peak`,
    `${requests.toLocaleString('en')} requests${stops > 0 ? ` (${(requests - stops).toLocaleString('en')} besides stops)` : ''} on ${mostConnections} connections`,
    `${(bytes / 2 ** 20).toFixed(1)} MB sent and received (${(unpackedBytes / 2 ** 20).toFixed(1)} MB unpacked)`,
    ...(moves > 0 ? [`${moves.toLocaleString('en')} moves`] : []),
  ].join(', ');
}
