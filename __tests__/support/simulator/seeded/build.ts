// Turns a scenario into a cluster and a manifest.
import type { JobOptions } from '../../../../dev/workloads/jobs';
import type { RawManifest } from '../checkers/rules';
import { crash } from '../hosts/harms';
import { Simulation } from '../simulation';
import { batch, csiPlugin, halfDeploy, service, singleWriter, system, threeTasks, type JobInput } from '../workloads';
import type { Scenario } from './scenario';
import { deployStateful, storageOf, termsOf } from './stateful';

/** Too little for any other task. Nodes get it on top, so that `exec` never takes the room that a plan counted on. */
export const EXEC_MB = 10;

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;

export async function buildSimulation(
  scenario: Scenario,
  seed: number,
  trace?: (line: string) => void,
): Promise<Simulation> {
  const { version, consul, workers, spares, crowd, docker, servers, stateful } = scenario;
  const nodes = [
    ...workers.map(({ rack, memory, rebootSeconds, drainsOnShutdown, volatile }, i) => ({
      ...{ docker, volatile, server: i < servers },
      meta: { role: 'worker', rack: `r${rack}`, ...((i + 1) % scenario.cycle.sparesEvery === 0 && { patched: 'yes' }) },
      memory: memory + (scenario.cycle.exec ? EXEC_MB : 0),
      rebootMs: rebootSeconds * 1000,
      drainOnShutdownMs: drainsOnShutdown ? 20_000 : undefined,
    })),
    ...Array.from({ length: crowd }, () => ({ meta: { role: 'worker', rack: 'r2' }, rebootMs: 10_000, docker })),
    ...Array.from({ length: spares }, (_, i) => ({ name: `spare-${i + 1}`, meta: { rack: `r${3 + i}` } })),
  ].map((node, i) => ({ ...node, ...storageOf(scenario, i) }));
  const sim = new Simulation({ seed, version, consul, nodes, trace });
  // With its gate open and its folder lost, such a script would keep rebooting the only agent that could close the gate.
  const mayLoop = scenario.job.form === 'schedules reboot' && workers[0]?.volatile;
  if (scenario.talksToWorker && !mayLoop) sim.world.entry = sim.world.servers[0];
  Object.assign(sim.world.quirks, scenario.quirks);
  if (scenario.sluggish) {
    Object.assign(sim.world.delays, { network: [1, 80], scheduler: [5, 3000], stream: [1, 1000], report: [50, 1000] });
  }
  sim.network.roams = scenario.cycle.roams;
  if (scenario.smallPages) sim.world.largestPage = 3;

  const terms = stateful?.systemJobHasTerms && termsOf(stateful, sim.world.time.now);
  if (stateful) deployStateful(sim, scenario, stateful);
  if (scenario.systemJob) sim.deploy(system('logs', { stopDelay: 1, minHealthyTime: 5, ...terms }));
  if (scenario.services.some(({ kind }) => kind === 'volume')) sim.deploy(csiPlugin('plugin'));
  scenario.services.forEach((_, i) => sim.deploy(serviceOf(scenario, i)));
  if (scenario.batchSeconds) sim.deploy(batch('report', { seconds: scenario.batchSeconds }));
  await untidy(sim, scenario);
  // A window can close only on the minute, so the run starts at the second that suits.
  const { closing } = scenario.cycle;
  if (closing) await sim.pass(MINUTE_MS - ((sim.world.time.now + closing.afterSeconds * 1000) % MINUTE_MS));
  return sim;
}

const isHalfDeployed = (found: string): found is 'waits' | 'paused' | 'failed' =>
  ['waits', 'paused', 'failed'].includes(found);

/** Whether only an owner can bring the cluster to where a run may pass. */
export const needsOwner = ({ services, systemJob, systemJobFound }: Scenario): boolean =>
  services.some(({ found }) => isHalfDeployed(found) || found === 'short') ||
  (systemJob && isHalfDeployed(systemJobFound));

