// The service of a scenario that has data or terms: its jobs, its owner's answers, and what its operator must say.
import type { RawManifest } from '../checkers/rules';
import { BEFORE_STOP, isClosed, MAY_STOP } from '../checkers/terms';
import type { ActionAnswer } from '../hosts/actions';
import { crash } from '../hosts/harms';
import { powerOff, powerOn } from '../hosts/machine';
import { register, scale } from '../nomad/jobs';
import type { Simulation } from '../simulation';
import { isTerminal, OPERATOR, type Alloc, type Job } from '../state';
import { bindMount, service, withActions, type JobOptions } from '../workloads';
import type { NodeOptions, World } from '../world';
import type { Scenario } from './scenario';

type Stateful = NonNullable<Scenario['stateful']>;

const JOBS = ['db*'];
const MINUTE_MS = 60_000;
const SOCKET = 'alloc/data/db.sock';

const isOnNode = ({ data }: Stateful): boolean => data === 'volume' || data === 'bind mount';
const stays = (db: Stateful): boolean => isOnNode(db) && ['owner stays', 'allowUnplaced'].includes(db.word);
const isAccepted = ({ word, ignored }: Stateful): boolean =>
  word === 'accept' || (word === 'owner accepts' && !ignored);

const membersOf = ({ stateful, workers, spares }: Scenario): number =>
  stateful?.form === 'single' ? 1 : Math.min(3, workers.length + spares);

/** What the node at this index has for it. */
export function storageOf(scenario: Scenario, index: number): NodeOptions {
  const { data, everywhere } = scenario.stateful ?? {};
  if (!everywhere && index >= membersOf(scenario)) return {};
  return data === 'volume' ? { hostVolumes: ['data'] } : data === 'bind mount' ? { docker: true } : {};
}

/** The window and the actions, which a system job can have too. */
export function termsOf({ mayStop, beforeStop, window }: Stateful, now: number): JobOptions {
  const time = (minutes: number): string => new Date(now + minutes * MINUTE_MS).toISOString().slice(11, 16);
  const names = [...(mayStop === 'none' ? [] : [MAY_STOP]), ...(beforeStop === 'none' ? [] : [BEFORE_STOP])];
  const meta = window && {
    maintenance_window: `${time(window.closesAfter + window.minutes)}-${time(window.closesAfter)}`,
  };
  return { ...withActions(...names), meta };
}

/** One copy on each of the first nodes. */
export function deployStateful(sim: Simulation, scenario: Scenario, db: Stateful): void {
  const { data, form, word, reverts, reschedules } = db;
  const count = membersOf(scenario);
  const homes = [...sim.world.machines.keys()].slice(0, count);
  const terms = termsOf(db, sim.world.time.now);
  const options: JobOptions = {
    ...{ startDelay: 2, stopDelay: 1, minHealthyTime: 2, healthyDeadline: 15, check: 'nomad', memory: 50 },
    task: { ...terms.task, ...(data === 'bind mount' && bindMount('/srv/db').task) },
    meta: {
      ...terms.meta,
      ...(form.startsWith('set') && { maintenance_set: 'db' }),
      ...(word.startsWith('owner') && { maintenance_stay: String(word === 'owner stays' && isOnNode(db)) }),
    },
    hostVolume: data === 'volume' ? 'data' : undefined,
    disk: data === 'migrate' || data === 'sticky' ? data : undefined,
    update: reverts ? { AutoRevert: true, ProgressDeadline: 20e9 } : {},
    group: reschedules ? { ReschedulePolicy: { Unlimited: true, Delay: 30e9 } } : {},
  };
  const groups = Object.fromEntries(homes.map((_, i) => [`member-${i}`, {}]));
  if (form === 'set of jobs') homes.forEach((home, i) => sim.deploy(service(`db-${i}`, options), [home]));
  else
    sim.deploy(
      service('db', { ...options, ...(form === 'set of groups' ? { groups } : { count, distinctHosts: true }) }),
      homes,
    );
  const last = copiesIn(sim.world).at(-1)!;
  if (db.found === 'a member dead') crash(sim.world, last);
  if (db.found === 'a socket') last.local.files.set(SOCKET, 'socket');
}

