// Kills the command at a chosen step: Nomad or Consul has acted on a request, and the answer never arrives.
import type { LocalCluster } from '../../dev/cluster';
import { spawnCli } from './cli';
import { isWrite, type Request, startProxy } from './proxy';
import { consulMaintenance } from './runs';

interface Scene extends Request {
  readonly cluster: LocalCluster;
  readonly node: { readonly id: string; readonly name: string };
}

const cordons = ({ path, body }: Scene) => path.endsWith('/eligibility') && body.includes('"ineligible"');
const isParkedJob = ({ path, node }: Scene) =>
  new RegExp(`^/v1/job/nomad-maintenance-[^/]*${node.id.slice(0, 8)}[^/]*$`).test(path);
const changesDrain = ({ path, node }: Scene) => path === `/v1/node/${node.id}/drain`;
const opensGate = (task: string) => (scene: Scene) => scene.method === 'PUT' && scene.path.endsWith(`/${task}`);

const STEPS = {
  /** The cordon of a node that waits for its turn. */
  check: cordons,
  park: (scene) => scene.method === 'POST' && isParkedJob(scene),
  cordon: (scene) => cordons(scene) && scene.path.includes(scene.node.id),
  surge: (scene) => isWrite(scene) && scene.path === '/v1/job/solo',
  promote: ({ path }) => path.startsWith('/v1/deployment/promote/'),
  /** The stop of a service, after which the run settles. */
  move: ({ path }) => path.endsWith('/stop'),
  empty: changesDrain,
  consul: async ({ path, cluster, node }) =>
    path.startsWith('/v1/health/') && node.name in (await consulMaintenance(cluster)),
  job: opensGate('maintenance-script'),
  reboot: opensGate('maintenance-reboot'),
  verify: opensGate('maintenance-verify'),
  purge: (scene) => scene.method === 'DELETE' && isParkedJob(scene),
  return: (scene) => changesDrain(scene) && scene.body.includes('"MarkEligible":true'),
} satisfies Record<string, (scene: Scene) => boolean | Promise<boolean>>;

export type Step = keyof typeof STEPS;

/** Applies the manifest, with a short lease, and fails unless it gets as far as that step on that node. */
export async function applyAndKill(cluster: LocalCluster, manifest: object, step: Step, name: string): Promise<void> {
  const node = { name, id: cluster.client(name).id };
  const after = async (request: Request) => {
    if (!(await STEPS[step]({ ...request, cluster, node }))) return undefined;
    running.signal('SIGKILL');
    return 'stall' as const;
  };
  const consulAddress = cluster.consul!.server.address;
  const [nomad, consul] = await Promise.all([cluster.address, consulAddress].map((to) => startProxy(to, { after })));
  const env = { NOMAD_ADDR: nomad?.address, CONSUL_HTTP_ADDR: consul?.address, NOMAD_MAINTENANCE_LEASE: '1s' };
  const args = ['apply', manifest, '--yes', '--consul-agent-port', new URL(consulAddress).port];
  const running = spawnCli(cluster, args, { env });

  const { signal, output } = await running.done;
  if (signal !== 'SIGKILL') throw new Error(`The run ended before the step ${step} on ${name}:\n${output}`);
}