async function untidy(sim: Simulation, { services, systemJob, systemJobFound, stateful }: Scenario): Promise<void> {
  const { world } = sim;
  for (const [i, { found }] of services.entries()) {
    const job = world.store.jobs.get(`default/app-${i}`)!;
    const [copy] = job.allocs;
    if (isHalfDeployed(found)) await halfDeploy(sim, job, found);
    else if (copy && found === 'short') crash(world, copy);
    else if (copy && found === 'stale verdict') copy.healthy = copy.local.watch!.verdict = false;
  }
  if (systemJob && isHalfDeployed(systemJobFound))
    await halfDeploy(sim, world.store.jobs.get('default/logs')!, systemJobFound);
  if (stateful?.found === 'a member dead' || services.some(({ found }) => found === 'short')) await sim.pass(5000);
}

export function serviceOf({ services, consul, workers }: Scenario, i: number): JobInput {
  const { kind, check, count, binds, maxParallel, memory, startDelay, stopDelay, minHealthyTime } = services[i]!;
  const id = `app-${i}`;
  return service(id, {
    ...{ maxParallel, memory, startDelay, stopDelay, minHealthyTime },
    healthyDeadline: 60,
    count: kind === 'volume' ? 1 : Math.min(count, kind === 'distinct' ? workers.length : count),
    check: check === 'consul' && !consul ? 'nomad' : check,
    distinctHosts: kind === 'distinct',
    ...(kind === 'disk' && { disk: 'migrate' }),
    ...(kind === 'volume' && singleWriter(id)),
    ...(kind === 'two groups' && { groups: { front: {}, back: { count: 1 } } }),
    ...(kind === 'own canary' && { update: { Canary: 1, AutoPromote: true, AutoRevert: true } }),
    ...(kind === 'plain' && BINDINGS[binds]),
  });
}

const BINDINGS: Record<Scenario['services'][number]['binds'], JobOptions> = {
  nothing: {},
  port: { count: 1, check: 'none', group: { Networks: [{ ReservedPorts: [{ Label: 'fixed', Value: 8080 }] }] } },
  'groups apart': { count: 1, groups: { front: {}, back: {} }, job: { Constraints: [{ Operand: 'distinct_hosts' }] } },
  'one a rack': { count: 2, constraints: [{ LTarget: '${meta.rack}', Operand: 'distinct_property' }] },
  'unjudged group': { groups: { front: {}, back: { update: { MaxParallel: 0 } } } },
};

export function buildManifest(scenario: Scenario, startsAt: number): RawManifest {
  const { toleratesFailure, consulMaintenance, strategy, overlap, cordon, surge, canaryNodes, ...policy } =
    scenario.policy;
  const { plain, kind } = scenario;
  const several = typeof policy.maxUnavailable === 'number' && policy.maxUnavailable > 1;
  const { approval, rebalance, gates, where } = scenario.cycle;
  const beside = kind === 'maintenance' && where === 'beside the work';
  const common = {
    version: 1,
    name: 'main',
    nodes: { meta: { role: 'worker' } },
    policy: {
      ...policy,
      ...(scenario.crowd > 0 && { maxUnavailable: 24, maxDuration: undefined }),
      deadline: '3m',
      consulMaintenance: consulMaintenance && scenario.consul,
      maxFailedNodes: toleratesFailure && several ? 1 : 0,
      ...(!plain && { strategy, overlap, cordon, surge, canaryNodes, rebalance }),
      ...timesOf(scenario, startsAt),
      ...(approval === 'canary' && { approval, ...((!plain || kind === 'drain') && { canaryNodes: 1 }) }),
      ...(approval === 'wave' && (plain || strategy === 'waves') && scenario.crowd === 0 && { approval }),
      ...(gates.some(({ kind }) => kind === 'alert') && {
        checks: [{ name: 'alerts', command: 'true', timeout: '1m' }],
      }),
      ...(beside && { grace: '0s', consulMaintenance: false }),
      ...(beside && !plain && { surge: 'none', cordon: 'auto', rebalance: false }),
    },
    hooks: scenario.hooks ? { beforeDrain: 'detach', afterReturn: 'attach' } : {},
  } as const;
  return kind === 'drain'
    ? { ...common, kind: 'drain' }
    : {
        ...common,
        kind: 'maintenance',
        revision: '1',
        job: { ...jobOf(scenario), ...cycleOf(scenario) },
        drain: !beside,
      };
}

