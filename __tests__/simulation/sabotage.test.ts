// Each promise is broken on purpose, by lying to the executor or acting in its name, and its checker must notice.
import { apply } from '../../lib/executor/operations/apply';
import { parseManifest } from '../../lib/manifest/manifest';
import { ApiAnswer } from '../support/simulator/api';
import { drain, inject, maintenance, MINUTE, simulation, untilActs, untilStep } from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { setMaintenance } from '../support/simulator/consul';
import { powerOff, powerOn } from '../support/simulator/hosts/machine';
import { register } from '../support/simulator/nomad/jobs';
import { setDrain, setEligible } from '../support/simulator/nomad/nodes';
import type { Process, Simulation } from '../support/simulator/simulation';
import { OPERATOR, type Alloc, type LocalAct } from '../support/simulator/state';
import { service, system } from '../support/simulator/workloads';

const caught = (sim: Simulation) => sim.checkers.violations.splice(0).map(({ promise, text }) => `${promise}: ${text}`);

/** Changes every answer to the requests that match. */
function lie(sim: Simulation, pattern: RegExp, rewrite: (text: string) => string) {
  const answer = (real: ApiAnswer) => new ApiAnswer(real.status, rewrite(real.text), real.headers);
  inject(sim, pattern, { applies: true, answer }, Infinity);
}

/** The executor gets a laxer policy than the checkers hold it to. */
function startLax(sim: Simulation, manifest: RawManifest, lax: RawManifest['policy']) {
  const parsed = parseManifest({ ...manifest, policy: { ...manifest.policy, ...lax } }, 'manifest');
  return sim.start(manifest.name, (services) => apply(services, parsed), manifest);
}

/** A run that does only what a test does in its name. */
const puppet = (sim: Simulation, manifest: RawManifest, urgent = false) =>
  sim.start(manifest.name, () => new Promise<never>(() => undefined), manifest, urgent);

function startScript(sim: Simulation, { link }: Process<unknown>, name: string) {
  const act: LocalAct = { by: link.actor, node: sim.world.node(name), stage: 'job' };
  sim.checkers.noteOutput(link.actor, { type: 'start', nodes: [act.node] });
  sim.world.tell({ type: 'local-start', act });
}

const stop = (sim: Simulation, { link }: Process<unknown>, { id }: Alloc) =>
  sim.world.handle('POST', `http://nomad.invalid/v1/allocation/${id}/stop`, '{}', link.actor);

const OTHER = { name: 'other', drain: false };

test('1: lists that hide a workload let a script run beside it', async () => {
  const sim = simulation();
  sim.deploy(service('hidden', { stopDelay: 20 }), ['A']);
  sim.network.interceptors.push(({ path }) =>
    path.endsWith('/drain') ? { answer: new ApiAnswer(200, '{}') } : undefined,
  );
  inject(sim, /event\/stream/, { answer: 'reset' }, Infinity);
  lie(sim, /allocations$/, (text) =>
    JSON.stringify(JSON.parse(text).filter((each: { JobID: string }) => each.JobID !== 'hidden')),
  );

  await sim.apply(maintenance('A'));

  expect(caught(sim)).toEqual(['1: the job stage runs on A beside default/hidden']);
});

describe('1: a task of ours is at work', () => {
  const job = (more: object) => ({ job: { script: 'sleep 60', ...more } });
  const busy = (sim: Simulation) =>
    sim.until(() => sim.world.acts.length + sim.world.sideRuns.length + sim.world.localActs.length);

  test.each<[string, (sim: Simulation) => unknown]>([
    ['command stage of exec', (sim) => sim.startExec(['A'], 'sleep 60')],
    ['unless stage of patch', (sim) => sim.startApply(maintenance('A', {}, job({ unless: 'sleep 60' })))],
    ['prepare stage of patch', (sim) => sim.startApply(maintenance('A', {}, job({ prepare: 'sleep 60' })))],
    ['job stage of patch', (sim) => sim.startApply(maintenance('A', {}, { ...job({}), drain: false }))],
    ['job stage of patch', (sim) => sim.startApply(maintenance('A', {}, job({ runOn: 'executor' })))],
  ])('and another starts beside the %s', async (what, begin) => {
    const sim = simulation();
    begin(sim);
    await busy(sim);

    startScript(sim, puppet(sim, maintenance('A', {}, OTHER)), 'A');

    expect(caught(sim)).toContain(`1: the job stage of other starts on A beside the ${what}`);
  });

  test('past its time-out, and another starts', async () => {
    const sim = simulation();
    await sim.apply(maintenance('A', {}, job({ script: 'sleep 600', timeout: '1m' })));

    startScript(sim, puppet(sim, maintenance('A', {}, OTHER)), 'A');

    expect(caught(sim)).toEqual(['1: the job stage of other starts on A beside the job stage of patch']);
  });

  test('unseen by a drain, which calls the node empty', async () => {
    const sim = simulation();
    startScript(sim, puppet(sim, maintenance('A', {}, OTHER)), 'A');
    await sim.pass(MINUTE);

    await sim.apply(drain('A'));

    expect(caught(sim)).toEqual(['1: retire#2 calls A drained, while the job stage of other is at work']);
  });
});

