// Small untidy clusters, each with a run that the first release got wrong. Both releases are run on them.
import type { RunReport } from '../../../lib/model/events';
import { planText } from '../../../lib/report/plan-text';
import {
  closedNodes,
  drain,
  eventsOf,
  maintenance,
  MINUTE,
  outcome,
  ranOn,
  results,
  SECOND,
  serving,
  writesOf,
} from './cases';
import type { RawManifest } from './checkers/rules';
import { powerOff } from './hosts/machine';
import { purge, register } from './nomad/jobs';
import type { Simulation, SimulationOptions } from './simulation';
import { OPERATOR, type Fact } from './state';
import { halfDeploy, service, system } from './workloads';
import type { NodeOptions } from './world';

export interface UntidyCase {
  readonly options?: Partial<SimulationOptions>;
  readonly manifest: RawManifest;
  /** Added to its policy, except for the first release, which had no such fields. */
  readonly newer?: RawManifest['policy'];
  readonly prepare: (sim: Simulation) => unknown;
  /** What the checkers say of the first release, by themselves. */
  readonly caught: RegExp;
  /** The right result. */
  readonly right: (sim: Simulation, report: RunReport) => void;
}

const script = (text: string, more = {}) => ({ job: { script: text, ...more } });
const each = (options: NodeOptions, ...names: string[]) => names.map((name) => ({ name, ...options }));
const pinnedTo = (name: string) => ({ constraints: [{ LTarget: '${node.unique.name}', Operand: '=', RTarget: name }] });

/** Once, when the first fact that matches has happened. */
function upon(sim: Simulation, matches: (fact: Fact) => boolean, action: () => void): void {
  let done = false;
  sim.world.observers.push((fact) => void (!done && matches(fact) && ((done = true), sim.world.time.after(1, action))));
}

const haltsAtA = (why: RegExp, held: string[]) => (sim: Simulation, report: RunReport) => {
  expect(outcome(report)).toMatch(why);
  expect([ranOn(sim), closedNodes(sim)]).toEqual([['A'], held]);
};

const isRefused = (why: RegExp) => (sim: Simulation, report: RunReport) => {
  expect(outcome(report)).toMatch(why);
  expect([report.outcome, writesOf(sim)]).toEqual(['refused', []]);
};

const isDone = (_: Simulation, report: RunReport) => expect(outcome(report)).toBe('done');

