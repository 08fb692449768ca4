// Turns a scenario into a cluster and a manifest.
import type { RawManifest } from '../checkers/rules';
import { Simulation } from '../simulation';
import { batch, csiPlugin, service, singleWriter, system, threeTasks, type JobInput } from '../workloads';
import type { Scenario } from './scenario';

export function buildSimulation(scenario: Scenario, seed: number, trace?: (line: string) => void): Simulation {
  const { version, consul, workers, spares, crowd } = scenario;
  const nodes = [
    ...workers.map(({ rack, memory, rebootSeconds, drainsOnShutdown }) => ({
      meta: { role: 'worker', rack: `r${rack}` },
      memory,
      rebootMs: rebootSeconds * 1000,
      drainOnShutdownMs: drainsOnShutdown ? 20_000 : undefined,
    })),
    ...Array.from({ length: crowd }, () => ({ meta: { role: 'worker', rack: 'r2' }, rebootMs: 10_000 })),
    ...Array.from({ length: spares }, (_, i) => ({ name: `spare-${i + 1}` })),
  ];
  const sim = new Simulation({ seed, version, consul, nodes, trace });
  Object.assign(sim.world.quirks, scenario.quirks);
  if (scenario.sluggish) {
    Object.assign(sim.world.delays, { network: [1, 80], scheduler: [5, 3000], stream: [1, 1000], report: [50, 1000] });
  }
  if (scenario.smallPages) sim.world.largestPage = 3;

  if (scenario.systemJob) sim.deploy(system('logs', { stopDelay: 1 }));
  if (scenario.services.some(({ kind }) => kind === 'volume')) sim.deploy(csiPlugin('plugin'));
  scenario.services.forEach((_, i) => sim.deploy(serviceOf(scenario, i)));
  if (scenario.batchSeconds) sim.deploy(batch('report', { seconds: scenario.batchSeconds }));
  return sim;
}

export function serviceOf({ services, consul, workers }: Scenario, i: number): JobInput {
  const { kind, check, count, ...options } = services[i]!;
  const id = `app-${i}`;
  return service(id, {
    ...options,
    healthyDeadline: 60,
    count: kind === 'volume' ? 1 : Math.min(count, kind === 'distinct' ? workers.length : count),
    check: check === 'consul' && !consul ? 'nomad' : check,
    distinctHosts: kind === 'distinct',
    ...(kind === 'disk' && { disk: 'migrate' }),
    ...(kind === 'volume' && singleWriter(id)),
    ...(kind === 'two groups' && { groups: { front: {}, back: { count: 1 } } }),
    ...(kind === 'own canary' && { update: { Canary: 1, AutoPromote: true, AutoRevert: true } }),
  });
}

export function buildManifest(scenario: Scenario): RawManifest {
  const { toleratesFailure, consulMaintenance, ...policy } = scenario.policy;
  const several = typeof policy.maxUnavailable === 'number' && policy.maxUnavailable > 1;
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
    },
    hooks: scenario.hooks ? { beforeDrain: 'detach', afterReturn: 'attach' } : {},
  } as const;
  return scenario.kind === 'drain'
    ? { ...common, kind: 'drain' }
    : { ...common, kind: 'maintenance', revision: '1', job: jobOf(scenario) };
}

function jobOf({ job: { form, seconds, reboot, verify } }: Scenario): Record<string, unknown> {
  const source =
    form === 'jobspec'
      ? { jobspec: threeTasks(seconds) }
      : { script: `echo patching; ${form === 'restarts agent' ? 'systemctl restart nomad; ' : ''}sleep ${seconds}` };
  return {
    ...source,
    timeout: '2m',
    ...(reboot && { reboot: { timeout: '3m' } }),
    ...(verify && { verify: 'sleep 1' }),
  };
}
