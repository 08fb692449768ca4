// Deploys main.ts to a real Nomad cluster on loopback with the real cdktf, and shows what the tasks recorded.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { execa } from 'execa';
import { LocalCluster } from '../cluster';
import { MARKER } from '../cluster/processes';
import { CLIENTS, COPIES, deployWorkloads, WORKLOADS } from './fleet';
import { demoReport } from './report';
import { type Env, PROJECT_ROOT } from '../toolchain';
import { terraformEnv } from '../toolchain/terraform';
import { Workloads } from '../workloads';
import { shellQuote } from '../workloads/tasks';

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

/** Hands each line of its output to `onLine`, without colours or the stack's name. If it fails, the error has them all. */
async function cdktf(project: string, env: Env, args: string[], onLine?: (line: string) => void): Promise<string> {
  // Locking providers ignores the local mirror and goes to the network.
  const child = execa(join(PROJECT_ROOT, 'node_modules', '.bin', 'cdktf'), [...args, '--skip-provider-lock'], {
    cwd: project,
    // With CI set, cdktf prints plain lines and no spinner.
    env: { ...env, CI: '1', CDKTF_HOME: join(project, '.cdktf'), [MARKER]: project },
    ...{ extendEnv: false, stdin: 'ignore', stderr: 'inherit', reject: false },
  });
  const lines: string[] = [];
  for await (const raw of child) {
    const line = stripVTControlCharacters(raw).replace(/^(demo {2}| {6})/, '');
    lines.push(line);
    onLine?.(line);
  }
  if ((await child).failed) throw new Error(`cdktf ${args.join(' ')} failed. All its output:\n${lines.join('\n')}`);
  return lines.join('\n');
}

function previewIn(diff: string): string {
  const [preview, indent = ''] = /^( *)demo\/monthly: [^]*?(?=\s+(previewed at|EOT))/m.exec(diff) ?? [];
  if (!preview) throw new Error(`cdktf diff showed no plan:\n${diff}`);
  return preview.replace(new RegExp(`^${indent}`, 'gm'), '');
}

function printRunLine(line: string): void {
  const [, text] = /\(local-exec\): (?!Executing: )(.*)/.exec(line) ?? [];
  if (text !== undefined) console.log(text);
}

async function demo(cluster: LocalCluster, env: Env): Promise<boolean> {
  const work = new Workloads(cluster);
  const tool = join(work.dir, 'patch-tool');
  writeFileSync(tool, work.script({ seconds: 2 }), { mode: 0o755 });
  for (const { api } of cluster.clients) await api('/v1/client/metadata', { Meta: { patch_tool: tool } }, 'POST');

  console.log(`Starting ${WORKLOADS}`);
  await deployWorkloads(work);

  heading('The stack, main.ts');
  console.log(
    readFileSync(join(PROJECT_ROOT, 'main.ts'), 'utf8')
      .replace(/^(\/\/.*\n)+/, '')
      .trim(),
  );

  const project = createProject(cluster);
  try {
    heading("What will happen: the plan in `cdktf diff`, without Terraform's own lines");
    console.log(previewIn(await cdktf(project, env, ['diff'])));

    const watches = Object.entries(COPIES).map(([job, count]) => ({ job, count, watch: work.probe(job) }));
    heading("The run: `cdktf deploy`, without Terraform's own lines");
    await cdktf(project, env, ['deploy', '--auto-approve'], printRunLine);
    const services = await Promise.all(watches.map(async (one) => ({ ...one, probe: await one.watch.stop() })));

    heading('The check: what the tasks, and probes of the services, recorded meanwhile');
    const { text, passed } = demoReport(work.log, await cluster.nodes(), services);
    console.log(text);
    return passed;
  } finally {
    await work.close();
  }
}

async function main(): Promise<void> {
  const tools = terraformEnv();
  heading(`Starting Nomad on loopback: 1 server and ${CLIENTS.length} nodes in 2 racks`);
  const cluster = await LocalCluster.start({ clients: CLIENTS });
  try {
    console.log(`Nomad ${cluster.nomadVersion} is at ${cluster.address} until the demo ends`);
    if (!(await demo(cluster, { ...cluster.env, ...tools }))) process.exitCode = 1;
  } finally {
    await cluster.stop();
    console.log('\nThe cluster is stopped and its files are removed. To try things yourself, see docs/tutorial.md.');
  }
}

main().catch((error: unknown) => {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
});
