// `state: 'undone'`.
import { partsFor } from '../../lib/executor/operations/parts';
import { parseManifest } from '../../lib/manifest/manifest';
import { reviewOf } from '../../lib/model/plan';
import { render } from '../../lib/report/lines';
import { ProgressLog } from '../../lib/report/progress';
import { statusLines } from '../../lib/report/status';
import { Notices } from '../../lib/report/notices';
import { useRelease } from '../support/earlier-releases';
import {
  closedNodes,
  expectClean,
  maintenance,
  MINUTE,
  named,
  outcome,
  record,
  refusals,
  results,
  simulation,
  untilActs,
  untilStep,
  watch,
  writesOf,
} from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { hand, SimulatedController } from '../support/simulator/controller';
import { startEarlier } from '../support/simulator/earlier-releases';
import { powerOff, powerOn } from '../support/simulator/hosts/machine';
import type { Process, Simulation } from '../support/simulator/simulation';
import { service, system, threeTasks } from '../support/simulator/workloads';

jest.setTimeout(10 * 60_000);

const PATCH = 'has-meta fit; sleep 2';
const UNDO = 'nomad node meta apply undone=yes; sleep 1';

/** The patch fails on C. */
function cluster(seed = 1) {
  const nodes = named('A', 'B', 'C', 'D', 'E').map(({ name }) => ({
    name,
    meta: { role: 'old', ...(name !== 'C' && { fit: 'yes' }) },
  }));
  const sim = simulation({ seed, nodes });
  sim.deploy(system('logs'));
  return sim;
}

const patch = (job = {}, rest: Partial<RawManifest> = {}) =>
  maintenance('*', {}, { revision: '2026-12', job: { script: PATCH, ...job }, ...rest });
const undone = (manifest: RawManifest, undo = UNDO): RawManifest => ({
  ...manifest,
  state: 'undone',
  job: { ...manifest.job, undo },
});
const codes = ({ findings }: { findings: readonly { code: string }[] }) => findings.map(({ code }) => code);

/** The nodes on which a stage started, for an undo or for the job, in order. */
function ran(sim: Simulation, state: 'undone' | 'applied', stage = 'job'): string[] {
  const { checkers, world } = sim;
  return [...world.acts, ...world.localActs]
    .filter((act) => {
      const order = 'alloc' in act ? checkers.orderBehind(act.alloc) : checkers.orderOf(act.by);
      return act.stage === stage && (order?.manifest.state ?? 'applied') === state;
    })
    .map(({ node }) => node.name);
}

async function failedOnC(manifest = patch(), seed?: number) {
  const sim = cluster(seed);
  expect(results(await sim.apply(manifest))).toMatchObject({ A: 'done', B: 'done', C: 'failed', D: 'not-reached' });
  return sim;
}

function killAt(sim: Simulation, run: Process, write: number) {
  let writes = 0;
  sim.network.interceptors.push(({ isWrite, link }) =>
    link === run.link && isWrite && ++writes === write ? { kills: true, applies: true } : undefined,
  );
  return sim.until(() => run.over);
}

test.each<[string, RawManifest]>([
  ['a script', patch({ verify: 'true' })],
  ['a script on the deploying machine', patch({ runOn: 'executor', verify: '# verify' })],
  ['a job beside the work', patch({}, { drain: false })],
  ["rerunOn: 'revision'", patch({}, { rerunOn: 'revision' })],
])('%s is undone once where it began, the failed node first, and is then lacking', async (_, manifest) => {
  const sim = await failedOnC(manifest);
  const plan = await sim.plan(undone(manifest));
  expect(plan.waves.map(({ nodes }) => nodes[0]?.name)).toEqual(['C', 'A', 'B']);
  expect(plan.content?.scripts.map(({ field, text }) => [field, text])).toEqual([['job.undo', UNDO]]);

  expect(outcome(await sim.apply(undone(manifest)))).toBe('done');
  expect([ran(sim, 'undone'), ran(sim, 'undone', 'verify')]).toEqual([['C', 'A', 'B'], []]);
  await expectClean(sim);

  expect(outcome(await sim.apply(undone(manifest, 'sleep 9')))).toBe('done');
  expect(ran(sim, 'undone')).toHaveLength(3);

  sim.world.setMeta(sim.world.node('C'), { fit: 'yes' });
  await sim.pass(MINUTE);
  expect(outcome(await sim.apply(manifest))).toBe('done');
  expect(ran(sim, 'applied').slice(3).sort()).toEqual(['A', 'B', 'C', 'D', 'E']);
});

