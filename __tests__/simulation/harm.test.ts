// Promise 6: harm that one process saw binds the next, and evidence is gathered after the last thing that we did.
import { useRelease } from '../support/earlier-releases';
import {
  closedNodes,
  drain,
  expectClean,
  maintenance,
  MINUTE,
  named,
  outcome,
  ranOn,
  refusals,
  results,
  SECOND,
  serving,
  simulation,
  untilActs,
  untilStep,
} from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { hand, SimulatedController } from '../support/simulator/controller';
import { startEarlier } from '../support/simulator/earlier-releases';
import { crash, harm, mend } from '../support/simulator/hosts/harms';
import { setSick } from '../support/simulator/hosts/health';
import { powerOff } from '../support/simulator/hosts/machine';
import { evaluate } from '../support/simulator/nomad/scheduler';
import type { Simulation } from '../support/simulator/simulation';
import type { Job } from '../support/simulator/state';
import { type JobOptions, service, system } from '../support/simulator/workloads';

const restarts = (Attempts: number): JobOptions => ({ task: { RestartPolicy: { Attempts, Delay: 1e9 } } });
const copyOn = (job: Job, name: string) => serving(job).find(({ node }) => node.name === name)!;
const sideRuns = (sim: Simulation, stage: string) =>
  sim.world.sideRuns.filter((run) => run.stage === stage).map(({ node }) => node.name);
const mendAll = (sim: Simulation) => sim.world.machines.forEach((node) => mend(sim.world, node));

function web(sim: Simulation, Provider = 'nomad', on = ['A', 'B', 'C']): Job {
  const Checks = [{ Name: 'http', Type: 'http', Path: '/', Interval: 10e9, Timeout: 2e9 }];
  const Services = [{ Name: 'web', Provider, PortLabel: 'http', Checks }];
  return sim.deploy(service('web', { count: on.length, check: 'nomad', group: { Services } }), on);
}

const DIES = maintenance('*', { deadline: '2m' }, { job: { script: 'break system-jobs 6; sleep 20' } });
const BREAKS = maintenance('*', { deadline: '1m' }, { drain: false, job: { script: 'break services' } });
const HALF = maintenance('A', {}, { job: { unless: 'has-meta v', script: 'nomad node meta apply v=2; exit 1' } });

