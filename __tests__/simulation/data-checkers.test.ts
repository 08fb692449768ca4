// The checkers of data, quorums and owners' terms must catch a release that knew nothing of these, by themselves.
import { withPin } from '../../lib/clients/job-pin';
import type { JobDocument } from '../../lib/clients/job-document';
import { useRelease } from '../support/earlier-releases';
import { maintenance, MINUTE, ranOn, refusals, SECOND, simulation } from '../support/simulator/cases';
import type { RawManifest } from '../support/simulator/checkers/rules';
import { BEFORE_STOP, MAY_STOP } from '../support/simulator/checkers/terms';
import { startEarlier } from '../support/simulator/earlier-releases';
import { crash } from '../support/simulator/hosts/harms';
import { register } from '../support/simulator/nomad/jobs';
import type { Simulation } from '../support/simulator/simulation';
import type { Job } from '../support/simulator/state';
import { bindMount, service, system, withActions, type JobOptions } from '../support/simulator/workloads';

interface Case {
  readonly prepare: (sim: Simulation) => unknown;
  readonly manifest?: RawManifest;
  /** What the checkers say of the earlier release. */
  readonly caught: RegExp;
  /** How today's run ends: its outcome, and the codes of its refusals. */
  readonly today: string;
}

const NODES = ['A', 'B', 'C'].map((name) => ({ name, hostVolumes: ['data'], docker: true }));
const WAITS = { allowUnplaced: ['db'] };
const SURGED = maintenance('A', { surge: 'all' });
/** The simulation begins at noon. */
const AT_NIGHT = { meta: { maintenance_window: '22:00-04:00' } };

const db =
  (options: JobOptions, on = ['A']) =>
  (sim: Simulation) =>
    sim.deploy(service('db', options), on);
const logs = (options: JobOptions) => (sim: Simulation) => sim.deploy(system('logs', options));
const putSocket = ({ allocs: [copy] }: Job) => copy!.local.files.set('alloc/data/db.sock', 'socket');
const caught = (sim: Simulation) => sim.checkers.violations.splice(0).map(({ promise, text }) => `${promise}: ${text}`);

const killLast = (sim: Simulation, { allocs }: Job) => crash(sim.world, [...allocs].at(-1)!);

const CASES: Record<string, Case> = {
  'every node has the host volume of a database': {
    prepare: db({ hostVolume: 'data' }),
    caught: /^8: default\/db starts on [BC] without its folder on A/,
    today: 'refused disk-left-behind',
  },
  'such a database is to be surged': {
    prepare: db({ hostVolume: 'data' }),
    manifest: SURGED,
    caught: /^8: default\/db starts on [BC] without its folder on A/,
    today: 'refused disk-left-behind',
  },
  'a container with a bind mount may wait for a place': {
    prepare: db(bindMount('/srv/db')),
    manifest: maintenance('A', WAITS),
    caught: /^8: default\/db starts on [BC] without its folder on A/,
    today: 'done',
  },
  'one of three copies that may wait is missing already': {
    prepare: (sim) => killLast(sim, db({ count: 3, distinctHosts: true }, ['A', 'B', 'C'])(sim)),
    manifest: maintenance('A', WAITS),
    caught: /^3: .* stops default\/db on A, which leaves 1 serving of the 2 that must$/,
    today: 'refused below-floor',
  },
  'a disk is sticky': {
    prepare: db({ disk: 'sticky' }),
    caught: /^8: default\/db starts on [BC] without its sticky disk on A/,
    today: 'refused disk-left-behind',
  },
  'a migrating disk holds a socket': {
    prepare: (sim) => putSocket(db({ disk: 'migrate' })(sim)),
    caught: /^8: .* stops default\/db on A, whose disk Nomad cannot copy/,
    today: 'refused disk-left-behind',
  },
  'a migrating disk gets a socket as its copy stops': {
    prepare: (sim) => {
      const job = db({ disk: 'migrate' })(sim);
      sim.world.observers.push(({ type }) => type === 'eviction' && putSocket(job));
    },
    caught: /^8: a script of patch runs on A, which has the only disk.*\n8: .* reports success, though the data/m,
    today: 'halted node-failed',
  },
  'a set of three jobs has lost one': {
    prepare: (sim) => {
      const jobs = NODES.map(({ name }) =>
        sim.deploy(service(`db-${name}`, { meta: { maintenance_set: 'db' } }), [name]),
      );
      killLast(sim, jobs[2]!);
    },
    manifest: maintenance('A', { deadline: '1m' }),
    caught: /^3: .* leaves 1 serving of the 2 that must in the set "db"/,
    today: 'refused below-floor',
  },
  'a service stops only at night': {
    prepare: db(AT_NIGHT),
    caught: /^terms: .* stops default\/db on A outside its window/,
    today: 'paused',
  },
  'a surged service must be asked': {
    prepare: db(withActions(MAY_STOP)),
    manifest: SURGED,
    caught: /^terms: .* stops default\/db on A without a fresh yes/,
    today: 'done',
  },
  'a system job must hand over': {
    prepare: logs(withActions(BEFORE_STOP)),
    caught: /^terms: .* stops default\/logs on A without maintenance-before-stop/,
    today: 'done',
  },
};