test('the plan to patch again tells the undone nodes from those that were never reached', async () => {
  const sim = await failedOnC();
  await sim.apply(undone(patch()));

  const { reasons, changed } = await sim.plan(patch({ undo: UNDO }));

  expect(reasons.toSorted()).toEqual(['not reached before the undo (2 nodes)', 'undone before (3 nodes)']);
  expect(changed?.changes).toEqual(['state was "undone" and is "applied"']);
});

test('while it runs, neither the log nor the status says that the job does', async () => {
  const sim = await failedOnC();
  const run = sim.startApply(undone(patch(), 'sleep 60'));
  await untilStep(sim, run, 'job');
  await sim.pass(20_000);

  const progress = new ProgressLog(sim.world.time.now);
  const log = run.events.flatMap((event) => progress.take(event));
  for (const lines of [log, statusLines(await sim.status('patch'), sim.world.time.now, true)]) {
    expect(render(lines)).toContain('running undo');
    expect(render(lines)).not.toContain('running the job');
  }
  expect(outcome(await sim.finish(run))).toBe('done');
});

test('it reboots as the job does, and takes back a jobspec in its namespace', async () => {
  const sim = cluster();
  const manifest = maintenance('A B', {}, { job: { jobspec: { ...threeTasks(1), Namespace: 'ops' }, reboot: {} } });
  sim.deploy(service('tool', { namespace: 'ops' }), ['E']);
  expect(outcome(await sim.apply(manifest))).toBe('done');
  const jobs = record(sim, 'job');

  expect(outcome(await sim.apply(undone(manifest)))).toBe('done');

  expect([ran(sim, 'undone'), ran(sim, 'undone', 'reboot'), ran(sim, 'undone', 'install')]).toEqual([
    ['A', 'B'],
    ['A', 'B'],
    [],
  ]);
  expect([...new Set(jobs.map(({ job }) => job.key.split('/')[0]))]).toEqual(['ops']);
});

test('writing the script starts nothing, and keeps a saved plan good', async () => {
  const sim = cluster();
  const manifest = patch({ script: 'sleep 1' });
  const review = reviewOf(await sim.plan(manifest));

  expect(outcome(await sim.apply(patch({ script: 'sleep 1', undo: UNDO }), { review }))).toBe('done');

  expect((await sim.plan(manifest)).verdict).toBe('nothing-to-do');
  expect((await sim.plan(patch({ script: 'sleep 1', undo: 'true' }))).verdict).toBe('nothing-to-do');
});

test('a saved plan permits only the undo that it shows', async () => {
  const sim = cluster();
  const manifest = patch({ script: 'sleep 1', undo: UNDO });
  const applied = reviewOf(await sim.plan(manifest));
  await sim.apply(manifest);
  const review = reviewOf(await sim.plan(undone(manifest)));

  expect(refusals(await sim.apply(undone(manifest), { review: applied }))).toEqual(['plan-changed']);
  expect(refusals(await sim.apply(undone(manifest, 'sleep 9'), { review }))).toEqual(['plan-changed']);
  expect(refusals(await sim.apply(manifest, { review }))).toEqual(['plan-changed']);
  expect(ran(sim, 'undone')).toEqual([]);
  expect(outcome(await sim.apply(undone(manifest), { review }))).toBe('done');
});

test('its plan names the job that it undoes, and takes a script that was there before for no change', async () => {
  const manifest = patch({ undo: UNDO });
  const sim = await failedOnC(manifest);
  const { job } = await sim.plan(manifest);
  const plan = await sim.plan(undone(manifest));

  expect([plan.undoes, plan.job === job]).toEqual([job, false]);
  expect(plan.changed?.changes).toEqual([expect.stringMatching(/^state /)]);
});

test('a webhook is told that it is an undo, and never that the revision is done', async () => {
  const sim = await failedOnC();
  const run = sim.startApply(undone(patch()));
  await sim.finish(run);
  const notices = new Notices(parseManifest(undone(patch()), 'manifest'), { host: 'ci' });
  const told = run.events.flatMap((event) => notices.take(event) ?? []);

  expect(told.map(({ occasion, undo }) => `${occasion} ${undo}`)).toEqual(['started true', 'done true']);
  expect(told[1]?.text).toMatch(/\bundone\b/);
  expect(told[1]?.text).not.toMatch(/\bdone\b/);
});

