// Leaves a real Nomad cluster running on loopback, with a few jobs, until Ctrl-C.
import { delimiter } from 'node:path';
import { LocalCluster } from '../cluster';
import { createScratch } from '../cluster/scratch';
import { CLIENTS, deployWorkloads, WORKLOADS } from './fleet';
import { furnish, writeEntry } from './playground-folder';
import { Workloads } from '../workloads';
import { shellQuote } from '../workloads/tasks';

/** The listeners stay, since npm and tsx each pass a signal on, and a second one must not cut the clean-up short. */
function untilStopped(): Promise<void> {
  return new Promise((resolve) => {
    const keepAlive = setInterval(() => undefined, 60_000);
    for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
      process.on(name, () => {
        clearInterval(keepAlive);
        resolve();
      });
    }
  });
}

async function play(dir: string): Promise<void> {
  const bin = furnish(dir);
  // The agents, and so the scripts on the nodes, inherit it.
  process.env.PATH = [bin, process.env.PATH].join(delimiter);
  console.log(`Starting Nomad on loopback, with 1 server and ${CLIENTS.length} nodes`);
  const cluster = await LocalCluster.start({ clients: CLIENTS });
  try {
    console.log(`Starting ${WORKLOADS}`);
    await deployWorkloads(new Workloads(cluster));
    const stopped = untilStopped();
    console.log(`
Nomad ${cluster.nomadVersion} is at ${cluster.address}. To use it, run this in another terminal:

  . ${shellQuote(writeEntry(dir, bin, cluster.address))}

Then follow docs/tutorial.md. Every node is this machine, so do not give them a real upgrade or reboot.
Press Ctrl-C to stop the cluster. That also deletes ${dir}, with whatever you have put there.`);
    await stopped;
  } finally {
    await cluster.stop();
  }
}

async function main(): Promise<void> {
  const folder = createScratch('nomad-playground-');
  await play(folder.dir).finally(() => folder.remove());
  console.log('\nThe cluster is stopped and its files are removed.');
}

main().catch((error: unknown) => {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
});
