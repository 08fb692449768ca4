// What a plan, status, the history, a report and a notice tell a person.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { apply } from '../../lib/executor/operations/apply';
import { forget } from '../../lib/executor/operations/forget';
import { history } from '../../lib/executor/operations/history';
import { History, MOST_PAGES } from '../../lib/journal/history';
import { parseManifest } from '../../lib/manifest/manifest';
import type { RunReport } from '../../lib/model/events';
import type { PastTurn } from '../../lib/model/history';
import { historyLines } from '../../lib/report/history';
import { render } from '../../lib/report/lines';
import { Notices } from '../../lib/report/notices';
import { planMarkdown } from '../../lib/report/plan-markdown';
import { planText } from '../../lib/report/plan-text';
import { reportMarkdown } from '../../lib/report/run-markdown';
import { describeOutcome } from '../../lib/report/run-summary';
import { reportLines } from '../../lib/report/run-text';
import { statusLines } from '../../lib/report/status';
import { useRelease } from '../support/earlier-releases';
import {
  drain,
  eventsOf,
  maintenance,
  MINUTE,
  named,
  outcome,
  simulation,
  untilActs,
} from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { startEarlier } from '../support/simulator/earlier-releases';
import { powerOff } from '../support/simulator/hosts/machine';
import { purgeNode, setEligible } from '../support/simulator/nomad/nodes';
import type { Simulation } from '../support/simulator/simulation';
import { OPERATOR } from '../support/simulator/state';
import { service } from '../support/simulator/workloads';

const patch = (revision: string, job: RawManifest['job'] = { script: 'sleep 5' }, rest = {}) =>
  maintenance('*', {}, { revision, job, ...rest });

/** It fails on the nodes that lack the meta `ok`. */
const FUSSY = { script: 'echo E: locked; has-meta ok' };
const failingOnB = () =>
  simulation({ nodes: [{ name: 'A', meta: { ok: '1' } }, { name: 'B' }, { name: 'C', meta: { ok: '1' } }] });
const mendB = (sim: Simulation) => sim.world.setMeta(sim.world.node('B'), { ok: '1' });

const statusOf = async (sim: Simulation, name = 'patch') =>
  render(statusLines(await sim.status(name), sim.world.time.now, true));
const historyOf = (sim: Simulation, name?: string, node?: string) =>
  sim.finish(sim.start('history', (services) => history(services, name, node)));
const turnsOf = async (sim: Simulation, node?: string) =>
  (await historyOf(sim, undefined, node)).turns.map(({ name, revision, result, rebooted, by }) =>
    [name, revision, result, rebooted, by?.user].map((fact) => fact ?? '-').join(' '),
  );

describe('a plan', () => {
  const formsOf = async (sim: Simulation, manifest: RawManifest) => {
    const plan = await sim.plan(manifest);
    return [planText(plan), planMarkdown([plan]), JSON.stringify(plan)];
  };

  test('begins with the verdict, the reboots and what goes down, and then shows what will run', async () => {
    const sim = simulation();
    sim.deploy(service('solo'), ['A']);
    const rest = { hooks: { beforeDrain: 'detach-it' } };
    const harmless = await formsOf(sim, patch('1', { script: 'echo hello' }));
    const harsh = await formsOf(sim, patch('1', { script: 'upgrade-it', reboot: {}, verify: 'check-it' }, rest));

    expect(harmless[0]).toMatch(/^patch: ready.*\n {2}reboots: +no\n {2}goes down: +default\/solo\n/);
    expect(harsh[0]).toMatch(/^patch: ready.*\n {2}reboots: +yes, every node\n/);
    for (const form of harmless) expect(form).toContain('echo hello');
    for (const form of harsh) expect(form).toMatch(/detach-it[^]*upgrade-it[^]*systemctl reboot[^]*check-it/);
  });

  test('shows a bootIdCommand, unless it is the default', async () => {
    const formsWith = (reboot: object) => formsOf(simulation(), patch('1', { script: 'true', reboot }));
    for (const form of await formsWith({ bootIdCommand: 'uptime -s' })) expect(form).toContain('uptime -s');
    for (const form of await formsWith({})) expect(form).not.toContain('boot_id');
  });

  test('says what has changed, and names env and variables without their values', async () => {
    const sim = simulation();
    await sim.apply(patch('2026-11', { script: 'true', env: { KEY: 'old-s3cret' } }));
    const next = patch(
      '2026-12',
      { script: 'sleep 1', env: { KEY: 'new-s3cret' } },
      { policy: { maxUnavailable: 2, grace: '90s' } },
    );

    const forms = await formsOf(sim, next);

    expect(forms[0]).toMatch(
      /changed: +since revision 2026-11, policy.maxUnavailable was 1 and is 2, policy.grace was 0s and is 1m30s, job.script has changed, job.env has changed\n/,
    );
    expect(forms[0]).toContain('inputs: env.KEY (values are not shown)');
    expect([...forms, JSON.stringify([...sim.world.store.variables.values()])].join()).not.toContain('s3cret');
    expect(planText(await sim.plan(patch('2026-12', { script: 'true', env: { KEY: 'old-s3cret' } })))).toContain(
      'since revision 2026-11, only the revision',
    );
  });
});