test('its script is checked as any other', async () => {
  const sim = await failedOnC();
  const { findings } = await sim.plan(undone(patch(), 'fetch && install\nreboot'));

  expect(findings.filter(({ subject }) => subject === 'job.undo').map(({ code }) => code)).toEqual([
    'hides-failure',
    'script-reboots',
  ]);
});

describe('which nodes', () => {
  test('not one that needed nothing, whatever a later revision has found needless', async () => {
    const manifest = patch({ unless: 'has-meta fresh' });
    const sim = cluster();
    sim.world.setMeta(sim.world.node('B'), { fresh: 'yes' });
    await sim.pass(MINUTE);
    await sim.apply(manifest);
    await sim.release('patch');
    await sim.apply({
      ...manifest,
      revision: '2027-01',
      job: { script: 'false', unless: 'true' },
      nodes: { names: ['A', 'B'] },
    });

    expect(outcome(await sim.apply(undone(manifest)))).toBe('done');
    expect(ran(sim, 'undone')).toEqual(['C', 'A']);
  });

  test.each([false, true])('one that was released after its failure, with --done %s', async (done) => {
    const sim = await failedOnC();
    await sim.release('patch', { done });

    expect(outcome(await sim.apply(undone(patch())))).toBe('done');
    expect(ran(sim, 'undone')).toEqual(done ? ['A', 'B', 'C'] : ['C', 'A', 'B']);
  });

  test('not one that was released after an earlier revision failed there, and that this one has not reached', async () => {
    const sim = await failedOnC();
    await sim.release('patch');
    const later = { ...patch({ script: 'false' }), revision: '2027-01' };
    await sim.apply(later);

    expect(outcome(await sim.apply(undone(later)))).toBe('done');
    expect(ran(sim, 'undone')).toEqual(['A']);
  });

  test('not one that a later revision has taken since', async () => {
    const sim = await failedOnC();
    await sim.apply({ ...patch({ script: 'sleep 1' }), nodes: { names: ['B', 'C'] }, revision: '2027-01' });

    expect(outcome(await sim.apply(undone(patch())))).toBe('done');
    expect(ran(sim, 'undone')).toEqual(['A']);
  });

  test('one that the job took out of the group, but not one that is excluded', async () => {
    const sim = cluster();
    const nodes = { meta: { role: 'old' } };
    const manifest = patch({ script: `nomad node meta apply role=new; ${PATCH}` }, { nodes });
    await sim.apply(manifest);

    const report = await sim.apply(undone({ ...manifest, nodes: { ...nodes, exclude: { names: ['B'] } } }));

    expect([outcome(report), codes(report), ran(sim, 'undone')]).toEqual(['done', ['not-undone'], ['C', 'A']]);
  });

  test('one whose prepare failed is named, and left to a person', async () => {
    const sim = cluster();
    const manifest = patch({ script: 'sleep 1', prepare: 'has-meta fit' });
    await sim.apply({ ...manifest, nodes: { names: ['A'] } });
    expect(results(await sim.apply({ ...manifest, nodes: { names: ['A', 'C'] } })).C).toBe('failed');

    const report = await sim.apply(undone(manifest));

    expect([outcome(report), codes(report), ran(sim, 'undone')]).toEqual(['done', ['not-undone'], ['A']]);
  });

  test('one that is down is skipped, and taken once it is back', async () => {
    const sim = cluster();
    const manifest = maintenance('A B');
    await sim.apply(manifest);
    powerOff(sim.world, sim.world.node('B'));
    await sim.pass(5 * MINUTE);

    expect(refusals(await sim.apply(undone(manifest)))).toEqual(['skipped']);
    powerOn(sim.world, sim.world.node('B'));
    await sim.pass(5 * MINUTE);
    expect([outcome(await sim.apply(undone(manifest))), ran(sim, 'undone')]).toEqual(['done', ['A', 'B']]);
  });

  test('an edited job is refused, since the patch would stay', async () => {
    const sim = await failedOnC();
    const edited = undone(patch({ env: { TO: '1.0' } }));
    const refused = sim.startApply(edited);

    expect(refusals(await sim.finish(refused))).toContain('nothing-to-undo');
    expect(writesOf(sim, refused)).toEqual([]);
    expect(outcome(await sim.apply({ ...edited, rerunOn: 'revision' }))).toBe('done');
    expect(ran(sim, 'undone')).toEqual(['C', 'A', 'B']);
  });

  test('another revision than the one that ran is refused, however often, and though a node is out', async () => {
    const sim = cluster();
    const killed = sim.startApply(patch());
    await untilActs(sim, 2);
    killed.link.kill();

    for (const revision of ['2026-12-undo', '2026-12-undo', undefined])
      expect(refusals(await sim.apply(undone(patch({}, { revision }))))).toContain('nothing-to-undo');
    expect([outcome(await sim.apply(undone(patch()))), ran(sim, 'undone').sort()]).toEqual(['done', ['A', 'B']]);
  });

  test('a revision that no node needed has nothing to undo', async () => {
    const sim = cluster();
    await sim.apply(patch({ script: 'sleep 1' }));
    const later = patch({ unless: 'true' }, { revision: '2027-01' });
    await sim.apply(later);

    for (let time = 0; time < 2; time++) expect(outcome(await sim.apply(undone(later)))).toBe('done');
    expect(ran(sim, 'undone')).toEqual([]);
  });

  describe('after a mended job has failed too', () => {
    async function mendedInVain(revision: string | undefined) {
      const sim = await failedOnC(patch({}, { revision }));
      const mended = patch({ script: `sleep 1; ${PATCH}` }, { revision });
      await sim.release('patch');
      expect(results(await sim.apply({ ...mended, nodes: { names: ['C'] } }))).toEqual({ C: 'failed' });
      return { sim, mended: undone(mended) };
    }

    test.each<[Partial<RawManifest>, string[]]>([
      [{ rerunOn: 'revision' }, ['C', 'A', 'B']],
      [{ nodes: { names: ['C'] } }, ['C']],
    ])('it is refused until %j says what becomes of the first one', async (answer, expected) => {
      const { sim, mended } = await mendedInVain('2026-12');
      expect([refusals(await sim.apply(mended)), ran(sim, 'undone')]).toEqual([['not-undone'], []]);
      expect([outcome(await sim.apply({ ...mended, ...answer })), ran(sim, 'undone')]).toEqual(['done', expected]);
    });

    test('with no revision, each job is one of its own', async () => {
      const { sim, mended } = await mendedInVain(undefined);
      const report = await sim.apply(mended);
      expect([outcome(report), codes(report), ran(sim, 'undone')]).toEqual(['done', ['not-undone'], ['C']]);
    });
  });

  test('not one that is undone already, and that the job was only emptying again', async () => {
    const sim = cluster();
    sim.deploy(service('web', { count: 2 }), ['A', 'B']);
    const manifest = maintenance('A');
    await sim.apply(manifest);
    await sim.apply(undone(manifest));
    sim.deploy(service('api', { count: 2 }), ['A', 'B']);
    const killed = sim.startApply(manifest);
    await untilStep(sim, killed, 'move');
    killed.link.kill();

    expect([outcome(await sim.apply(undone(manifest))), ran(sim, 'undone')]).toEqual(['done', ['A']]);
    await expectClean(sim);
  });

  test('a cluster that never had the revision is left alone, with a warning', async () => {
    const sim = cluster();
    const report = await sim.apply(undone(patch()));

    expect([outcome(report), codes(report), sim.world.acts]).toEqual(['done', ['nothing-to-undo'], []]);
    expect(codes(await sim.apply(undone(patch())))).toEqual(['nothing-to-undo']);
  });
});

