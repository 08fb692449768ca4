// What a plan learns from the services beside Nomad: the policy's checks, and Consul.
import { hasKey } from '../../clients/filter';
import { CONSUL_NAME_ATTRIBUTE } from '../../clients/replies';
import { LiveChecks } from '../../cluster/live-checks';
import type { Check } from '../../manifest/checks';
import { childController, eachAtOnce } from '../../model/async';
import { allocationsOnAll, groupOf, isReady, isService, type NodeRef } from '../../model/cluster';
import { type Finding, isRefusal, refusal, warning } from '../../model/finding';
import { formatDuration, names } from '../../model/words';
import type { Draft } from '../../planner/draft';
import type { Situation } from '../../planner/situation';
import type { Kit, RunKit } from '../kit';
import type { Services } from '../services';
import { unseenFindings } from '../unseen-checks';

/** A plan waits this long for the checks of a copy that has just started. */
const CATALOG_LAG_MS = 3000;

/** Asks each check once, but for commands: a plan runs none. Whoever only plans may lack a check's token. */
export async function checkFindings(
  askCheck: Services['askCheck'],
  checks: readonly Check[],
  applying: boolean,
): Promise<Finding[]> {
  const asked = checks.filter(({ command }) => command === undefined);
  const findings = await eachAtOnce(asked, async (check): Promise<Finding[]> => {
    const { failure, wrong } = await askCheck(check, childController().signal);
    const subject = check.name;
    if (failure === undefined) return [];
    if (!wrong) {
      const remedy = `no node starts until it passes, and after ${formatDuration(check.timeout)} the run halts`;
      return [
        warning({ code: 'check-failing', subject, message: `the check ${subject} fails now: ${failure}`, remedy }),
      ];
    }
    const remedy =
      wrong === 'query' ? "mend the query; try it on Prometheus's own page" : 'export it where the run is applied';
    const severity = wrong === 'query' || applying ? refusal : warning;
    return [
      severity({ code: 'bad-input', subject, message: `the check ${subject} cannot be asked: ${failure}`, remedy }),
    ];
  });
  return findings.flat();
}

export async function consulFindings(
  use: RunKit,
  situation: Situation,
  nodes: readonly NodeRef[],
  { waves }: Draft,
): Promise<Finding[]> {
  const { nomad, view, clock, consul, policy, terms } = use;
  const ofCatalog = await catalogFindings(use, situation, nodes);
  if (ofCatalog.some(isRefusal)) return ofCatalog;
  const stopping = policy.grace === Infinity ? [] : waves.flatMap((wave) => wave.demands);
  const system = terms.provesNodes ? view.systemJobs().filter((job) => !job.stopped) : [];
  const beside = policy.drains ? [] : allocationsOnAll(view, nodes, (each) => isService(each) && each.wanted);
  const watched = [
    ...system.flatMap((job) => job.groups.map((group) => ({ job, group }))),
    ...beside.flatMap((copy) => {
      const job = view.job(copy.job);
      const group = groupOf(job, copy.group);
      return job && group ? { job, group } : [];
    }),
  ];
  const checks = new LiveChecks(nomad, view, clock, consul);
  const unseen = await unseenFindings(use, checks, stopping, watched, CATALOG_LAG_MS);
  if (!consul?.lost || unseen.length > 0) return unseen;
  const message = `the run goes on without Consul, and may move work to a node in Consul maintenance: ${consul.lost}`;
  return [warning({ code: 'consul-unseen', subject: terms.name, message })];
}

/** Consul hides what a token may not read, and hidden maintenance would read as none. */
async function catalogFindings(
  { nomad, view, consul }: Kit,
  { manifest }: Situation,
  nodes: readonly NodeRef[],
): Promise<Finding[]> {
  const shown = await consul?.unlessLost(() => Promise.all([consul.client.nodeNames(), consul.client.serviceNames()]));
  if (!consul || !shown) return [];
  const [catalog, services] = shown;
  if (catalog.length === 0 || services.length === 0) {
    const message = `Consul shows no ${catalog.length === 0 ? 'node' : 'service'} to this token, so health and maintenance cannot be read`;
    const remedy = 'give CONSUL_HTTP_TOKEN read on all nodes and services; examples/acl has a policy';
    if (consul.optional) consul.lost = message;
    return consul.lost ? [] : [refusal({ code: 'permission-denied', subject: 'Consul', message, remedy })];
  }
  if (!manifest.policy.consulMaintenance) return [];
  const having = new Set(await nomad.nodeIds(hasKey('Attributes', CONSUL_NAME_ATTRIBUTE)));
  const lacking = nodes.filter(({ id }) => !having.has(id) && isReady(view.nodes.get(id)));
  const message = `consulMaintenance is set, but Nomad has found no Consul agent on ${names(lacking)}`;
  const remedy = 'start their agents, or exclude those nodes';
  return lacking.length > 0
    ? [refusal({ code: 'consul-agent', subject: 'policy.consulMaintenance', message, remedy })]
    : [];
}