describe('status', () => {
  test('in mid-roll counts every node, and says what each is at', async () => {
    const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
    sim.deploy(service('web', { count: 2, check: 'nomad', startDelay: 60 }), ['B', 'C']);
    const run = sim.startApply({ ...patch('2026-12'), policy: { strategy: 'waves', overlap: false, canaryNodes: 0 } });
    await sim.until(() => eventsOf(run, 'waiting').some(({ subject }) => subject.includes('web')));
    await sim.pass(20_000);

    const text = await statusOf(sim);

    expect(text).toMatch(/^patch: running \(maintenance, revision 2026-12/);
    expect(text).toMatch(/4 nodes: 1 done, 1 being emptied, 2 to do; \d held\n +started by ada@deployer/);
    expect(text).toMatch(/\n +B .* since 2026-\S+ +2026-12 +held\n/);
    expect(text).toMatch(/the next node waits: maxUnavailable is 1, and that many nodes are out\n/);
    expect(text).toMatch(/\n +A .* done +2026-\S+ +2026-12\n/);
    expect(outcome(await sim.finish(run))).toBe('done');
    expect((await sim.status('patch')).runs[0]).toMatchObject({ underWay: false, total: 4 });
  });

  test('is right about a node that is gone, one that was opened by hand, and one that is held', async () => {
    const sim = simulation({ nodes: named('A', 'B', 'C', 'D') });
    await sim.apply(drain('A B C', { maxUnavailable: 3 }));
    await sim.pass(MINUTE);
    powerOff(sim.world, sim.world.node('A'));
    purgeNode(sim.world, sim.world.node('A'));
    setEligible(sim.world, sim.world.node('B'), true, OPERATOR);

    const text = await statusOf(sim, 'retire');

    expect(text).toContain('3 nodes: 1 gone, 1 open again, 1 drained; 1 held');
    expect(text).toMatch(/ A .* gone .* Nomad no longer has it/);
    expect(text).toMatch(/ B .* open again .* open, though this run holds it/);
    expect(text).toMatch(/ C .* drained .* held +`nomad-maintenance release retire C`/);
  });

  test('names the next command after a failure, a retry, an abort and a crash', async () => {
    const sim = failingOnB();
    const manifest = patch('1', FUSSY);
    await sim.apply(manifest);
    expect(await statusOf(sim)).toMatch(
      /1 done, 1 failed, 1 to do[^]*run `nomad-maintenance retry patch`, then the same/,
    );

    await sim.retry('patch');
    expect(await statusOf(sim)).toMatch(/1 to be tried again[^]*to go on, run the same apply or deploy again/);

    await sim.release('patch');
    await sim.abort('patch');
    expect(await statusOf(sim)).toMatch(/^patch: aborted[^]*to let it go on, run `nomad-maintenance retry patch`/);

    const run = sim.startApply(patch('2'));
    await untilActs(sim, sim.world.acts.length + 1);
    run.link.kill();
    await sim.pass(MINUTE);
    expect(await statusOf(sim)).toMatch(
      /^patch: unfinished, and no process is at work on it[^]*to go on, run the same/,
    );
  });
});

test('a command that runs nothing says how the run stands, and never "done"', async () => {
  const sim = failingOnB();
  await sim.apply(patch('1', FUSSY));
  const reports: RunReport[] = [
    await sim.abort('patch'),
    await sim.retry('patch'),
    await sim.retry('patch'),
    await sim.pause('patch'),
    await sim.resume('patch'),
    await sim.release('patch'),
    await sim.finish(sim.start('patch', (services) => forget(services, 'patch'))),
  ];

  expect(reports.map(outcome)).toEqual(Array(7).fill('done'));
  expect(reports.map(describeOutcome)).toEqual([
    'aborted, and still holds B; to let it go on, run `nomad-maintenance retry patch`, then the same apply or deploy again',
    'retry starts nothing itself; to go on, run the same apply or deploy again',
    'nothing has failed, so nothing was changed',
    'paused; nodes that have begun will finish, and no other starts until `nomad-maintenance resume patch`',
    'the pause is lifted; to go on, run the same apply or deploy again',
    'released 1 node',
    'its records are deleted, so a run of this name starts afresh on every node; its history stays until `nomad-maintenance forget patch --history`',
  ]);
  for (const report of reports) expect(reportMarkdown(report).split('\n')[0]).not.toMatch(/done|✅/);
});

test('"rebooting" is said only of a node that reboots', async () => {
  const sim = simulation({ nodes: [{ name: 'A', meta: { stale: '1' } }, { name: 'B' }] });
  const run = sim.startApply(patch('1', { script: 'true', reboot: { when: 'has-meta stale' } }));
  await sim.finish(run);

  const steps = eventsOf(run, 'step').filter(({ step }) => step.includes('reboot'));
  expect(steps.map(({ step, nodes }) => `${nodes[0]?.name} ${step}`)).toEqual([
    'A ask-reboot',
    'A reboot',
    'B ask-reboot',
  ]);
  expect(await turnsOf(sim)).toEqual(['A 1 done true ada', 'B 1 done false ada']);
});

test('a report has the revision, who ran it, the reboots, and the nodes that were done before a resume', async () => {
  const sim = failingOnB();
  const manifest = patch('2026-12', { ...FUSSY, reboot: {} });
  await sim.apply(manifest);
  mendB(sim);
  await sim.until(() => sim.world.node('B').meta.ok);
  await sim.retry('patch');

  const report = await sim.apply(manifest);

  const text = render(reportLines(report));
  expect(text).toMatch(
    /^patch: done in \S+ \(2 nodes done; 1 node done earlier; 3 reboots, 1 failure in all\)\n +revision 2026-12, by ada@/,
  );
  expect(text).toMatch(/\n +A +done +2026-\S+ .* rebooted +before this run was resumed/);
  expect(reportMarkdown(report)).toMatch(/Revision 2026-12[^]*\| `A` \| done .* yes \| before this run was resumed/);
});

describe('the history', () => {
  test('outlives revisions and retries, and has each turn once though a process was killed', async () => {
    const sim = failingOnB();
    await sim.apply(patch('1', FUSSY));
    mendB(sim);
    await sim.retry('patch');
    await sim.apply(patch('1', FUSSY));
    const manifest = patch('2', { script: 'sleep 5', reboot: {} });
    const killed = sim.startApply(manifest);
    await sim.until(() => eventsOf(killed, 'node').length === 1);
    killed.link.kill();
    expect(await turnsOf(sim, 'A')).toEqual(['A 1 done false ada', 'A 2 done true ada']);

    const parsed = parseManifest(manifest, 'manifest');
    const who = { user: 'other', host: 'runner' };
    await sim.finish(sim.start('patch', (services) => apply({ ...services, who }, parsed), manifest));

    expect(await turnsOf(sim)).toEqual([
      ...['A 1 done false ada', 'B 1 failed false ada', 'B 1 done false ada', 'C 1 done false ada'],
      ...['A 2 done true ada', 'B 2 done true other', 'C 2 done true other'],
    ]);
    await expect(historyOf(sim, 'patch', 'Z')).rejects.toThrow('has a node named Z');
  });

  test('is bounded, and drops its oldest turns', async () => {
    const sim = simulation();
    const turn = (n: number): PastTurn => {
      return { id: `${n}`, name: 'n'.repeat(100), message: 'm'.repeat(120), result: 'failed', endedAt: n };
    };
    const kept = await sim.finish(
      sim.start('patch', async ({ nomad }) => {
        const stored = new History(nomad.variables, 'patch');
        for (let first = 0; first < 40_000; first += 8000) {
          await stored.append(Array.from({ length: 8000 }, (_, i) => turn(first + i)));
        }
        return (await stored.read()).map(({ endedAt }) => endedAt);
      }),
    );

    expect(sim.world.store.variables.size).toBe(MOST_PAGES);
    expect(kept.length).toBeGreaterThan(15_000);
    expect([kept[0], kept.at(-1)]).toEqual([40_000 - kept.length, 39_999]);
  });
});

test.each([
  ['deploy', 'then the same apply or deploy again'],
  ['controller', 'and the controller goes on'],
])('each notice of a failure has the cause, and the way on for a run by the %s', async (runBy, then) => {
  const sim = failingOnB();
  const run = sim.startApply(patch('2026-12', FUSSY));
  await sim.finish(run);
  const notices = new Notices({ name: 'patch', revision: '2026-12', runBy }, { host: 'h' }, { output: true });

  const [started, failed, halted, ...more] = run.events.flatMap((event) => notices.take(event) ?? []);

  expect([started?.occasion, failed?.occasion, halted?.occasion, more]).toEqual([
    'started',
    'node-failed',
    'halted',
    [],
  ]);
  for (const notice of [failed, halted]) {
    expect(notice?.text).toMatch(/^patch \(revision 2026-12\)[^]*B failed.*code 1[^]*E: locked/);
    expect(notice?.text).toMatch(new RegExp(`run \`nomad-maintenance retry patch( B)?\`, ${then}\\.$`));
  }
});

describe("the first release's journal", () => {
  const built = useRelease('fccfb64', 'library');

  test('shows in status and the history with what it lacks left blank, and stays there after a new revision', async () => {
    const sim = failingOnB();
    await sim.finish(startEarlier(built(), sim, patch('2026-11', FUSSY)));

    const text = await statusOf(sim);
    expect(text).toMatch(
      /^patch: halted \(maintenance, revision 2026-11[^]*3 nodes: 1 done, 1 failed, 1 not reached; 1 held/,
    );
    expect(text).toMatch(/\n +A .* done +2026-\S+ +2026-11\n/);
    expect(text).not.toContain('started by');
    const old = ['A 2026-11 done - -', 'B 2026-11 failed - -'];
    expect(await turnsOf(sim)).toEqual(old);
    expect(planText(await sim.plan(patch('2026-12')))).toContain('the job has changed, and the records tell no more');

    expect(outcome(await sim.apply(patch('2026-12')))).toBe('done');
    const turns = await turnsOf(sim);
    expect([turns.slice(0, 2), turns.slice(2).sort()]).toEqual([
      old,
      [...'ABC'].map((n) => `${n} 2026-12 done false ada`),
    ]);
  });

  test('shows from the stored sample', async () => {
    const sim = simulation();
    const sample: Record<string, Record<string, string>> = JSON.parse(
      readFileSync(join(__dirname, '../unit/samples/journal-v1.json'), 'utf8'),
    );
    await sim.finish(
      sim.start('setup', async ({ nomad }) => {
        for (const [path, items] of Object.entries(sample))
          await nomad.variables.write({ namespace: 'default', path }, items);
      }),
    );

    expect(await statusOf(sim, 'prod/monthly')).toMatch(/5 nodes: .*1 failed[^]*node-2 .* verify exited with code 3/);
    expect(render(historyLines(await historyOf(sim, 'prod/monthly')))).toMatch(
      /\n2026-\S+ +prod\/monthly +2026-12 +2b4ae746ff06e3eb +node-1 +done +1m30s$/,
    );
  });
});

test('status does not say that work is leaving a node that is only cordoned', async () => {
  const sim = simulation();
  sim.deploy(service('web'), ['A']);
  await sim.apply(drain('A'), { adhoc: true, detach: true });

  expect(await statusOf(sim, 'retire')).toContain('1 begun with nothing evicted');
});
