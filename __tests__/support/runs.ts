// Manifests for the built command, and what Nomad's own API says about a cluster afterwards.
import type { LocalCluster } from '../../dev/cluster';
import type { Job } from '../../dev/workloads';
import { type Argument, type Running, type RunOptions, spawnCli, type Target } from './cli';

export const NAME = 'test-run';

/** Jobs that count as healthy almost at once. */
export const QUICK = { minHealthyTime: 0.1 };

/** So that a run that hangs says what for, before the test's own limit. */
const PATIENCE = '60s';

type Fields = Record<string, unknown>;
type More = Fields & { policy?: Fields };

function manifest(kind: string, nodes: readonly string[] | Fields, { policy, ...more }: More) {
  const selector = Array.isArray(nodes) ? { names: nodes } : nodes;
  return { version: 1, kind, name: NAME, nodes: selector, policy: { deadline: PATIENCE, ...policy }, ...more };
}

export function maintenance(nodes: readonly string[] | Fields, job: Fields, more: More = {}) {
  return manifest('maintenance', nodes, { job: { timeout: PATIENCE, ...job }, ...more });
}

export function drain(nodes: readonly string[] | Fields, more: More = {}) {
  return manifest('drain', nodes, more);
}

export function startApply(target: Target, source: object, options?: RunOptions): Running {
  return spawnCli(target, ['apply', source, '--yes'], options);
}

/** Every step gets a line, and so does each wait of 2 s. */
export const VERBOSE = { env: { NOMAD_MAINTENANCE_VERBOSE: '1' } };

/** With its events in the output, since plain lines leave out the waits that are short. */
export function followApply(target: Target, source: object): Running {
  return spawnCli(target, ['apply', source, '--yes', '--events', '-']);
}

/** Gives the command's output, or fails with it if the exit code is another. */
export async function exits(expected: number, running: Running): Promise<string> {
  const { code, signal, output } = await running.done;
  if (code !== expected) throw new Error(`Expected exit code ${expected}, got ${code ?? signal}:\n${output}`);
  return output;
}

export function command(target: Target, args: readonly Argument[], code = 0, options?: RunOptions): Promise<string> {
  return exits(code, spawnCli(target, args, options));
}

export function apply(target: Target, source: object, code = 0, options?: RunOptions): Promise<string> {
  return exits(code, startApply(target, source, options));
}

export const nodeNames = (count: number) => Array.from({ length: count }, (_, i) => `node-${i + 1}`);

export const onceEach = (nodes: readonly string[]) => Object.fromEntries(nodes.map((node) => [node, 1]));

export async function closedNodes(cluster: LocalCluster): Promise<string[]> {
  const closed = (await cluster.nodes()).filter((node) => node.SchedulingEligibility !== 'eligible');
  return closed.map((node) => node.Name).sort();
}

/** The Consul nodes in maintenance mode, with their reasons. */
export async function consulMaintenance(cluster: LocalCluster): Promise<Record<string, string>> {
  const checks = await cluster.consulApi<{ Node: string; CheckID: string; Notes: string }[]>('/v1/health/state/any');
  return Object.fromEntries(checks.filter((c) => c.CheckID === '_node_maintenance').map((c) => [c.Node, c.Notes]));
}

/** Every cordon, drain, parked job, surge edit, gate, lease and Consul maintenance, in words. */
export async function leftovers(cluster: LocalCluster): Promise<string[]> {
  const [nodes, jobs, variables] = await Promise.all([
    cluster.nodes(),
    cluster.api<Job[]>('/v1/jobs?namespace=*'),
    cluster.api<{ Path: string }[]>('/v1/vars?namespace=*'),
  ]);
  const isOurs = (id: string) => id.startsWith('nomad-maintenance');
  const specs = await Promise.all(jobs.filter((job) => !isOurs(job.ID)).map((job) => specOf(cluster, job)));
  return [
    ...nodes
      .filter((n) => n.Status === 'ready' && n.SchedulingEligibility !== 'eligible')
      .map((n) => `cordon ${n.Name}`),
    ...nodes.filter((n) => n.Status === 'ready' && n.Drain).map((n) => `drain ${n.Name}`),
    ...jobs.filter((job) => isOurs(job.ID)).map((job) => `job ${job.ID}`),
    ...specs.filter((spec) => JSON.stringify(spec).includes('node.unique.id')).map((spec) => `constraint ${spec.ID}`),
    ...variables.filter(({ Path }) => Path.startsWith('nomad/jobs/')).map(({ Path }) => `gate ${Path}`),
    ...variables.filter(({ Path }) => Path.startsWith('nomad-maintenance/lease')).map(() => 'lease'),
    ...Object.keys(cluster.consul ? await consulMaintenance(cluster) : {}).map((node) => `Consul maintenance ${node}`),
  ].sort();
}

const BOOKKEEPING =
  /^(Version|Stable|Status|StatusDescription|SubmitTime|NomadTokenID|(Create|Modify|JobModify)Index)$/;

/** A job as Nomad holds it, without the fields that Nomad changes by itself. */
export async function specOf(cluster: LocalCluster, { ID, Namespace }: Pick<Job, 'ID' | 'Namespace'>): Promise<Job> {
  const job = await cluster.api<Job>(`/v1/job/${encodeURIComponent(ID)}?namespace=${Namespace}`);
  return Object.fromEntries(Object.entries(job).filter(([field]) => !BOOKKEEPING.test(field))) as Job;
}