describe('an undo that fails', () => {
  const BROKEN = 'has-meta mendable';
  async function failedOnA() {
    const sim = await failedOnC();
    sim.world.setMeta(sim.world.node('C'), { mendable: 'yes' });
    await sim.pass(MINUTE);
    expect(results(await sim.apply(undone(patch(), BROKEN)))).toEqual({ C: 'done', A: 'failed', B: 'not-reached' });
    return sim;
  }

  test('holds its node, and a mended script goes on from there', async () => {
    const sim = await failedOnA();
    expect([refusals(await sim.apply(undone(patch(), BROKEN))), closedNodes(sim)]).toEqual([['node-failed'], ['A']]);

    expect(outcome(await sim.apply(undone(patch())))).toBe('done');
    expect(ran(sim, 'undone')).toEqual(['C', 'A', 'A', 'B']);
    await expectClean(sim);
  });

  test.each([
    [false, ['A', 'B']],
    [true, ['B']],
  ])('after a release with --done %s, takes %j', async (done, expected) => {
    const sim = await failedOnA();
    await sim.release('patch', { done });

    expect(outcome(await sim.apply(undone(patch())))).toBe('done');
    expect(ran(sim, 'undone').slice(2)).toEqual(expected);
  });
});

test('the controller undoes what it has run, and leaves a node that joins alone', async () => {
  const sim = cluster();
  const controller = new SimulatedController(sim);
  await hand(sim, patch());
  await controller.until('halted');

  expect(outcome(await hand(sim, undone(patch())))).toBe('done');
  await controller.until('done');
  sim.world.addNode({ name: 'F' });
  await sim.pass(10 * MINUTE);

  expect([ran(sim, 'undone'), ran(sim, 'applied'), controller.run()?.state]).toEqual([
    ['C', 'A', 'B'],
    ['A', 'B', 'C'],
    'done',
  ]);
  controller.kill();
});

