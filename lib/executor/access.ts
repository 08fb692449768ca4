// Finds out what a token lacks before the first change, not in the middle of a wave.
import { hasKey } from '../clients/filter';
import { Probes } from '../clients/probes';
import { CONSUL_NAME_ATTRIBUTE } from '../cluster/consul-view';
import { JOURNAL_ROOT } from '../journal/formats';
import { cannotList } from '../journal/journal';
import { LEASE_PLACE } from '../journal/lease';
import { eachAtOnce } from '../model/async';
import { isReady, jobKey, MAINTENANCE_JOB_PREFIX, type Allocation, type NodeRef } from '../model/cluster';
import { groupBy, unique } from '../model/collections';
import { Problem, refusal, type Finding } from '../model/finding';
import { names } from '../model/words';
import { demandsOn } from '../planner/room';
import { mustLeave, surges } from '../planner/rules';
import { namespaceOf } from './parking';
import type { Run } from './run';
import type { Session } from './session';

/** A permission, what it is for, and whether the token has it. */
type Need = readonly [permission: string, purpose: string, has: Promise<boolean>];

async function demand(needs: readonly Need[]): Promise<void> {
  const lacks = await eachAtOnce(needs, async ([permission, purpose, has]) => {
    const message = `the token lacks ${permission}, which it needs ${purpose}`;
    const remedy = 'add that to its policy; examples/acl has the least that works';
    return (await has) ? [] : [refusal({ code: 'permission-denied', subject: permission, message, remedy })];
  });
  if (lacks.flat().length > 0) throw new Problem(lacks.flat());
}

/** Lists leave out what a token may not read, so a busy node would look empty. Gives whether any ACL applies. */
export async function checkReadAccess({ nomad }: Session): Promise<boolean> {
  const probes = new Probes(nomad.http);
  const rules = await probes.namespaceRules();
  if (!rules) return false;
  await demand(
    unique(['*', ...rules]).map((name) => [
      `read-job in namespace "${name}"`,
      'to see all work on a node',
      probes.readsJobs(name),
    ]),
  );
  return true;
}

export async function checkWriteAccess({ nomad }: Session): Promise<void> {
  const probes = new Probes(nomad.http);
  const { namespace, path } = JOURNAL_ROOT;
  await demand([
    ['node write', 'to cordon nodes', probes.writesNodes()],
    [
      `write and destroy on the variables ${path}* in namespace "${namespace}"`,
      'to record progress',
      probes.changesVariables(namespace, path),
    ],
  ]);
}

export async function checkWorkAccess(run: Run, nodes: readonly NodeRef[]): Promise<void> {
  const { nomad, view, manifest } = run;
  if (run.lease.held && !(await nomad.variables.list(LEASE_PLACE)).has(LEASE_PLACE.path)) throw cannotList();
  const probes = new Probes(nomad.http);
  const work = nodes.flatMap(({ id }) => view.allocationsOn(id)).filter((each) => isReady(view.nodes.get(each.nodeId)));
  const samples = groupBy(
    work.filter((each) => mustLeave(run.policy, each)),
    (each) => each.namespace,
  );
  // A client's own token should not be able to run jobs, so an urgent drain makes do without dry runs.
  const surged = demandsOn(view, run.policy, nodes).filter(({ job, group }) => surges(run.policy, job, group));
  const submits = (namespace: string): boolean =>
    !run.options.urgent || surged.some(({ job }) => job.namespace === namespace);
  const needs: Need[] = [];
  for (const [namespace, [sample]] of samples) {
    const within = `in namespace "${namespace}"`;
    if (submits(namespace))
      needs.push([`submit-job ${within}`, 'for dry runs, surges and system jobs', probes.submitsJobs(namespace)]);
    if (sample) needs.push([`alloc-lifecycle ${within}`, 'to move work', probes.stopsAllocationsLike(sample)]);
  }
  if (manifest.kind === 'maintenance') {
    const namespace = namespaceOf(run);
    const gates = `nomad/jobs/${MAINTENANCE_JOB_PREFIX}`;
    const [sample] = samples.get(namespace) ?? [];
    if (!sample)
      needs.push([`submit-job in namespace "${namespace}"`, 'to run the job', probes.submitsJobs(namespace)]);
    else needs.push(readsLogs(probes, sample));
    run.logsUnprobed = !sample;
    needs.push([
      `write and destroy on the variables ${gates}* in namespace "${namespace}"`,
      'to start the job',
      probes.changesVariables(namespace, gates),
    ]);
  }
  await demand(needs);
}

/** Logs can be probed only on an allocation, which the job's namespace may not have had before one was parked. */
export async function checkLogAccess(run: Run, node: NodeRef): Promise<void> {
  const { parked } = run.record(node) ?? {};
  const [sample] = parked ? run.view.allocationsOf(jobKey(parked)) : [];
  if (!sample || !run.logsUnprobed) return;
  run.logsUnprobed = false;
  await demand([readsLogs(new Probes(run.nomad.http), sample)]);
}

function readsLogs(probes: Probes, sample: Allocation): Need {
  return [`read-logs in namespace "${sample.namespace}"`, "to learn the job's result", probes.readsLogsLike(sample)];
}

/** Tries the first node's agent, which shows a wrong port or a missing permission before anything has moved. */
export async function checkConsulAccess({ consul, policy, view }: Run, nodes: readonly NodeRef[]): Promise<void> {
  const first = nodes.find(({ id }) => view.nodes.get(id)?.eligible);
  if (!consul || !policy.consulMaintenance || !first) return;
  const name = (await view.refreshNode(first.id))?.Attributes[CONSUL_NAME_ATTRIBUTE];
  if (!name) return;
  await consul.consul.agentOf(name);
  await demand([[`write on the Consul node "${name}"`, 'to set maintenance', consul.consul.mayMaintain(name)]]);
}

/** Consul hides what a token may not read, and hidden maintenance would read as none. */
export async function consulFindings(run: Run, nodes: readonly NodeRef[]): Promise<Finding[]> {
  if (!run.consul) return [];
  const { consul } = run.consul;
  const [catalog, services] = await Promise.all([consul.nodeNames(), consul.serviceNames()]);
  if (catalog.length === 0 || services.length === 0) {
    const message = `Consul shows no ${catalog.length === 0 ? 'node' : 'service'} to this token, so health and maintenance cannot be read`;
    const remedy = 'give CONSUL_HTTP_TOKEN read on all nodes and services; examples/acl has a policy';
    return [refusal({ code: 'permission-denied', subject: 'Consul', message, remedy })];
  }
  if (!run.policy.consulMaintenance) return [];
  const having = new Set(await run.nomad.nodeIds(hasKey('Attributes', CONSUL_NAME_ATTRIBUTE)));
  const lacking = nodes.filter(({ id }) => !having.has(id) && isReady(run.view.nodes.get(id)));
  const message = `consulMaintenance is set, but Nomad has found no Consul agent on ${names(lacking)}`;
  const remedy = 'start their agents, or exclude those nodes';
  return lacking.length > 0
    ? [refusal({ code: 'consul-agent', subject: 'policy.consulMaintenance', message, remedy })]
    : [];
}
