import { CONSUL_NAME_ATTRIBUTE, isOurReason, reasonOf, type ConsulView } from '../../cluster/consul-view';
import type { Ledger } from '../../journal/ledger';
import type { NodeRef } from '../../model/cluster';
import { Problem, warning } from '../../model/finding';
import { holds, type NodeRecord } from '../../model/progress';
import type { Run } from '../run';
import type { Session } from '../session';

const CONFIRMATION_MS = 90_000;

export async function startConsulMaintenance(run: Run, node: NodeRef): Promise<void> {
  if (!run.policy.consulMaintenance) return;
  const found = await agentOf(run, node);
  if (!found) return;
  const { view, name, agent } = found;
  const reason = await view.consul.agentMaintenance(agent);
  // Somebody else's maintenance does the same job, and is theirs to end.
  if (reason !== undefined && !isOurReason(reason)) return;
  run.step('consul', [node]);
  await run.ledger.update(node, { consulSet: true });
  if (reason === undefined) await view.consul.setMaintenance(agent, reasonOf(run.name));
  await confirm(run, node, 'start', async () => (await view.catalog()).has(name));
}

export async function endConsulMaintenance(session: Session, record: NodeRecord, ledger: Ledger): Promise<void> {
  if (!record.consulSet) return;
  await session.journal.refresh();
  if (session.journal.claimsOn(record.id, ledger).some((claim) => holds(claim.record) && claim.record.consulSet))
    return;
  const node = await session.view.refreshNode(record.id);
  if (node?.status !== 'ready') {
    const message = `${record.name} is gone or down, so its Consul maintenance cannot be ended`;
    return session.addFinding(
      warning({
        code: 'consul-agent',
        subject: record.name,
        message,
        remedy: 'if it comes back, run `consul maint -disable` on it',
      }),
    );
  }
  const found = await agentOf(session, record);
  if (!found) return;
  const { view, name, agent } = found;
  // Ending it is unconditional, so the reason is read first.
  if (isOurReason((await view.consul.agentMaintenance(agent)) ?? '')) await view.consul.setMaintenance(agent);
  await confirm(session, record, 'end', async () => !isOurReason((await view.catalog()).get(name) ?? ''));
}

/** Nothing if the node has vanished. */
async function agentOf(
  session: Session,
  node: NodeRef,
): Promise<{ view: ConsulView; name: string; agent: string } | undefined> {
  const view = session.consul;
  if (!view) throw noAgent(node, 'Consul is not configured', 'set CONSUL_HTTP_ADDR, then run it again');
  let name: string | undefined;
  // After a boot, Nomad may be up before Consul is, and looks for it again a little later.
  const wait = { subject: node.name, keys: [node.id], everyMs: 5000, deadline: session.clock.now() + CONFIRMATION_MS };
  const late = await session.until(wait, async () => {
    const details = await session.view.refreshNode(node.id);
    name = details?.Attributes[CONSUL_NAME_ATTRIBUTE];
    return details && !name ? 'Nomad has found no Consul agent on it' : undefined;
  });
  if (late) throw noAgent(node, late, 'start its agent, then run it again');
  if (!name) return undefined;
  return { view, name, agent: await view.consul.agentOf(name) };
}

async function confirm(session: Session, node: NodeRef, change: string, shown: () => Promise<boolean>): Promise<void> {
  const since = session.clock.now();
  const everyMs = (): number => Math.min(2000, 50 + (session.clock.now() - since) / 2);
  const wait = {
    subject: `Consul's catalog, for ${node.name}`,
    everyMs,
    deadline: since + CONFIRMATION_MS,
    quiet: true,
  };
  const late = await session.until(wait, async () =>
    (await shown()) ? undefined : `it does not show the ${change} of maintenance`,
  );
  if (late)
    throw noAgent(
      node,
      `the catalog has not shown its ${change}`,
      "check that the node's agent reaches the Consul servers",
    );
}

function noAgent(node: NodeRef, why: string, remedy: string): Problem {
  return Problem.of({
    code: 'consul-agent',
    subject: node.name,
    message: `cannot change Consul maintenance on ${node.name}: ${why}`,
    remedy,
  });
}
