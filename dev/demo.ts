// Deploys main.ts to a real Nomad cluster on loopback with the real cdktf, and shows what the tasks recorded.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { LocalCluster } from './cluster';
import { MARKER } from './cluster/processes';
import { demoReport } from './demo-report';
import { type Env, PROJECT_ROOT } from './toolchain';
import { terraformEnv } from './toolchain-terraform';
import { shellQuote } from './workloads-tasks';
import { Workloads } from './workloads';

const RACKS = ['a', 'a', 'b', 'b'];

function heading(text: string): void {
  console.log(`\n=== ${text}\n`);
}

/** A project in the cluster's folder whose app is main.ts, so that the state and cdktf.out go when the cluster does. */
function createProject(cluster: LocalCluster): string {
  const dir = join(cluster.dir, 'project');
  const words = [process.execPath, require.resolve('tsx/cli'), '--tsconfig', join(PROJECT_ROOT, 'tsconfig.json')];
  const app = [...words, join(PROJECT_ROOT, 'main.ts')].map(shellQuote).join(' ');
  const config = { language: 'typescript', app, projectId: 'demo', sendCrashReports: 'false' };
  mkdirSync(dir);
  writeFileSync(join(dir, 'cdktf.json'), JSON.stringify(config));
  writeFileSync(join(dir, 'package.json'), '{ "private": true }');
  return dir;
}

async function cdktf(project: string, env: Env, ...args: string[]): Promise<void> {
  heading(`cdktf ${args.join(' ')}`);
  // Locking providers ignores the local mirror and goes to the network.
  const child = spawn(join(PROJECT_ROOT, 'node_modules', '.bin', 'cdktf'), [...args, '--skip-provider-lock'], {
    cwd: project,
    // With CI set, cdktf prints plain lines and no spinner.
    env: { ...env, CI: '1', CDKTF_HOME: join(project, '.cdktf'), [MARKER]: project },
    stdio: ['ignore', 'inherit', 'inherit'],
  });
  const [code] = (await once(child, 'close')) as [number | null];
  if (code !== 0) throw new Error(`cdktf ${args.join(' ')} failed`);
}

async function demo(cluster: LocalCluster, env: Env): Promise<boolean> {
  const work = new Workloads(cluster);
  const tool = join(work.dir, 'patch-tool');
  writeFileSync(tool, work.script({ seconds: 2 }), { mode: 0o755 });
  for (const { api } of cluster.clients) await api('/v1/client/metadata', { Meta: { patch_tool: tool } }, 'POST');

  console.log('Starting HTTP services: web (3 copies), api (2) and billing (1, and slow to start), and a system job');
  const counts = { web: 3, api: 2, billing: 1 };
  await work.deployAll([
    { job: work.service('web', { count: counts.web, check: 'nomad' }), on: ['node-1', 'node-2', 'node-3'] },
    { job: work.service('api', { count: counts.api, check: 'nomad' }), on: ['node-2', 'node-4'] },
    { job: work.service('billing', { check: 'nomad', startDelay: 2 }), on: ['node-1'] },
    { job: work.system('logs') },
  ]);

  const project = createProject(cluster);
  try {
    await cdktf(project, env, 'diff');
    const watches = Object.entries(counts).map(([job, count]) => ({ job, count, watch: work.probe(job) }));
    await cdktf(project, env, 'deploy', '--auto-approve');
    const services = await Promise.all(watches.map(async (one) => ({ ...one, probe: await one.watch.stop() })));

    heading('What the tasks themselves recorded');
    const { text, passed } = demoReport(work.log, await cluster.nodes(), services);
    console.log(text);
    return passed;
  } finally {
    await work.close();
  }
}

async function main(): Promise<void> {
  const tools = terraformEnv();
  heading(`Starting Nomad on loopback: 1 server and ${RACKS.length} clients in 2 racks`);
  const cluster = await LocalCluster.start({
    clients: RACKS.map((rack) => ({ meta: { demo: 'nomad-maintenance', rack } })),
  });
  try {
    console.log(`Nomad ${cluster.nomadVersion} is at ${cluster.address} until the demo ends`);
    if (!(await demo(cluster, { ...cluster.env, ...tools }))) process.exitCode = 1;
  } finally {
    await cluster.stop();
    console.log('\nThe cluster is stopped and its files are removed.');
  }
}

main().catch((error: unknown) => {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
});