export function buildRival(rival: Scenario['rivals'][number], name: string, names: readonly string[]): RawManifest {
  const { kind, policy, prepare, seconds } = rival;
  const beside = kind === 'beside the work';
  const common = {
    version: 1,
    name,
    nodes: { names },
    ...(policy && { policy: { ...policy, deadline: '3m', ...(beside && { surge: undefined, cordon: undefined }) } }),
  } as const;
  if (kind === 'drain' || kind === 'drain now') return { ...common, kind: 'drain' };
  const job = { script: `sleep ${seconds}`, timeout: '2m', ...(prepare && { prepare: `sleep ${seconds}` }) };
  return { ...common, kind: 'maintenance', job, drain: !beside };
}

/** In January. In Fiji, the simulator starts at midnight. */
const HOURS_AHEAD = {
  UTC: 0,
  'America/New_York': -5,
  'Asia/Kathmandu': 5.75,
  'Pacific/Fiji': 12,
  'Pacific/Auckland': 13,
};

function timesOf({ cycle: { closing } }: Scenario, startsAt: number): Record<string, unknown> {
  if (!closing) return {};
  const { by, timeZone, afterSeconds, minutes } = closing;
  const closes = startsAt + afterSeconds * 1000 + HOURS_AHEAD[timeZone] * HOUR_MS;
  const opens = closes + minutes * MINUTE_MS;
  const zone = timeZone === 'UTC' ? {} : { timeZone };
  const written = (at: number): string => new Date(at).toISOString().slice(0, 16);
  const daily = (from: number, to: number) => ({ start: written(from).slice(11), end: written(to).slice(11), ...zone });
  const weekly = (from: number, to: number) => ({
    ...daily(from, to),
    days: [new Date(from).toUTCString().slice(0, 3).toLowerCase()],
  });
  const [dayBefore, dayAfter] = [closes - 24 * HOUR_MS, opens + 24 * HOUR_MS];
  if (by === 'window') return { window: daily(opens, closes) };
  // The second has the right hours on the wrong day.
  if (by === 'windows')
    return {
      window: [
        weekly(closes - 2 * HOUR_MS, closes),
        weekly(dayAfter - HOUR_MS, dayAfter + HOUR_MS),
        weekly(opens, dayAfter),
      ],
    };
  const past = written(dayBefore - HOUR_MS).slice(0, 10);
  return {
    blackouts: [
      { from: past, to: past, ...zone },
      { from: written(closes), to: written(opens), ...zone },
    ],
    ...(by === 'blackouts in a window' && { window: weekly(closes - HOUR_MS, dayAfter - 2 * HOUR_MS) }),
  };
}

function cycleOf({ cycle: { sparesEvery, prepare, where }, job, servers }: Scenario): Record<string, unknown> {
  const restart = job.form === 'restarts agent' ? 'systemctl restart nomad; ' : '';
  const replaced = where === 'replaced' && servers === 0;
  return {
    ...(sparesEvery > 0 && { unless: '# unless\nsleep 1; has-meta patched', aheadAtOnce: 3 }),
    ...(prepare && { prepare: '# prepare\nsleep 2' }),
    ...(where !== 'drained node' && { reboot: undefined }),
    ...((where === 'executor' || where === 'replaced') && {
      runOn: 'executor',
      jobspec: undefined,
      script: replaced ? `terminate ${job.seconds * 5}; sleep 1` : `${restart}sleep ${job.seconds}`,
      verify: job.verify && !replaced ? '# verify\nsleep 1' : undefined,
      replacedBy: replaced ? { names: ['*-new'] } : undefined,
    }),
  };
}

function jobOf({ job: { form, seconds, reboot, verify } }: Scenario): Record<string, unknown> {
  const last = form === 'schedules reboot' ? `; install-kernel ${seconds * 10}` : '';
  const source =
    form === 'jobspec'
      ? { jobspec: threeTasks(seconds) }
      : {
          script: `echo patching; ${form === 'restarts agent' ? 'systemctl restart nomad; ' : ''}sleep ${seconds}${last}`,
        };
  return {
    ...source,
    timeout: '2m',
    ...(reboot && { reboot: { timeout: '3m' } }),
    ...(verify && { verify: 'sleep 1' }),
  };
}