describe.each([
  ['is not restarted', 0],
  ['is restarted', 1000],
])('a patch makes a system job die 6 s after each start, and it %s', (_, attempts) => {
  function fleet() {
    const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
    return { sim, logs: sim.deploy(system('logs', restarts(attempts))) };
  }

  async function halted(manifest = DIES) {
    const { sim, logs } = fleet();
    expect(refusals(await sim.apply(manifest))).toContain('node-harmed');
    return { sim, logs, patched: ranOn(sim) };
  }

  test.each([{}, { maxUnavailable: 2, maxFailedNodes: 1 }])(
    'no later apply patches another node, with %j',
    async (policy) => {
      const manifest = { ...DIES, policy: { ...DIES.policy, ...policy } };
      const { sim, patched } = await halted(manifest);

      for (let i = 0; i < 3; i++) expect(refusals(await sim.apply(manifest))).toContain('node-harmed');

      expect(ranOn(sim)).toEqual(patched);
      expect(patched).not.toContain('D');
      expect((await sim.status('patch')).runs[0]?.nodes.find(({ name }) => name === 'A')?.state).toBe('failed');
    },
  );

  test('a retry passes only once that is mended, and runs no script again', async () => {
    const { sim, patched } = await halted();
    await sim.retry('patch');
    expect([results(await sim.apply(DIES)).A, ranOn(sim)]).toEqual(['failed', patched]);

    mendAll(sim);
    sim.world.scriptOn = () => 'true';
    await sim.retry('patch');

    expect(outcome(await sim.apply(DIES))).toBe('done');
    expect(ranOn(sim)).toEqual(['A', 'B', 'C', 'D']);
    await expectClean(sim);
  });

  test('a node that has outlived its crashes is not made to again, so short passes get on', async () => {
    const { sim } = await halted({ ...DIES, policy: { deadline: '2m', waveInterval: '30s' } });
    mendAll(sim);
    sim.world.scriptOn = () => 'true';
    await sim.retry('patch');
    const brief = { ...DIES, policy: { maxDuration: '11s' } };
    expect([(await sim.apply(brief)).outcome, ranOn(sim)]).toEqual(['paused', ['A']]);

    await sim.apply(brief);

    expect(ranOn(sim)).toContain('B');
  });

  test('a new revision goes to a harmed node first, without asking unless, and may mend it', async () => {
    const { sim, patched } = await halted();
    sim.deploy(service('busy', { count: 3 }), ['D', 'D', 'D']);
    sim.world.scriptOn = (node, stage) => void (stage === 'job' && mend(sim.world, node));

    const report = await sim.apply({ ...DIES, job: { unless: 'false', script: 'true' } });

    expect([outcome(report), ranOn(sim)[patched.length]]).toEqual(['done', 'A']);
    expect(sideRuns(sim, 'unless')).not.toContain('A');
    await expectClean(sim);
  });

  test('a new revision that does not mend it gets no further', async () => {
    const { sim, patched } = await halted();
    const report = await sim.apply({ ...DIES, revision: 'next' });
    expect([report.outcome, new Set(ranOn(sim))]).toEqual(['halted', new Set(patched)]);
  });

  test.each([1, 5, 5.5, 6, 6.25, 6.5, 6.75, 7, 8, 13])(
    'a kill %d s after the node has opened does not hide it, though the copy is replaced',
    async (seconds) => {
      const { sim, logs } = fleet();
      const manifest = { ...DIES, nodes: { names: ['A', 'B'] } };
      const run = sim.startApply(manifest);
      await untilStep(sim, run, 'prove');
      await sim.pass(seconds * SECOND);
      run.link.kill();
      await sim.pass(MINUTE);
      evaluate(sim.world, logs);

      expect(results(await sim.apply(manifest)).A).toBe('failed');
    },
  );

  test('a crash that is too late to wait for again binds the next process, though no process saw it', async () => {
    const { sim, logs } = fleet();
    const manifest = maintenance('A B', { approval: 'canary' }, { job: { script: 'break system-jobs 600' } });
    expect((await sim.apply(manifest)).outcome).toBe('paused');
    await sim.pass(25 * MINUTE);
    evaluate(sim.world, logs);
    await sim.resume('patch');

    expect([refusals(await sim.apply(manifest)), ranOn(sim)]).toEqual([['node-harmed'], ['A']]);
  });

  test('the controller stays halted until a retry', async () => {
    const { sim } = fleet();
    await hand(sim, { ...DIES, policy: { waveInterval: '30s' } });
    const controller = new SimulatedController(sim);
    await sim.pass(20 * MINUTE);
    expect([controller.reports.map((each) => each.outcome), ranOn(sim)]).toEqual([['halted'], ['A']]);

    mendAll(sim);
    sim.world.scriptOn = () => 'true';
    await sim.retry('patch');
    await sim.pass(20 * MINUTE);

    expect([controller.reports.at(-1)?.outcome, ranOn(sim)]).toEqual(['done', ['A', 'B', 'C', 'D']]);
  });
});

describe('a script writes its version and then fails', () => {
  test.each([undefined, 'next'])('unless is not asked after a release, under the revision %s', async (revision) => {
    const sim = simulation();
    await sim.apply(HALF);
    await sim.release('patch');
    await sim.abort('patch');
    await sim.retry('patch');

    expect(results(await sim.apply({ ...HALF, revision }))).toEqual({ A: 'failed' });
    expect([sideRuns(sim, 'unless'), ranOn(sim)]).toEqual([['A'], ['A', 'A']]);
  });

  test('it is asked again once the node has been done', async () => {
    const sim = simulation();
    await sim.apply(HALF);
    await sim.release('patch', { done: true });

    expect((await sim.apply({ ...HALF, revision: 'next' })).nodes).toMatchObject([{ needless: true }]);
  });
});

