// The Consul maintenance that a run sets on its own nodes.
import { CONSUL_NAME_ATTRIBUTE } from '../../clients/replies';
import { type ConsulView, isOurReason, reasonOf } from '../../cluster/consul-view';
import type { RunRecords } from '../../journal/run-records';
import type { NodeRef } from '../../model/cluster';
import { Problem, warning } from '../../model/finding';
import { holds } from '../../model/node-record';
import type { Kit } from '../kit';

interface Agent {
  readonly consul: ConsulView;
  readonly name: string;
  readonly address: string;
}

const CONFIRMATION_MS = 90_000;

export class ConsulMaintenance {
  constructor(private readonly use: Kit) {}

  async start(node: NodeRef, records: RunRecords): Promise<void> {
    const agent = await this.agentOf(node);
    if (!agent) return;
    const { consul, name, address } = agent;
    const reason = await consul.client.agentMaintenance(address);
    // Somebody else's maintenance does the same job, and is theirs to end.
    if (reason !== undefined && !isOurReason(reason)) return;
    this.use.reporter.step('consul', [node]);
    await records.update(node, (record) => ({ ...record, hold: record.hold && { ...record.hold, consulSet: true } }));
    if (!records.of(node)?.hold) return;
    if (reason === undefined) await consul.client.setMaintenance(address, reasonOf(records.name));
    await this.confirm(node, 'start', async () => (await consul.catalog()).has(name));
  }

  async end(node: NodeRef, records: RunRecords): Promise<void> {
    const { journal, view, reporter } = this.use;
    await journal.refresh();
    if (journal.holdsOn(node.id, records).some(({ record }) => holds(record) && record.hold.consulSet)) return;
    if ((await view.refreshNode(node.id))?.status !== 'ready') {
      const message = `${node.name} is gone or down, so its Consul maintenance cannot be ended`;
      const remedy = 'if it comes back, run `consul maint -disable` on it';
      return reporter.addFinding(warning({ code: 'consul-agent', subject: node.name, message, remedy }));
    }
    const agent = await this.agentOf(node);
    if (!agent) return;
    const { consul, name, address } = agent;
    // Ending it is unconditional, so the reason is read first.
    if (isOurReason((await consul.client.agentMaintenance(address)) ?? '')) await consul.client.setMaintenance(address);
    await this.confirm(node, 'end', async () => !isOurReason((await consul.catalog()).get(name) ?? ''));
  }

  /** It could not be ended while the node was down, and it outlasts a boot. */
  async endIfLeft(node: NodeRef, records: RunRecords): Promise<void> {
    const { consul, view } = this.use;
    const name = (await view.factsOf(node.id))?.consul?.name;
    if (name && (await consul?.catalog())?.get(name) === reasonOf(records.name)) await this.end(node, records);
  }

  /** Nothing if the node has vanished. */
  private async agentOf(node: NodeRef): Promise<Agent | undefined> {
    const { consul, view, clock, waits } = this.use;
    if (!consul) throw noAgent(node, 'Consul is not configured', 'set CONSUL_HTTP_ADDR, then run it again');
    let name: string | undefined;
    // After a boot, Nomad may be up before Consul is, and looks for it again a little later.
    const wait = { subject: node.name, keys: [node.id], everyMs: 5000, deadline: clock.now() + CONFIRMATION_MS };
    const late = await waits.until(wait, async () => {
      const details = await view.refreshNode(node.id);
      name = details?.Attributes[CONSUL_NAME_ATTRIBUTE];
      return details && !name ? 'Nomad has found no Consul agent on it' : undefined;
    });
    if (late) throw noAgent(node, late, 'start its agent, then run it again');
    return name ? { consul, name, address: await consul.client.agentOf(name) } : undefined;
  }

  private async confirm(node: NodeRef, change: string, shown: () => Promise<boolean>): Promise<void> {
    const { clock, waits } = this.use;
    const since = clock.now();
    const everyMs = (): number => Math.min(2000, 50 + (clock.now() - since) / 2);
    const subject = `Consul's catalog, for ${node.name}`;
    const late = await waits.until({ subject, everyMs, deadline: since + CONFIRMATION_MS, quiet: true }, async () =>
      (await shown()) ? undefined : `it does not show the ${change} of maintenance`,
    );
    const remedy = "check that the node's agent reaches the Consul servers";
    if (late) throw noAgent(node, `the catalog has not shown its ${change}`, remedy);
  }
}

function noAgent(node: NodeRef, why: string, remedy: string): Problem {
  const message = `cannot change Consul maintenance on ${node.name}: ${why}`;
  return Problem.of({ code: 'consul-agent', subject: node.name, message, remedy });
}
