// What a contract case may do, on real Nomad and on the simulator alike.
import { type Api, ApiError } from '../../../../dev/cluster/api';
import type { BatchOptions, Job, JobOptions } from '../../../../dev/workloads/jobs';
import { Nomad } from '../../../../lib/clients/nomad';
import { setSick } from '../hosts/health';
import { powerOff, powerOn, startAgent, stopAgent } from '../hosts/machine';
import { Link, Network } from '../network';
import type { Trait } from '../nomad/versions';
import { OPERATOR } from '../state';
import { batch, service, system } from '../workloads';
import { NOMAD_ADDRESS, World } from '../world';

/** Each case has a datacenter to itself, so that on a real cluster they can all run at once. */
export const NODES = [
  'surge-1',
  'surge-2',
  'park-1',
  'restart-1',
  'reboot-1',
  'system-1',
  'untidy-1',
  'untidy-2',
  'half-1',
  'half-2',
  'half-3',
  'batch-1',
  'batch-2',
  'pin-1',
  'pin-2',
  'action-1',
  'disk-1',
  'disk-2',
].map((name) => ({
  name,
  datacenter: name.split('-')[0]!,
  meta: (name === 'park-1' ? { 'odd.key': '/a "b" é' } : {}) as Record<string, string>,
}));

export interface Stage {
  /** Whether it is Nomad 1.6. */
  readonly legacy: boolean;
  readonly traits: ReadonlySet<Trait>;
  /** The product's client, so that the cases also show that it can read the answers. */
  readonly nomad: Nomad;
  readonly api: Api;
  nodeId(name: string): string;
  service(id: string, options: JobOptions): Job;
  system(id: string, options: JobOptions): Job;
  batch(id: string, options: BatchOptions): Job;
  sicken(job: string): void;
  /** In its `alloc/data`. */
  putOnDisk(copy: { id: string; nodeId: string }, name: string, kind: 'file' | 'socket'): void;
  restartAgent(name: string): Promise<void>;
  /** Cuts the power, and starts the machine again. */
  powerCycle(name: string): Promise<void>;
  sleep(ms: number): Promise<void>;
}

export type Case = (stage: Stage) => Promise<void>;

/** Repeats assertions until they pass, for up to half a minute of the stage's time. */
export async function soon<T>(stage: Pick<Stage, 'sleep'>, check: () => Promise<T>): Promise<T> {
  for (let tries = 0; ; tries++) {
    try {
      return await check();
    } catch (error) {
      if (tries === 200) throw error;
    }
    await stage.sleep(150);
  }
}

export async function simulate(
  version: string,
  play: (stage: Stage, behind: { world: World; link: Link }) => Promise<void>,
): Promise<void> {
  const world = new World({ version });
  for (const node of NODES) world.addNode(node);
  world.actionOn = ({ group }, name) => {
    const script = group.Tasks[0]!.Actions!.find(({ Name }) => Name === name)!.Args!.at(-1)!;
    const after = (command: string): string | undefined => new RegExp(`${command} ([^;]+)`).exec(script)?.[1];
    return { output: after('echo'), code: Number(after('exit') ?? 0), ms: Number(after('sleep') ?? 0) * 1000 };
  };
  const link = new Link(new Network(world), OPERATOR);
  const api: Api = async (path, body, method = body === undefined ? 'GET' : 'PUT') => {
    const request = { url: NOMAD_ADDRESS + path, headers: {}, body: JSON.stringify(body), timeoutMs: 30_000 };
    const answer = await link.send({ ...request, method: method as 'GET' });
    if (answer.status >= 300) throw new ApiError(answer.status, `${method} ${path}: ${answer.status} ${answer.body}`);
    return JSON.parse(answer.body.toString() || '""');
  };
  const cycle = (off: typeof powerOff, on: typeof powerOn) => async (name: string) => {
    off(world, world.node(name));
    await link.sleep(2000);
    on(world, world.node(name));
  };
  const played = play(
    {
      legacy: world.legacy,
      traits: world.traits,
      nomad: new Nomad({ address: NOMAD_ADDRESS, transport: link }, link),
      api,
      nodeId: (name) => world.node(name).id,
      service,
      system,
      batch,
      sicken: (job) => world.store.jobs.get(`default/${job}`)?.allocs.forEach((alloc) => setSick(world, alloc, true)),
      putOnDisk: ({ id }, name, kind) =>
        world.store.allocs.get(id)!.local.files.set(`alloc/data/${name}`, kind === 'file' ? 4 : kind),
      restartAgent: cycle(stopAgent, startAgent),
      powerCycle: cycle(powerOff, powerOn),
      sleep: (ms) => link.sleep(ms),
    },
    { world, link },
  );
  let over = false;
  const end = (): boolean => (over = true);
  played.then(end, end);
  if (!(await world.time.until(() => over, 3_600_000))) throw new Error('The case did not end');
  await played;
}