describe('a script breaks a service beside it, whose check runs every 10 s', () => {
  test.each(['nomad', 'consul'])('without a drain the run halts at A, and stays so (%s)', async (provider) => {
    const sim = simulation({ consul: true });
    const job = web(sim, provider);
    const manifest = { ...BREAKS, policy: { ...BREAKS.policy, maxUnavailable: 2, maxFailedNodes: 1 } };

    expect(refusals(await sim.apply(manifest))).toEqual(['node-harmed']);
    expect([ranOn(sim), serving(job).length]).toEqual([['A'], 2]);
    mendAll(sim);
    expect(refusals(await sim.apply(manifest))).toEqual(['node-harmed']);

    sim.world.scriptOn = () => 'true';
    await sim.retry('patch');
    expect([outcome(await sim.apply(manifest)), ranOn(sim).sort()]).toEqual(['done', ['A', 'B', 'C']]);
  });

  test('a process that takes over at once waits for the check too', async () => {
    const sim = simulation();
    web(sim);
    const run = sim.startApply(BREAKS);
    await sim.until(() => sim.world.acts[0]?.outcome === 0);
    await sim.pass(2 * SECOND);
    run.link.kill();

    expect([(await sim.apply(BREAKS)).outcome, ranOn(sim)]).toEqual(['halted', ['A']]);
  });

  test('a new revision may mend it', async () => {
    const sim = simulation();
    web(sim);
    await sim.apply(BREAKS);
    sim.world.scriptOn = (node) => (mend(sim.world, node), 'true');

    expect(outcome(await sim.apply({ ...BREAKS, revision: 'next' }))).toBe('done');
  });

  test('prepare gets no further than the first node', async () => {
    const sim = simulation();
    const job = web(sim);
    const report = await sim.apply({ ...BREAKS, drain: true, job: { prepare: 'break services', script: 'true' } });

    expect([refusals(report), sideRuns(sim, 'prepare'), ranOn(sim)]).toEqual([['node-harmed'], ['A'], []]);
    expect(serving(job)).toHaveLength(2);
  });

  test('prepare gets no further than its first copy, if the first node has none', async () => {
    const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
    const job = web(sim, 'nomad', ['B', 'C', 'D']);
    await sim.apply({ ...BREAKS, drain: true, job: { prepare: 'break services', script: 'true' } });

    expect([sideRuns(sim, 'prepare'), serving(job).length]).toEqual([['A', 'B'], 2]);
  });

  test.each(['true', 'false'])('unless that does so, and then says %s, fails its node', async (answer) => {
    const sim = simulation();
    web(sim);
    const job = { unless: `break services; ${answer}`, aheadAtOnce: 1, script: 'true' };
    const report = await sim.apply({ ...BREAKS, drain: true, job });

    expect([results(report).A, sideRuns(sim, 'unless'), ranOn(sim)]).toEqual(['failed', ['A'], []]);
  });

  test.each(['beforeDrain', 'afterReturn'])('the hook %s that does so halts the run at A', async (hook) => {
    const sim = simulation();
    web(sim);
    sim.onHook = ({ env }) => (harm(sim.world, sim.world.node(env.MAINTENANCE_NODE_NAME!), 'services', 0), 0);
    const report = await sim.apply({ ...BREAKS, job: { script: 'true' }, hooks: { [hook]: 'hook' } });

    expect([refusals(report), ranOn(sim)]).toEqual([['node-harmed'], ['A']]);
  });
});

test('prepare that kills a system job gets no further than the first node', async () => {
  const sim = simulation();
  const logs = sim.deploy(system('logs'));
  sim.world.scriptOn = (node) => (crash(sim.world, copyOn(logs, node.name)), 'sleep 1');

  const report = await sim.apply(maintenance('*', {}, { job: { prepare: 'true', script: 'true' } }));

  expect([refusals(report), sideRuns(sim, 'prepare'), ranOn(sim)]).toEqual([['node-harmed'], ['A'], []]);
});