const built = useRelease('e321406', 'library');

describe.each(Object.entries(CASES))('when %s', (_, { prepare, manifest = maintenance('A'), ...expected }) => {
  test('the checkers catch the earlier release', async () => {
    const sim = simulation({ nodes: NODES });
    prepare(sim);
    await sim.pass(MINUTE);

    await sim.finish(startEarlier(built(), sim, manifest));

    expect(caught(sim).join('\n')).toMatch(expected.caught);
  });

  test('they find no fault with this one', async () => {
    const sim = simulation({ nodes: NODES });
    prepare(sim);
    await sim.pass(MINUTE);

    const report = await sim.apply(manifest);

    expect([report.outcome, ...refusals(report)].join(' ')).toBe(expected.today);
    expect(ranOn(sim)).toEqual(expected.today === 'done' ? ['A'] : []);
  });
});

describe('in the name of a run', () => {
  const puppet = (sim: Simulation) =>
    sim.start('patch', () => new Promise<never>(() => undefined), maintenance('A')).link;

  test.each([
    ['a no', 1, SECOND, ['terms: patch#1 stops default/db on A without a fresh yes']],
    ['an old yes', 0, MINUTE, ['terms: patch#1 stops default/db on A without a fresh yes']],
    ['a fresh yes', 0, SECOND, []],
  ])('a copy is stopped after %s', async (_, code, ms, violations) => {
    const sim = simulation();
    const [copy] = db(withActions(MAY_STOP))(sim).allocs;
    sim.world.actionOn = () => ({ code });
    const link = puppet(sim);
    await sim.pass(MINUTE);
    const url = `http://nomad.invalid/v1/job/db/action?action=${MAY_STOP}&allocID=${copy!.id}&task=work`;
    void link.converse({ method: 'GET', url, headers: {}, timeoutMs: SECOND }, () => undefined);
    await sim.pass(ms);

    sim.world.handle('POST', `http://nomad.invalid/v1/allocation/${copy!.id}/stop`, '{}', link.actor);

    expect(caught(sim)).toEqual(violations);
  });

  test('a pin is left in a job', async () => {
    const sim = simulation();
    const job = db({})(sim);
    const pinned = withPin(job.versions[0] as unknown as JobDocument, 'main', [sim.world.node('A').id]);
    const { actor } = puppet(sim);
    register(sim.world, pinned, actor);

    sim.checkers.noteOutput(actor, { type: 'finished', report: { outcome: 'done', findings: [] } });

    expect(caught(sim)).toEqual(['5: patch#1 reports success, though default/db is still pinned']);
    expect(sim.checkers.leftovers()).toEqual(['a pin in default/db']);
  });
});
