// The ways to roll a script over a cluster: the loop that operators write, and this product under several policies.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { LocalCluster } from '../cluster';
import { PROJECT_ROOT, toolchain } from '../toolchain';
import type { Case } from './cases';

const run = promisify(execFile);

/** A drain that takes this long has stalled: Nomad's drainer sometimes idles until its deadline. */
const DRAIN_DEADLINE_SECONDS = 90;

export interface Method {
  readonly name: string;
  /** Gives whether it stalled. */
  readonly roll: (cluster: LocalCluster, script: string, terms: Case) => Promise<boolean>;
}

const STALLED = 'the drain stalled';
const ONE_NODE = `set -e
began=$(date +%s)
"$NOMAD" node drain -yes -enable -deadline ${DRAIN_DEADLINE_SECONDS}s "$1"
[ $(($(date +%s) - began)) -lt ${DRAIN_DEADLINE_SECONDS} ] || echo '${STALLED}'
MAINTENANCE_NODE_NAME=$2 /bin/sh -c "$SCRIPT"
"$NOMAD" node drain -yes -disable "$1"`;

export const loop: Method = {
  name: 'a loop around nomad node drain, under xargs -P',
  async roll(cluster, script, { maxUnavailable }) {
    const env = { ...cluster.env, NOMAD: toolchain.nomad(cluster.nomadVersion), SCRIPT: script };
    const xargs = run('xargs', ['-n', '2', '-P', String(maxUnavailable), '/bin/sh', '-c', ONE_NODE, 'sh'], { env });
    xargs.child.stdin?.end(cluster.clients.map(({ id, name }) => `${id} ${name}\n`).join(''));
    return (await xargs).stdout.includes(STALLED);
  },
};

function product(options: Readonly<Record<string, string | boolean>>): Method {
  const named = Object.entries(options).map(([option, value]) => `${option}: ${value}`);
  return {
    name: `this product, ${named.join(', ') || 'default policy'}`,
    async roll(cluster, script, { maxUnavailable }) {
      const file = join(cluster.dir, 'manifest.json');
      const policy = { maxUnavailable, ...options };
      const manifest = {
        version: 1,
        kind: 'maintenance',
        name: 'bench',
        nodes: { all: true },
        policy,
        job: { script },
      };
      writeFileSync(file, JSON.stringify(manifest));
      await run(process.execPath, [join(PROJECT_ROOT, 'dist/cli.js'), 'apply', file, '--yes'], { env: cluster.env });
      return false;
    },
  };
}

const FAST = { strategy: 'continuous', overlap: true, cordon: 'brief' };

export const METHODS: readonly Method[] = [loop, product({}), product(FAST), product({ ...FAST, surge: 'singletons' })];