describe('with replacedBy', () => {
  const job = { runOn: 'executor', script: 'terminate 40; sleep 1', replacedBy: { names: ['*-new'] } };
  const manifest = maintenance('A B', {}, { job } as Partial<RawManifest>);

  test('a successor whose system job fails is cordoned and failed, until a retry proves it', async () => {
    const sim = simulation();
    sim.deploy(system('logs', { minHealthyTime: 8 }));
    const run = sim.startApply(manifest);
    await sim.until(() => sim.world.machines.has('A-new'));
    harm(sim.world, sim.world.node('A-new'), 'system-jobs', 3);

    expect(results(await sim.finish(run))).toMatchObject({ 'A-new': 'failed', B: 'not-reached' });
    expect(closedNodes(sim)).toContain('A-new');
    expect(refusals(await sim.apply(manifest))).toEqual(['node-failed']);
    const history = [...sim.world.store.variables.values()].filter(({ path }) => path.includes('/history/'));
    const turns = history.flatMap(({ items }) => Object.values(items)).filter((each) => each.includes('"A-new"'));
    expect(turns).toEqual([expect.stringContaining('"failed"')]);

    mendAll(sim);
    await sim.retry('patch', ['A-new']);
    expect(outcome(await sim.apply(manifest))).toBe('done');
    expect(sim.world.localActs.map(({ node }) => node.name)).toEqual(['A', 'B']);
    await expectClean(sim);
  });

  test('a successor is not blamed for a system job that names the old machine', async () => {
    const sim = simulation();
    const constraints = [{ LTarget: '${node.unique.name}', Operand: '=', RTarget: 'A' }];
    sim.deploy(system('edge', { constraints }), ['A']);
    expect(outcome(await sim.apply(manifest))).toBe('done');
  });
});

describe('a node is not blamed for what was so before', () => {
  async function restless(options: JobOptions) {
    const sim = simulation();
    for (const node of sim.world.machines.values()) harm(sim.world, node, 'system-jobs', 14);
    const logs = sim.deploy(system('logs', { ...restarts(1000), ...options }));
    for (const copy of serving(logs)) crash(sim.world, copy);
    await sim.pass(50 * SECOND);
    return sim;
  }
  const slow = (rest = {}) => maintenance('*', {}, { job: { script: 'sleep 45' }, ...rest });

  test.each([
    [1, true],
    [20, true],
    [20, false],
  ])('a system job ends every 14 s, with a min_healthy_time of %d s and drain: %s', async (minHealthyTime, drains) => {
    const sim = await restless({ minHealthyTime });
    expect(outcome(await sim.apply(slow({ drain: drains })))).toBe('done');
  });

  test('but it is blamed if that job then ends at once', async () => {
    const sim = await restless({ minHealthyTime: 5 });
    const report = await sim.apply(slow({ job: { script: 'break system-jobs 2' } }));
    expect([results(report).A, ranOn(sim)]).toEqual(['failed', ['A']]);
  });

  test('and one crash long ago excuses nothing', async () => {
    const sim = simulation();
    const logs = sim.deploy(system('logs', restarts(1000)));
    await sim.pass(5 * SECOND);
    for (const copy of serving(logs)) crash(sim.world, copy);
    await sim.pass(10 * MINUTE);
    expect(refusals(await sim.apply(DIES))).toContain('node-harmed');
  });

  test('a system job whose constraint the node had ceased to meet', async () => {
    const sim = simulation();
    sim.deploy(system('edge', { constraints: [{ LTarget: '${meta.edge}', Operand: '=', RTarget: 'yes' }] }), ['A']);
    const report = await sim.apply(maintenance('A'));
    expect([outcome(report), report.findings.map(({ code }) => code)]).toEqual(['done', ['system-job-gone']]);
  });

  test('crashes since the last revision are not laid to the prepare of the next', async () => {
    const sim = simulation();
    const logs = sim.deploy(system('logs', restarts(1000)));
    const manifest = maintenance('A', {}, { job: { prepare: 'true', script: 'true' } });
    await sim.apply(manifest);
    for (let i = 0; i < 2; i++) {
      await sim.pass(10 * MINUTE);
      crash(sim.world, copyOn(logs, 'A'));
    }
    await sim.pass(60 * MINUTE);

    expect(outcome(await sim.apply({ ...manifest, revision: 'next' }))).toBe('done');
  });

  test('a copy that was sick before a script ran beside it', async () => {
    const sim = simulation();
    setSick(sim.world, copyOn(web(sim), 'A'), true);
    expect(outcome(await sim.apply({ ...BREAKS, job: { script: 'true' } }))).toBe('done');
  });
});