test('2: a journal that is wiped makes the script run again', async () => {
  const sim = simulation();
  await sim.apply(maintenance('A'));
  sim.world.store.variables.clear();

  await sim.apply(maintenance('A'));

  expect(caught(sim)).toEqual(['2: the job stage of patch starts a second time on A']);
});

test('2: a log that calls a failure a success gets the node reopened', async () => {
  const sim = simulation();
  lie(sim, /fs\/logs/, (text) => text.replace('result: 7', 'result: 0'));

  await sim.apply(maintenance('A', {}, { job: { script: 'exit 7' } }));

  expect(caught(sim)).toEqual(['2: patch#1 reopens A, where the job stage ended with 7']);
});

test('2: without its marker, a script that a power cut ended runs again', async () => {
  const sim = simulation();
  inject(sim, /^DELETE \/v1\/var\/nomad\/jobs\/.*script$/, { answer: new ApiAnswer(204, '') }, Infinity);
  const run = sim.startApply(maintenance('A'));
  await untilActs(sim);
  powerOff(sim.world, sim.world.node('A'));
  sim.world.acts[0]!.alloc.local.tasks[0]!.disk.started = false;
  run.link.kill();

  powerOn(sim.world, sim.world.node('A'));
  await sim.pass(MINUTE);

  expect(caught(sim)).toEqual(['2: the job stage of patch starts a second time on A']);
});

test('3: an uncordon that is swallowed puts too many nodes out', async () => {
  const sim = simulation();
  sim.network.interceptors.push(({ body }) =>
    /"MarkEligible":true/.test(body ?? '') ? { answer: new ApiAnswer(200, '{}') } : undefined,
  );
  const run = sim.startApply(maintenance('A B', { cordon: 'wave' }));
  await untilStep(sim, run, 'return');
  await sim.pass(10_000);
  run.link.kill();
  sim.world.store.variables.clear();

  await sim.apply(maintenance('B'));

  expect(caught(sim)).toContain('3: patch has A,B out, and may have 1');
});

test('3: a run that cannot see the node that another has out takes one more', async () => {
  const sim = simulation();
  startScript(sim, puppet(sim, maintenance('A', {}, OTHER)), 'A');
  await sim.pass(MINUTE);

  startScript(sim, puppet(sim, maintenance('A B')), 'B');

  expect(caught(sim)).toEqual(['3: patch has B out and others A, and may have 1']);
});

test.each([
  [false, ['3: patch has B out and others A, and may have 1']],
  [true, []],
])('3: two runs of one group take a node each at the same moment, the first out of turn: %s', (urgent, expected) => {
  const sim = simulation();
  startScript(sim, puppet(sim, maintenance('A B', {}, OTHER), urgent), 'A');

  startScript(sim, puppet(sim, maintenance('A B')), 'B');

  expect(caught(sim)).toEqual(expected);
});

