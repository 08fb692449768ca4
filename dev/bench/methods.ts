// The ways to roll a script over a cluster: the loop that operators write, and this product under several policies.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import type { RunEvent } from '../../lib/model/events';
import type { LocalCluster } from '../cluster';
import { PROJECT_ROOT, toolchain } from '../toolchain';
import type { Case } from './cases';

const run = execa({ extendEnv: false });

/** A drain that takes this long has stalled: Nomad's drainer sometimes idles until its deadline. */
const DRAIN_DEADLINE_SECONDS = 90;

export interface Method {
  readonly name: string;
  readonly roll: (cluster: LocalCluster, script: string, terms: Case) => Promise<Rolled>;
}

export interface Rolled {
  readonly stalled: boolean;
  /** Summed over the nodes: the seconds from opening each until its system job had stayed healthy. */
  readonly proving: number;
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
    const input = cluster.clients.map(({ id, name }) => `${id} ${name}\n`).join('');
    const xargs = run('xargs', ['-n', '2', '-P', String(maxUnavailable), '/bin/sh', '-c', ONE_NODE, 'sh'], {
      env,
      input,
    });
    return { stalled: (await xargs).stdout.includes(STALLED), proving: 0 };
  },
};

export type Options = Readonly<Record<string, string | number | boolean>>;

export const describePolicy = (options: Options): string =>
  Object.entries(options)
    .map(([option, value]) => `${option}: ${value}`)
    .join(', ') || 'default policy';

/** It rolls one pool, or else every node. */
export function product(options: Options, pool?: string): Method {
  const name = pool ? `bench-${pool}` : 'bench';
  return {
    name: `this product, ${describePolicy(options)}`,
    async roll(cluster, script, { maxUnavailable }) {
      const file = join(cluster.dir, `${name}.json`);
      const policy = { maxUnavailable, ...options };
      const manifest = {
        version: 1,
        kind: 'maintenance',
        name,
        nodes: pool ? { nodePools: [pool] } : { all: true },
        policy,
        job: { script },
      };
      writeFileSync(file, JSON.stringify(manifest));
      const command = [join(PROJECT_ROOT, 'dist/cli.js'), 'apply', file, '--yes', '--events', '-'];
      const { stdout } = await run(process.execPath, command, { env: cluster.env });
      const events = stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line) as RunEvent);
      return { stalled: false, proving: secondsProving(events) };
    },
  };
}

function secondsProving(events: readonly RunEvent[]): number {
  const since = new Map<string, number>();
  let ms = 0;
  for (const event of events) {
    if (event.type === 'step' && event.step === 'prove') for (const { id } of event.nodes) since.set(id, event.time);
    if (event.type === 'node') ms += event.time - (since.get(event.node.id) ?? event.time);
  }
  return ms / 1000;
}

export const oldPace = product({ strategy: 'waves', overlap: false, canaryNodes: 0, cordon: 'wave' });

export const METHODS: Readonly<Record<string, Method>> = {
  loop,
  default: product({}),
  singletons: product({ surge: 'singletons' }),
  'old-pace': oldPace,
};