describe('killed at each write', () => {
  const manifest = maintenance('A B', {}, { revision: '1', job: { script: 'sleep 2', reboot: {} } });

  async function* sweep(killed: RawManifest) {
    for (let write = 1; ; write++) {
      const sim = simulation({ seed: write });
      const web = watch(sim, sim.deploy(service('web', { count: 2 }), ['A', 'B']));
      if (killed.state) await sim.apply(manifest);
      const run = sim.startApply(killed);
      await killAt(sim, run, write);
      if (!run.link.dead) return expect(write).toBeGreaterThan(30);
      yield { sim, web, write };
    }
  }

  test.each(['resumes', 'is aborted, retried and resumed'])('an undo %s', async (how) => {
    for await (const { sim, web, write } of sweep(undone(manifest))) {
      if (how !== 'resumes') {
        await sim.abort('patch');
        await sim.pass(5 * MINUTE);
        await sim.retry('patch');
      }
      const report = await sim.apply(undone(manifest));
      await sim.pass(MINUTE);

      const found = [write, outcome(report), ran(sim, 'undone').sort(), web.fewest, sim.checkers.leftovers()];
      expect(found).toEqual([write, 'done', ['A', 'B'], 1, []]);
    }
  });

  test('a job is undone wherever its gate may have opened, and a node that was only being emptied is put back', async () => {
    for await (const { sim, web, write } of sweep(manifest)) {
      const started = (await sim.status()).runs.flatMap(({ nodes }) => nodes.filter((node) => node.work));
      const report = await sim.apply(undone(manifest));
      await sim.pass(MINUTE);

      const found = [write, outcome(report), ran(sim, 'undone').sort(), web.fewest > 0, sim.checkers.leftovers()];
      expect(found).toEqual([write, 'done', started.map(({ name }) => name), true, []]);
      expect(ran(sim, 'undone')).toEqual(expect.arrayContaining(ran(sim, 'applied')));
    }
  });
});

describe('a node that d76c924 released after a failure', () => {
  const built = useRelease('d76c924', 'library');
  async function released() {
    const sim = cluster();
    await sim.finish(startEarlier(built(), sim, patch()));
    await sim.release('patch');
    // That release did not store which job had begun.
    await sim.finish(
      sim.start('patch', async (services) => {
        const { journal, records } = partsFor(services, 'patch');
        await journal.open('patch');
        await records.update(sim.world.node('C'), (each) => ({ ...each, began: undefined }));
      }),
    );
    return sim;
  }

  test('is undone', async () => {
    const sim = await released();
    expect([outcome(await sim.apply(undone(patch()))), ran(sim, 'undone')]).toEqual(['done', ['C', 'A', 'B']]);
  });

  test('is not undone for a later revision that never reached it', async () => {
    const sim = await released();
    const later = { ...patch({ script: 'false' }), revision: '2027-01' };
    await sim.apply(later);
    expect([outcome(await sim.apply(undone(later))), ran(sim, 'undone')]).toEqual(['done', ['A']]);
  });
});

describe.each(['fccfb64', 'e321406', 'd76c924'] as const)('%s', (release) => {
  const built = useRelease(release, 'library');

  test('what it has run is undone, and it takes an undone node for one without the revision', async () => {
    const sim = cluster();
    const manifest = patch({}, { rerunOn: 'revision' });
    await sim.finish(startEarlier(built(), sim, manifest));
    const patched = ran(sim, 'applied');

    expect(outcome(await sim.apply(undone(manifest)))).toBe('done');
    expect(ran(sim, 'undone')).toEqual(['C', ...patched.slice(0, -1)]);

    expect(() => startEarlier(built(), sim, undone(manifest))).toThrow(/state is not a known option/);
    expect(results(await sim.finish(startEarlier(built(), sim, manifest))).A).toBe(
      release === 'd76c924' ? 'done' : undefined,
    );
  });
});