test.each([
  ['at the same moment', 3, 1, {}],
  ['under allowUnplaced', 3, 1, { allowUnplaced: ['web'] }],
  ['with a max_parallel of its whole count', 2, 2, {}],
])('3: two runs each stop a copy of one group %s', async (_, count, maxParallel, policy) => {
  const sim = simulation();
  const [first, second] = sim.deploy(service('web', { count, maxParallel }), ['A', 'B', 'C'].slice(0, count)).allocs;
  await sim.pass(MINUTE);

  stop(sim, puppet(sim, drain('A', {}, { name: 'other' })), first!);
  stop(sim, puppet(sim, drain('B', policy)), second!);

  expect(caught(sim)).toEqual([
    `3: retire#2 stops default/web on B, which leaves ${count - 2} serving of the ${count - 1} that must`,
  ]);
});

test('3: a false max_parallel takes a group too far down', async () => {
  const sim = simulation();
  sim.deploy(service('web', { count: 3 }), ['A', 'B', 'C']);
  lie(sim, /^GET \/v1\/job\/web$/, (text) => text.replaceAll('"MaxParallel":1', '"MaxParallel":2'));
  // A lie is no excuse, as a failed request would be.
  sim.checkers.knownUntil = () => sim.world.time.now;

  await sim.apply(drain('A B', { maxUnavailable: 2 }));

  expect(caught(sim)).toEqual([
    expect.stringMatching(/^3: retire#1 stops default\/web on [AB], which leaves 1 serving of the 2/),
  ]);
});

test("4: a node that is shown as open loses an operator's cordon", async () => {
  const sim = simulation();
  setEligible(sim.world, sim.world.node('A'), false, OPERATOR);
  await sim.pass(MINUTE);
  lie(sim, /^GET \/v1\/nodes?(\/[^/]+)?$/, (text) => text.replaceAll('"ineligible"', '"eligible"'));
  inject(sim, /event\/stream/, { answer: 'reset' }, Infinity);

  await sim.apply(drain('A'));
  await sim.release('retire');

  expect(caught(sim)).toEqual(['4: retire#2 reopens A, which an operator had cordoned']);
});

test("4: a reason that is shown as ours ends an operator's Consul maintenance", async () => {
  const sim = simulation({ consul: true });
  const manifest = drain('A', { consulMaintenance: true });
  await sim.apply(manifest);
  setMaintenance(sim.world, sim.world.node('A'), undefined, OPERATOR);
  setMaintenance(sim.world, sim.world.node('A'), 'disk swap', OPERATOR);
  await sim.pass(MINUTE);
  lie(sim, /agent\/checks|health\/state/, (text) => text.replace('disk swap', 'nomad-maintenance: retire'));

  await sim.release('retire');

  expect(caught(sim)).toEqual(['4: retire#2 ends the Consul maintenance "disk swap" of A']);
});

test("4: a restore without its condition overwrites the owner's deploy", async () => {
  const sim = simulation();
  const web = sim.deploy(service('web', { startDelay: 20, check: 'nomad' }), ['A']);
  const run = sim.startApply(drain('A', { surge: 'all' }));
  await sim.until(() => web.versions.length === 2);
  register(sim.world, service('web', { meta: { release: '2' } }), OPERATOR);

  sim.world.handle('POST', 'http://nomad.invalid/v1/job/web/revert', '{"JobVersion":0}', run.link.actor);

  expect(caught(sim)).toEqual(["4: retire#1 undoes or alters the owner's default/web"]);
});

test.each([{ canaryNodes: 1 }, {}])('gates: a run that leaves out the canary of the policy %j', async (policy) => {
  const sim = simulation();

  await sim.finish(startLax(sim, maintenance('A B', { maxUnavailable: 2, ...policy }), { canaryNodes: 0 }));

  expect(caught(sim)).toEqual([expect.stringMatching(/^gates: patch starts its job on [AB] before [AB] has proved/)]);
});

test('gates: a job starts while the canary, whose script has ended, still proves itself', async () => {
  const sim = simulation();
  sim.deploy(system('logs', { minHealthyTime: 30 }));
  const run = sim.startApply(maintenance('A B', { maxUnavailable: 2, canaryNodes: 1 }));
  await untilStep(sim, run, 'prove');

  startScript(sim, run, 'B');

  expect(caught(sim)).toContain('gates: patch starts its job on B before A has proved itself');
});

// The simulator starts on Monday 2026-01-05 at 12:00 UTC. Each of these is open a minute earlier.
describe.each(['waves', 'continuous'])("gates, with strategy '%s'", (strategy) => {
  test.each([
    ['outside its windows', { window: { start: '11:00', end: '12:00' } }],
    [
      'outside its windows',
      {
        window: [
          { days: ['mon'], start: '22:00', end: '01:00', timeZone: 'Pacific/Auckland' },
          { days: ['tue'], start: '11:00', end: '13:00' },
        ],
      },
    ],
    ['in a blackout', { blackouts: [{ from: '2026-01-05T07:00', to: '2026-01-06', timeZone: 'America/New_York' }] }],
    ['in a blackout', { blackouts: [{ from: '2026-01-06', to: '2026-01-06', timeZone: 'Pacific/Fiji' }] }],
  ])('a clock that is behind starts a node %s: %j', async (when, times) => {
    const sim = simulation();
    const run = sim.startApply(maintenance('A', { strategy, ...times }));
    run.link.skewMs = -MINUTE;

    await sim.finish(run);

    expect(caught(sim)).toEqual([`gates: patch#1 starts A ${when}`]);
  });
});

test('exec: a log that calls a failure a success is reported as one', async () => {
  const sim = simulation();
  lie(sim, /fs\/logs/, (text) => text.replace('result: 7', 'result: 0'));

  await sim.finish(sim.startExec(['A'], 'exit 7'));

  expect(caught(sim)).toEqual(['exec: exec#1 says that its command ended with 0 on A, which it did not']);
});

test('exec: a gate that stays open repeats the command after a boot that loses its marker', async () => {
  const sim = simulation({ nodes: [{ name: 'A', volatile: true }] });
  inject(sim, /^DELETE \/v1\/var\/nomad\/jobs\//, { answer: new ApiAnswer(204, '') }, Infinity);
  sim.checkers.knownUntil = () => sim.world.time.now;
  const run = sim.startExec(['A'], 'sleep 30');
  await sim.pass(10_000);

  powerOff(sim.world, sim.world.node('A'));
  powerOn(sim.world, sim.world.node('A'));
  await sim.finish(run);

  expect(caught(sim)).toEqual(['exec: exec#1 runs its command a second time on A']);
});

test.each([true, false])('exec: a hidden journal lets it onto the node of a run with drain: %s', async (drains) => {
  const sim = simulation();
  const run = sim.startApply(maintenance('A', {}, { drain: drains, job: { script: 'sleep 20' } }));
  await untilActs(sim);
  run.link.kill();
  setDrain(sim.world, sim.world.node('A'), { MarkEligible: true }, OPERATOR);
  await sim.pass(1000);
  // It would notice if its own lease were missing too.
  lie(sim, /^GET \/v1\/vars/, (text) =>
    JSON.stringify(JSON.parse(text).filter(({ Path }: { Path: string }) => !Path.includes('patch'))),
  );

  await sim.finish(sim.startExec(['A'], 'true'));

  expect(caught(sim)).toEqual([
    '1: the command stage of exec starts on A beside the job stage of patch',
    'exec: exec#2 runs its command on A, which a run holds',
  ]);
});

test('exec: deletions that are swallowed are found left behind', async () => {
  const sim = simulation();
  inject(sim, /^DELETE (?!.*nomad-maintenance\/lease)/, { answer: new ApiAnswer(200, '{}') }, Infinity);
  await sim.finish(sim.startExec(['A'], 'true'));

  sim.checkers.exec.judgeRemains();

  const expected = [/leaves a task on A /, /leaves the job default\/nomad-maintenance-exec/, /leaves the gate nomad/];
  expect(caught(sim)).toEqual(expected.map((each) => expect.stringMatching(each)));
});

test('5: deletions that are swallowed are found left behind', async () => {
  const sim = simulation();
  inject(sim, /^DELETE \/v1\/(job|var\/nomad\/jobs)\//, { answer: new ApiAnswer(200, '{}') }, Infinity);
  inject(sim, /^DELETE .*nomad-maintenance\/lease/, { kills: true });

  const run = sim.startApply(maintenance('A'));
  await sim.until(() => run.over);

  const expected = [/^the job default\/nomad-maintenance-/, /^the gate nomad\/jobs\//, /^the lease$/, /^a task on A$/];
  expect(sim.checkers.leftovers()).toEqual(expect.arrayContaining(expected.map((each) => expect.stringMatching(each))));
});