const jobsIn = ({ store }: World): Job[] => [...store.jobs.values()].filter(({ key }) => key.startsWith('default/db'));
const copiesIn = (world: World): Alloc[] =>
  jobsIn(world).flatMap((job) => [...job.allocs].filter((alloc) => !isTerminal(alloc)));

/** What the operator has said from the start. */
export function withWord(manifest: RawManifest, db: Stateful | undefined): RawManifest {
  if (!db) return manifest;
  const policy = {
    ...manifest.policy,
    ...(db.word === 'allowUnplaced' && isOnNode(db) && { allowUnplaced: JOBS }),
    ...(db.ignored && { ignoreOwners: [...JOBS, 'logs'] }),
  };
  return { ...manifest, policy, ...(db.word === 'accept' && { accept: ['disk-left-behind:db*'] }) };
}

/** What the remedies come to, for a service that cannot be kept whole. */
export const withLastWord = (manifest: RawManifest): RawManifest => ({
  ...manifest,
  accept: ['disk-left-behind:db*'],
  policy: {
    ...manifest.policy,
    allowUnplaced: manifest.job?.replacedBy ? [] : JOBS,
    ignoreUnhealthy: JOBS,
    ignoreOwners: JOBS,
  },
});

/** Whether a run is right to stop short, unless somebody says or mends something. */
export function needsWord(scenario: Scenario): boolean {
  const { stateful: db, kind, cycle } = scenario;
  if (!db) return false;
  if (db.found !== 'well' || db.events.length > 0 || db.beforeStop === 'fails at first') return true;
  if (!stays(db)) return db.data !== 'none' && db.data !== 'migrate' && !isAccepted(db);
  const isSetAside = db.ignored && db.word === 'owner stays';
  return isSetAside || (kind === 'drain' ? db.form !== 'single' : cycle.where === 'replaced');
}

export const isClosedByOwner = ({ store, time }: World): boolean =>
  [...store.jobs.values()].some(({ versions: [spec] }) => spec && isClosed(spec, spec.TaskGroups[0]!, time.now));

/** Each copy is awkward for a while from when it is first asked. */
export function answersOf({ time }: World, { mayStop, beforeStop }: Stateful): World['actionOn'] {
  const firstAsked = new Map<Alloc, number>();
  let failures = 0;
  return (alloc, name): ActionAnswer => {
    if (name === BEFORE_STOP)
      return {
        ms: beforeStop === 'slow' ? 12_000 : 300,
        code: Number(beforeStop === 'fails at first' && failures++ === 0),
      };
    if (!firstAsked.has(alloc)) firstAsked.set(alloc, time.now);
    const since = time.now - firstAsked.get(alloc)!;
    if (mayStop === 'hangs at first' && since === 0) return { ms: Infinity };
    const refuses = mayStop === 'not yet' ? since < 12_000 : mayStop === 'thinks again' && since > 0 && since < 20_000;
    return refuses ? { code: 1, output: 'a backup is running\n' } : {};
  };
}

/** Soon after a copy was told to stop, since that is when it matters most. */
export function befall(
  { world, checkers }: Simulation,
  { kind, seconds }: Stateful['events'][number],
  copy: Alloc,
): void {
  const meant = checkers.respect.intended.get(copy.job);
  if (!meant) return;
  const { job, node, group } = copy;
  if (kind === 'socket') copy.local.files.set(SOCKET, 'socket');
  else if (kind === 'join') world.addNode({ hostVolumes: ['data'], docker: true, meta: { rack: 'r1' } });
  else if (kind === 'deploy')
    register(world, { ...meant, Meta: { ...meant.Meta, release: String(world.time.now) } }, OPERATOR);
  else if (kind === 'deploy the same') register(world, meant, OPERATOR);
  else if (kind === 'scale' && job.deployment?.status !== 'running')
    scale(world, job, group.Name, group.Count, OPERATOR);
  else if (kind === 'crash') {
    const other = world.random.pick(copiesIn(world).filter((each) => each !== copy));
    if (other) crash(world, other);
  } else if (kind === 'power cut' && node.host.drainOnShutdownMs === undefined) {
    powerOff(world, node);
    world.time.after(seconds * 1000, () => powerOn(world, node));
  }
}
