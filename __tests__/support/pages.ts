// Runs for the HTML page, and a browser to open it in. dev/screenshots.ts uses them too.
import { execaSync } from 'execa';
import { chromium, type Browser } from 'playwright-core';
import type { Overview } from '../../lib/model/controller';
import type { NodeResult, RunEvent, Step } from '../../lib/model/events';
import type { Plan } from '../../lib/model/plan';
import { reportPage, Timeline } from '../../lib/report/page';
import { hugePlan, range, sampleReport, START } from '../unit/report-samples';
import { storyOf } from './made-up-story';
import type { RawManifest } from './simulator/checkers/rules';
import { Simulation } from './simulator/simulation';
import { service, system } from './simulator/workloads';

/** No name resolves in it, so it reaches nothing but loopback. */
export const launchChromium = (): Promise<Browser> =>
  chromium.launch({
    executablePath: execaSync('which', ['chromium']).stdout,
    args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  });

export function timelineOf(events: readonly RunEvent[]): Timeline {
  const timeline = new Timeline();
  for (const event of events) timeline.add(event);
  if (!timeline.report?.story) timeline.tell(storyOf(events), !timeline.report);
  return timeline;
}

export function reportPageOf(events: readonly RunEvent[]): string {
  const last = events.at(-1);
  if (last?.type !== 'finished') throw new Error('The run has not ended');
  return reportPage(last.report, timelineOf(events));
}

export const LONG_PREFIX = 'nomad-client-prod-eu-west-1a-general-purpose-0';

export const ENV_VALUE = 'value-of-the-mirror-password';

interface Roll {
  /** The fourth node's name. */
  readonly name?: string;
  /** The script fails on that node, after it has printed this line. */
  readonly failure?: string;
  /** What the other nodes' names start with. */
  readonly prefix?: string;
}

/** Eight simulated nodes to patch and reboot. The script fails on those in `failing`, after it has printed their line. */
function fleetOf({ prefix = 'worker-', name = `${prefix}4`, failure }: Roll) {
  const failing = new Map(failure ? [[name, failure]] : []);
  const nodes = range(8).map((n) => ({
    name: n === 4 ? name : `${prefix}${n}`,
    rebootMs: 40_000 + ((n * 7000) % 25_000),
  }));
  const sim = new Simulation({ nodes, startTime: START });
  const on = (...numbers: number[]) => numbers.map((n) => nodes[n - 1]!.name);
  const slow = { check: 'nomad', startDelay: 15, stopDelay: 5, minHealthyTime: 10 } as const;
  sim.deploy(service('web', { ...slow, count: 6 }), on(1, 2, 3, 5, 6, 8));
  sim.deploy(service('api', { ...slow, count: 3 }), on(2, 4, 7));
  sim.deploy(service('cache', slow), on(3));
  sim.deploy(service('ledger', slow), on(6));
  sim.deploy(system('logs'));
  sim.world.scriptOn = (node, stage) => {
    if (stage === 'verify') return 'sleep 10';
    if (stage !== 'job') return undefined;
    const seconds = 35 + ((nodes.findIndex((each) => each.name === node.name) * 17) % 30);
    const ending = failing.has(node.name)
      ? `echo ${failing.get(node.name)}; exit 100`
      : 'echo 12 upgraded, 0 newly installed';
    return `echo Reading package lists...; sleep ${seconds}; ${ending}`;
  };
  const manifest: RawManifest = {
    version: 1,
    kind: 'maintenance',
    name: 'monthly',
    revision: '2026-12',
    nodes: { names: ['*'] },
    policy: { maxUnavailable: 2, strategy: 'waves', canaryNodes: 0, surge: 'singletons', neverSurge: ['ledger'] },
    job: {
      script: 'apt-get update\napt-get -y dist-upgrade',
      env: { MIRROR_PASSWORD: ENV_VALUE },
      reboot: {},
      verify: 'systemctl is-system-running --wait',
    },
  };
  return { sim, manifest, failing };
}

/** The real executor carries it out. */
export async function simulatedRoll(roll: Roll = {}): Promise<{ plan: Plan; events: RunEvent[] }> {
  const { sim, manifest } = fleetOf(roll);
  const plan = await sim.plan(manifest);
  const process = sim.startApply(manifest);
  await sim.finish(process);
  const by = { token: 'deploy', host: 'ci-runner' };
  const signed = (event: RunEvent) =>
    event.type === 'finished' ? { ...event, report: { ...event.report, by } } : event;
  return { plan, events: process.events.map(signed) };
}