describe('a system job whose template a move restarts, and a kill', () => {
  const Templates = [{ EmbeddedTmpl: '{{ range nomadService "db" }}{{ .Port }}{{ end }}', DestPath: 'local/db' }];

  test.each<[string, (sim: Simulation, proxy: Job) => void]>([
    ['is sick', (sim, proxy) => setSick(sim.world, copyOn(proxy, 'C'), true)],
    ['has failed', (sim, proxy) => crash(sim.world, copyOn(proxy, 'C'))],
  ])('the next process knows that it was healthy, when it %s', async (_, hurt) => {
    const sim = simulation();
    const db = sim.deploy(service('db', { check: 'nomad' }), ['A']);
    const proxy = sim.deploy(system('proxy', { check: 'nomad', task: { Templates } }));
    setSick(sim.world, copyOn(proxy, 'B'), true);
    const manifest = drain('A', { deadline: '2m', overlap: false });
    const run = sim.startApply(manifest);
    await sim.until(() => db.allocs.size > 1);
    run.link.kill();
    hurt(sim, proxy);

    expect(outcome(await sim.apply(manifest))).toMatch(/^halted: .*default\/proxy.* on C/);

    for (const copy of proxy.allocs) if (copy.node.name === 'C') setSick(sim.world, copy, false);
    evaluate(sim.world, proxy);
    expect(outcome(await sim.apply(manifest))).toBe('done');
  });
});

test('a node must have again every one of 120 system jobs, after a kill too', async () => {
  const sim = simulation({ nodes: [{ name: 'A', cpu: 100_000, memory: 100_000 }] });
  const jobs = Array.from({ length: 120 }, (_, i) => sim.deploy(system(`agent-${i}`, { check: 'nomad' })));
  const manifest = maintenance('A', { deadline: '1m' });
  const run = sim.startApply(manifest);
  await untilActs(sim);
  run.link.kill();
  sim.world.startsSick = ({ job }) => job === jobs.at(-1);

  expect(outcome(await sim.apply(manifest))).toMatch(/^halted: A failed.*agent-119/);

  expect((await sim.release('patch')).nodes[0]?.message).toContain('counts as done');
  expect(outcome(await sim.apply(manifest))).toBe('done');
});

test("a node that another run's failed job has filled names the command that makes room", async () => {
  const sim = simulation({ nodes: [{ name: 'A', memory: 4096 }] });
  const resources = { memory: 3000 };
  await sim.apply(maintenance('A', {}, { name: 'other', drain: false, job: { script: 'exit 1', resources } }));
  const manifest = maintenance('A', {}, { job: { script: 'true', resources } });

  expect(outcome(await sim.apply(manifest))).toContain('`nomad-maintenance release other A`');

  await sim.release('other', { nodes: ['A'] });
  await sim.retry('patch');
  expect(outcome(await sim.apply(manifest))).toBe('done');
});

test('a dead node of a large wave is found before the next starts, though Nomad calls it ready', async () => {
  const sim = simulation({ nodes: Array.from({ length: 31 }, (_, i) => ({ name: `n${i + 1}` })) });
  sim.world.heartbeatMs = 30 * MINUTE;
  sim.listeners.push((event) => {
    if (
      event.type === 'node' &&
      ranOn(sim).length === 30 &&
      [...sim.world.machines.values()].every(({ host }) => host.powered)
    )
      powerOff(sim.world, sim.world.node(event.node.name));
  });
  sim.world.scriptOn = (node) => (node.name === 'n1' ? 'sleep 5' : 'sleep 20');
  const policy = { strategy: 'waves', maxUnavailable: 30, canaryNodes: 0, deadline: '1m', overlap: false };

  expect([refusals(await sim.apply(maintenance('*', policy))), ranOn(sim).length]).toEqual([['node-harmed'], 30]);
});

describe('the checker catches the earlier release', () => {
  const built = useRelease('e321406', 'library');

  test.each<[string, RawManifest, RegExp]>([
    ['as it walks a bad patch across the fleet', DIES, /goes on to C, though an earlier process found A harmed/],
    ['as it breaks every copy', BREAKS, /reports success, though its script broke default\/web/],
  ])('%s', async (_, manifest, caught) => {
    const sim = simulation();
    if (manifest === DIES) sim.deploy(system('logs'));
    if (manifest === BREAKS) web(sim);

    for (let i = 0; i < 3; i++) await sim.finish(startEarlier(built(), sim, manifest));

    expect(
      sim.checkers.violations
        .splice(0)
        .map(({ text }) => text)
        .join('\n'),
    ).toMatch(caught);
  });
});
