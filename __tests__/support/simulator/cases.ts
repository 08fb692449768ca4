// For named tests. Every simulation made here is also held to the promises.
import type { RunEvent, RunReport, Step } from '../../../lib/model/events';
import { LEASES } from './checkers/records';
import type { RawManifest } from './checkers/rules';
import type { Exchange, Fault } from './network';
import { isOfLease, Simulation, type Process, type SimulationOptions } from './simulation';
import { isAlive, isMaintenance, type Alloc, type Fact, type Job } from './state';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;

const made: Simulation[] = [];
afterEach(() => expect(made.splice(0).flatMap((sim) => sim.checkers.violations)).toEqual([]));

/** By default the nodes are A, B and C. With TRACE set, it prints what happens. */
export function simulation(options: Partial<SimulationOptions> = {}): Simulation {
  const trace = process.env.TRACE ? (line: string) => void process.stdout.write(`${line}\n`) : undefined;
  const sim = new Simulation({ nodes: named('A', 'B', 'C'), trace, ...options });
  made.push(sim);
  return sim;
}

export const named = (...names: string[]): { name: string }[] => names.map((name) => ({ name }));

type Policy = RawManifest['policy'];
const selector = (names: string): RawManifest['nodes'] => ({ names: names.split(' ') });

/** `names` are globs, separated by spaces. */
export function maintenance(names: string, policy: Policy = {}, rest: Partial<RawManifest> = {}): RawManifest {
  return {
    version: 1,
    kind: 'maintenance',
    name: 'patch',
    nodes: selector(names),
    policy,
    job: { script: 'sleep 5' },
    ...rest,
  };
}

export function drain(names: string, policy: Policy = {}, rest: Partial<RawManifest> = {}): RawManifest {
  return { version: 1, kind: 'drain', name: 'retire', nodes: selector(names), policy, ...rest };
}

/** Its outcome, with the reasons if it is not `done`, so that a failing test shows them. */
export function outcome(report: RunReport): string {
  const reasons = report.findings.filter(({ severity }) => severity === 'refusal');
  return [report.outcome, ...reasons.map(({ message, details = [] }) => [message, ...details].join(', '))].join(': ');
}

/** The codes of its refusals. */
export const refusals = ({ findings }: Pick<RunReport, 'findings'>): string[] =>
  findings.filter(({ severity }) => severity === 'refusal').map(({ code }) => code);

export const results = (report: RunReport): Record<string, string> =>
  Object.fromEntries(report.nodes.map(({ name, result }) => [name, result]));

/** The nodes on which a stage started, in order. */
export const ranOn = (sim: Simulation, stage = 'job'): string[] =>
  sim.world.acts.filter((act) => act.stage === stage).map((act) => act.node.name);

export const closedNodes = (sim: Simulation): string[] =>
  [...sim.world.machines.values()].filter((node) => !node.eligible).map((node) => node.name);

/** The run of each process that has a lease. */
export const leases = (sim: Simulation): string[] =>
  [...sim.world.store.variables.values()]
    .filter(({ path }) => path.startsWith(LEASES))
    .map(({ items }) => `${items.run}${items.offered ? ', on offer' : ''}`)
    .sort();

export const serving = (job: Job): Alloc[] =>
  [...job.allocs].filter(
    ({ local }) => local.ready && !local.sick && local.tasks.every((task) => task.process && !task.killing),
  );

export const homes = (job: Job): string[] =>
  [...job.allocs]
    .filter(isAlive)
    .map((alloc) => alloc.node.name)
    .sort();

/** From now on: the fewest that served at once, and where new allocations went. */
export function watch(sim: Simulation, job: Job): { fewest: number; placed: string[] } {
  const seen = { fewest: serving(job).length, placed: [] as string[] };
  sim.world.observers.push((fact) => {
    seen.fewest = Math.min(seen.fewest, serving(job).length);
    if (fact.type === 'placed' && fact.alloc.job === job) seen.placed.push(fact.alloc.node.name);
  });
  return seen;
}

/** From now on: every fact of one type, with its time. */
export function record<T extends Fact['type']>(sim: Simulation, type: T): (Fact & { type: T; at: number })[] {
  const facts: (Fact & { type: T; at: number })[] = [];
  sim.world.observers.push(
    (fact) => void (fact.type === type && facts.push({ ...(fact as Fact & { type: T }), at: sim.world.time.now })),
  );
  return facts;
}

export function countMoves(sim: Simulation): () => number {
  const placed = record(sim, 'placed');
  return () => placed.filter(({ alloc }) => !isMaintenance(alloc.spec) && alloc.spec.Type === 'service').length;
}

export const eventsOf = <T extends RunEvent['type']>(
  { events }: Process<unknown>,
  type: T,
): (RunEvent & { type: T })[] => events.filter((event): event is RunEvent & { type: T } => event.type === type);

export const wavesOf = (process: Process): string[] =>
  eventsOf(process, 'wave').map(({ nodes }) => nodes.map(({ name }) => name).join(' '));

export const waits = (process: Process): string =>
  eventsOf(process, 'waiting')
    .map(({ subject, reason }) => `${subject}: ${reason}`)
    .join('\n');

export const untilStep = (sim: Simulation, process: Process, step: Step): Promise<void> =>
  sim.until(() => eventsOf(process, 'step').some((event) => event.step === step));

export const untilActs = (sim: Simulation, count = 1): Promise<void> => sim.until(() => sim.world.acts.length >= count);

/** The first `times` requests that match, as `METHOD /path`, suffer the fault. Gives those that did. */
export function inject(sim: Simulation, pattern: RegExp, fault: Fault, times = 1): Exchange[] {
  const hit: Exchange[] = [];
  sim.network.interceptors.push((exchange) => {
    if (hit.length >= times || !pattern.test(`${exchange.method} ${exchange.path}`)) return undefined;
    hit.push(exchange);
    return fault;
  });
  return hit;
}

export async function expectClean(sim: Simulation): Promise<void> {
  await sim.pass(MINUTE);
  expect(sim.checkers.leftovers()).toEqual([]);
}

/** The paths that a process, or any, has written to. Leases do not count. */
export const writesOf = (sim: Simulation, process?: Process<unknown>): string[] =>
  sim.network.exchanges
    .filter((each) => each.isWrite && each.link === (process?.link ?? each.link) && !isOfLease(each))
    .map(({ path }) => path);

/** From now on: the keys of the journal's entries that a process changes. */
export function changedEntries(sim: Simulation, { link }: Process<unknown>): Set<string> {
  const changed = new Set<string>();
  const pages = new Map([...sim.world.store.variables.values()].map(({ path, items }) => [path, items]));
  sim.world.observers.push((fact) => {
    if (fact.type !== 'variable') return;
    const [before = {}, after = {}] = [pages.get(fact.path), fact.items];
    pages.set(fact.path, after);
    if (fact.by !== link.actor) return;
    for (const key of Object.keys({ ...before, ...after })) if (before[key] !== after[key]) changed.add(key);
  });
  return changed;
}