export const UNTIDY_CASES: Readonly<Record<string, UntidyCase>> = {
  'a patch makes a system job exit 3 s after each start': {
    manifest: maintenance('*', { canaryNodes: 1, waveInterval: '10s' }, script('break system-jobs 3')),
    prepare: (sim) => sim.deploy(system('logs', { minHealthyTime: 8 })),
    caught: /^6: .*reports success, though A cannot keep default\/logs running/,
    right: haltsAtA(/^halted: A failed and is held out: .*default\/logs.* has failed/, ['A']),
  },
  'each node loses power just after its script': {
    manifest: maintenance('*', { cordon: 'wave', waveInterval: '10s' }, script('break power 3; sleep 1')),
    prepare: (sim) => (sim.world.heartbeatMs = 5 * MINUTE),
    caught: /^6: .*reports success, though A is off/,
    right: haltsAtA(/^halted: A was done, but after 5m/, []),
  },
  'a patch breaks Docker, and the node reboots': {
    options: { nodes: each({ docker: true }, 'A', 'B') },
    manifest: maintenance('*', {}, script('break docker; sleep 1', { reboot: {} })),
    prepare: () => undefined,
    caught: /^6: .*reports success, though A has lost Docker/,
    right: haltsAtA(/^halted: A failed and is held out: .*driver docker was healthy before/, ['A']),
  },
  'a patch breaks Docker, which Nomad sees only at its next look': {
    options: { nodes: each({ docker: true }, 'A', 'B') },
    manifest: maintenance('*', {}, script('break docker; sleep 1')),
    prepare: () => undefined,
    caught: /^6: .*reports success, though A has lost Docker/,
    right: haltsAtA(/^halted: A failed and is held out: .*driver docker was healthy before/, ['A']),
  },
  'the owner has rejected a canary, and the job is surged': {
    manifest: drain('A', { surge: 'singletons' }),
    prepare: (sim) => halfDeploy(sim, sim.deploy(service('web'), ['A']), 'failed'),
    caught: /^6: .*stops a good copy of default\/web/,
    right: isRefused(/deployment \w+ of default\/web has failed/),
  },
  'the newest version has failed, and two old copies serve': {
    manifest: maintenance('A'),
    prepare: (sim) => halfDeploy(sim, sim.deploy(service('web', { count: 2 }), ['A', 'B']), 'failed'),
    caught: /^6: .*stops a good copy of default\/web/,
    right: isRefused(/deployment \w+ of default\/web has failed.*2 copies of version 0/),
  },
  'the newest version of a system job has failed': {
    manifest: maintenance('*'),
    prepare: (sim) => halfDeploy(sim, sim.deploy(system('logs')), 'failed'),
    caught: /^6: .*stops a good copy of default\/logs/,
    right: isRefused(/deployment \w+ of default\/logs has failed/),
  },
  'a node loses power while its singleton is stopping': {
    manifest: maintenance('A', { deadline: '10m' }),
    newer: { overlap: false },
    prepare(sim) {
      sim.deploy(service('solo', { stopDelay: 10 }), ['A']);
      upon(
        sim,
        ({ type }) => type === 'stopped',
        () => powerOff(sim.world, sim.world.node('A')),
      );
    },
    caught: /^deadline: .*only a parked job keeps from being down/,
    right(sim, report) {
      expect(results(report)).toEqual({ A: 'failed' });
      expect(serving(sim.world.store.jobs.get('default/solo')!)).toHaveLength(1);
      expect(report.endedAt - report.startedAt).toBeLessThan(sim.world.heartbeatMs + 10 * SECOND);
    },
  },
  "a node's allocation folder does not survive a boot": {
    options: { nodes: each({ volatile: true }, 'A') },
    manifest: maintenance('A', {}, script('true', { reboot: { timeout: '5m' } })),
    prepare: () => undefined,
    caught: /^2: the reboot stage of patch starts a second time/,
    right: (sim, report) => expect([outcome(report), ranOn(sim, 'reboot')]).toEqual(['done', ['A']]),
  },
  'a job with a long shutdown_delay is purged in mid-wave': {
    manifest: maintenance('A'),
    prepare(sim) {
      const slow = sim.deploy(service('slow', { shutdownDelay: 45 }), ['A']);
      upon(
        sim,
        ({ type }) => type === 'stopped',
        () => purge(sim.world, slow, OPERATOR),
      );
    },
    caught: /^1: the job stage runs on A beside default\/slow/,
    right: isDone,
  },
  'three nodes are servers too, and two may be out': {
    options: { nodes: each({ server: true }, 'A', 'B', 'C') },
    manifest: maintenance('*', { maxUnavailable: 2 }, script('sleep 2', { reboot: {} })),
    prepare: (sim) => (sim.world.entry = sim.world.node('B')),
    caught: /^servers: tasks run on the servers/,
    right: (sim, report) => expect([outcome(report), ranOn(sim)]).toEqual(['done', ['B', 'C', 'A']]),
  },
  'a singleton is rolled over open nodes': {
    manifest: maintenance('*', { cordon: 'wave' }),
    prepare(sim) {
      sim.deploy(system('logs'));
      sim.deploy(service('ballast', { count: 2, memory: 1000 }), ['B', 'C']);
      sim.deploy(service('solo'), ['A']);
    },
    caught: /^7: .*gives default\/solo more gaps than the 1 of its plan/,
    right(sim, report) {
      isDone(sim, report);
      const { plan } = eventsOf(sim.processes[0]!, 'planned')[0]!;
      expect(plan.bounds?.gaps).toEqual([{ job: 'default/solo', group: 'main', least: 1, most: 3 }]);
      expect(planText(plan)).toMatch(/it is down 1 to 3 times.*cordon: 'brief'/);
    },
  },
  'two groups must stay apart, and one node is left': {
    manifest: drain('A B', { maxUnavailable: 2, deadline: '2m' }),
    prepare: (sim) =>
      sim.deploy(
        service('pair', { groups: { front: {}, back: {} }, job: { Constraints: [{ Operand: 'distinct_hosts' }] } }),
        ['A', 'B'],
      ),
    caught: /^7: .*has left default\/pair without a place/,
    right: isRefused(/no room for default\/pair/),
  },
  'two jobs of different datacenters want one port, and one node is left': {
    manifest: drain('A B', { maxUnavailable: 2, deadline: '2m' }),
    prepare(sim) {
      const group = { Networks: [{ ReservedPorts: [{ Label: 'fixed', Value: 8080 }] }] };
      sim.deploy(service('one', { group, datacenters: ['dc1'] }), ['A']);
      sim.deploy(service('two', { group }), ['B']);
    },
    caught: /^7: .*without a place/,
    right: isRefused(/no room for default\/(one|two).*port collision/),
  },
  'a job of two groups is pinned to its node, and may run short': {
    manifest: maintenance('A', { allowUnplaced: ['pinned'], deadline: '5m' }),
    prepare(sim) {
      const job = sim.deploy(service('pinned', { ...pinnedTo('A'), groups: { front: {}, back: {} } }), ['A', 'A']);
      // A new version that only adds a group is rolled out as far as there is room.
      const spec = job.versions[0]!;
      const huge = { ...spec.TaskGroups[0]!, Name: 'later', Constraints: pinnedTo('nowhere').constraints };
      register(sim.world, { ...spec, TaskGroups: [...spec.TaskGroups, huge] }, OPERATOR);
      return sim.pass(MINUTE);
    },
    caught: /^deadline: .*whose deployment only waits for room/,
    right: isDone,
  },
  'one of two groups gets no verdict': {
    manifest: drain('A', { deadline: '5m' }),
    prepare: (sim) =>
      sim.deploy(service('mixed', { groups: { front: {}, back: { count: 2, update: { MaxParallel: 0 } } } }), [
        'C',
        'A',
        'B',
      ]),
    caught: /^deadline: .*all of whose copies are well/,
    right: isDone,
  },
  'an agent with drain_on_shutdown reboots': {
    options: { nodes: each({ drainOnShutdownMs: 5 * MINUTE }, 'A') },
    manifest: maintenance('A', {}, script('true', { reboot: {} })),
    prepare: () => undefined,
    caught: /^deadline: the agent of A waits out its deadline/,
    right(sim, report) {
      isDone(sim, report);
      expect(report.endedAt - report.startedAt).toBeLessThan(MINUTE);
    },
  },
};
