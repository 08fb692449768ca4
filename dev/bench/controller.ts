// The built controller carries out one revision after another, against a small simulated fleet.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execaNode } from 'execa';
import { handoverPlace } from '../../lib/journal/controller-places';
import { packHandover } from '../../lib/journal/handovers';
import { cleanEnv, PROJECT_ROOT } from '../toolchain';
import { startSimulator } from './simulated';
import type { Row } from './table';

const RUNS = 1000;
const MEASURED_AFTER = [100, 250, 500, 750, RUNS];
const NAME = 'benchmark';

/** Loaded into the controller, to say what it holds. */
const METER = `process.on('message', () => (gc(), gc(), process.send(process.memoryUsage())));`;

function handoverOf(revision: number): object {
  const run = { version: 1, kind: 'maintenance', name: NAME, runBy: 'controller', revision: String(revision) };
  const manifest = { ...run, nodes: { names: [`node-${(revision % 3) + 1}`] }, job: { script: 'true' } };
  return {
    Items: packHandover(NAME, { manifest, review: { nodes: [], risks: [] }, by: { host: NAME }, at: Date.now() }),
  };
}

export async function controllerRows(): Promise<Row[]> {
  const dir = mkdtempSync(join(tmpdir(), 'nomad-maintenance-bench-'));
  writeFileSync(join(dir, 'meter.cjs'), METER);
  const simulator = startSimulator({ nodes: 3, jobs: 1, perNode: 1, speed: 50 });
  const address = `http://127.0.0.1:${(await simulator.getOneMessage()) as number}`;
  const controller = execaNode(join(PROJECT_ROOT, 'dist/cli.js'), ['serve', '--listen', '127.0.0.1:0'], {
    nodeOptions: ['--expose-gc', '--require', join(dir, 'meter.cjs')],
    env: { ...cleanEnv(), NOMAD_ADDR: address, NOMAD_MAINTENANCE_LEASE: '3s' },
    ...{ extendEnv: false, stdin: 'ignore', stderr: 'inherit', buffer: false, reject: false },
    ipc: true,
  });
  const handOver = (revision: number): Promise<Response> =>
    fetch(`${address}/v1/var/${handoverPlace(NAME).path}`, {
      method: 'PUT',
      body: JSON.stringify(handoverOf(revision)),
    });

  const samples: NodeJS.MemoryUsage[] = [];
  try {
    let done = 0;
    await handOver(1);
    for await (const line of controller) {
      if (/: (halted|refused|invalid)/.test(line)) throw new Error(line);
      if (!line.endsWith(`${NAME}: done`)) continue;
      if (MEASURED_AFTER.includes(++done)) {
        await controller.sendMessage('measure');
        samples.push((await controller.getOneMessage()) as NodeJS.MemoryUsage);
        console.error(`controller: ${done} runs, ${megabytes(samples.slice(-1), 'heapUsed')} MB of heap`);
      }
      // Leaving the loop would wait for the controller to end.
      if (done === RUNS) controller.kill('SIGKILL');
      else await handOver(done + 1);
    }
  } finally {
    controller.kill('SIGKILL');
    simulator.kill();
    rmSync(dir, { recursive: true });
  }
  const scenario = `controller, after ${MEASURED_AFTER.join(', ')} runs`;
  return [
    { scenario, measure: 'live heap, MB', value: megabytes(samples, 'heapUsed') },
    { scenario, measure: 'resident, MB', value: megabytes(samples, 'rss') },
  ];
}

const megabytes = (samples: readonly NodeJS.MemoryUsage[], field: 'heapUsed' | 'rss'): string =>
  samples.map((sample) => (sample[field] / 2 ** 20).toFixed(1)).join(', ');