/**
 * worker-4 fails, and is tried again an hour later. worker-6 fails, and is mended by hand. Then the revision is undone.
 * Gives the events of the last process before the undo, and of the undo.
 */
export async function troubledRevision(): Promise<{ patched: RunEvent[]; undone: RunEvent[] }> {
  const { sim, manifest, failing } = fleetOf({ failure: 'E: Could not get lock' });
  const eventsOf = async (given: RawManifest) => {
    const process = sim.startApply(given);
    await sim.finish(process);
    return process.events;
  };
  await sim.apply(manifest);
  await sim.pass(3_600_000);
  failing.delete('worker-4');
  failing.set('worker-6', 'E: No space left on device');
  await sim.retry('monthly');
  await sim.apply(manifest);
  failing.clear();
  await sim.release('monthly', { nodes: ['worker-6'], done: true });
  const patched = await eventsOf(manifest);
  const job = { ...manifest.job, undo: 'apt-get -y --allow-downgrades install openssl=3.0.15' };
  return { patched, undone: await eventsOf({ ...manifest, job, state: 'undone' }) };
}

const STEP_SECONDS: [Step, number][] = [
  ['move', 30],
  ['settle', 20],
  ['job', 60],
  ['reboot', 45],
  ['return', 10],
];

/** Made-up events of 10,000 nodes in waves of 40. The nodes with these numbers fail. */
export function hugeRun(failing: readonly number[]): RunEvent[] {
  const plan = { ...hugePlan(40, (n) => `worker-${n - 39}`), findings: [], skipped: [] };
  const events: RunEvent[] = [{ type: 'planned', plan, time: START }];
  const results: NodeResult[] = [];
  for (const { number, nodes } of plan.waves) {
    const startedAt = START + (number - 1) * 240_000;
    events.push({ type: 'wave', wave: number, waves: plan.waves.length, nodes, time: startedAt });
    for (const node of nodes) {
      const n = results.length + 1;
      const fails = failing.includes(n);
      let time = startedAt;
      for (const [step, seconds] of STEP_SECONDS.slice(0, fails ? 3 : undefined)) {
        events.push({ type: 'step', step, nodes: [node], time });
        time += seconds * (1000 + ((n * seconds * 37) % 400));
      }
      const log = ['Reading package lists...', fails ? 'E: No space left on device' : '12 upgraded'];
      events.push(...log.map((line) => ({ type: 'log' as const, node, task: 'script', line, time })));
      const ending = fails
        ? ({ result: 'failed', exitCode: 100 } as const)
        : ({ result: 'done', rebooted: true } as const);
      results.push({ ...node, ...ending, startedAt, endedAt: time, moves: 3, log });
      events.push({ type: 'node', node: results.at(-1)!, time });
    }
    for (const app of range(200).filter((each) => number === 1 || (each + number) % 5 === 0)) {
      for (const [seconds, running, healthy] of [
        [0, 12, 12],
        [5, 11, 11],
        [20, 12, 11],
        [50, 12, 12],
      ] as const) {
        const time = startedAt + seconds * 1000;
        events.push({ type: 'copies', job: `prod/app-${app}`, group: 'main', count: 12, running, healthy, time });
      }
    }
  }
  const time = START + plan.waves.length * 240_000;
  const report = sampleReport({ outcome: 'halted', endedAt: time, nodes: results, findings: [] });
  return [...events.sort((a, b) => a.time - b.time), { type: 'finished', report, time }];
}

/** A controller that is at work on `monthly`. */
export const overviewAt = (now: number, nodes = { done: 4, left: 4, failed: 0, skipped: 0 }): Overview => ({
  leads: true,
  lastContact: now - 2000,
  runs: [
    {
      name: 'kernel',
      state: 'scheduled',
      nextFiring: now + 6 * 86_400_000,
      skipped: { at: now - 86_400_000, why: 'a blackout was in force', inARow: 2 },
    },
    {
      name: 'monthly',
      state: 'running',
      revision: '2026-12',
      nodes,
      expectedEnd: { endsAt: now + 300_000, leftOut: [] },
    },
    {
      name: 'gpu-drivers',
      state: 'halted',
      revision: '550',
      why: 'gpu-2 failed, and is held out of service',
      remedy: 'mend it, then run `nomad-maintenance retry gpu-drivers gpu-2`',
      nodes: { done: 1, left: 2, failed: 1, skipped: 0 },
    },
  ],
});
