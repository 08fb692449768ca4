import { type ClusterOptions, LocalCluster, sleep } from '../../dev/cluster';
import { NOMAD_VERSIONS } from '../../dev/test/plan';
import { Workloads } from '../../dev/workloads';
import { killCommands } from './cli-process';
import { closeProxies } from './proxy';

export { sleep, waitFor } from '../../dev/cluster';

export { NOMAD_VERSIONS };

/** Read its properties inside a test; they do not exist before. */
export interface Real {
  readonly cluster: LocalCluster;
  /** New for each test, with an empty log. */
  readonly work: Workloads;
}

const HOOK_TIMEOUT_MS = 180_000;

/** One cluster for the enclosing `describe`, reset between its tests. */
export function useCluster(options: ClusterOptions = {}): Real {
  let cluster: LocalCluster | undefined;
  let work: Workloads | undefined;

  beforeAll(async () => {
    cluster = await LocalCluster.start({ nomadVersion: NOMAD_VERSIONS[0], ...options });
  }, HOOK_TIMEOUT_MS);
  beforeEach(async () => {
    if (work) await cluster?.reset();
    work = cluster && new Workloads(cluster);
  }, HOOK_TIMEOUT_MS);
  afterEach(async () => {
    await killCommands();
    closeProxies();
    await work?.close();
  }, HOOK_TIMEOUT_MS);
  afterAll(() => cluster?.stop(), HOOK_TIMEOUT_MS);

  return {
    get cluster() {
      return present(cluster);
    },
    get work() {
      return present(work);
    },
  };
}

/** Repeats assertions until they pass, and fails with the last one that did not. A returned `false` does not pass. */
export async function eventually<T>(check: () => T | Promise<T>, timeoutMs = 30_000): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    try {
      const value = await check();
      if (value === false) throw new Error(`Still false after ${timeoutMs} ms: ${String(check)}`);
      return value;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(100);
  }
}

function present<T>(value: T | undefined): T {
  if (!value) throw new Error('The cluster exists only inside a test, and only if it started');
  return value;
}
