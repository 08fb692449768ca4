// What a plan learns from the services beside Nomad: the policy's checks, and Consul.
import { hasKey } from '../../clients/filter';
import { CONSUL_NAME_ATTRIBUTE } from '../../clients/replies';
import type { Check } from '../../manifest/checks';
import { childController, eachAtOnce } from '../../model/async';
import { isReady, type NodeRef } from '../../model/cluster';
import { type Finding, refusal, warning } from '../../model/finding';
import { formatDuration, names } from '../../model/words';
import type { Situation } from '../../planner/situation';
import type { Kit } from '../kit';
import type { Services } from '../services';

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

/** Consul hides what a token may not read, and hidden maintenance would read as none. */
export async function consulFindings(
  { nomad, view, consul }: Kit,
  { manifest }: Situation,
  nodes: readonly NodeRef[],
): Promise<Finding[]> {
  if (!consul) return [];
  const [catalog, services] = await Promise.all([consul.client.nodeNames(), consul.client.serviceNames()]);
  if (catalog.length === 0 || services.length === 0) {
    const message = `Consul shows no ${catalog.length === 0 ? 'node' : 'service'} to this token, so health and maintenance cannot be read`;
    const remedy = 'give CONSUL_HTTP_TOKEN read on all nodes and services; examples/acl has a policy';
    return [refusal({ code: 'permission-denied', subject: 'Consul', message, remedy })];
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
