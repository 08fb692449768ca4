import { type AllocationStub, type Api, isLive, type NodeStub } from './api';
import type { Client } from './machine';
import { waitFor } from './wait';

/** Stops jobs before purging them: Nomad 1.11 forgets a purged job's allocations while their tasks still run. */
export async function purgeJobs(api: Api): Promise<void> {
  await deleteJobs(api, 'no_shutdown_delay=true');
  await waitFor('all allocations to end', async () => {
    const live = (await api<AllocationStub[]>('/v1/allocations?namespace=*')).filter(isLive);
    if (live.length === 0) return true;
    throw new Error(live.map((a) => `${a.JobID} is ${a.ClientStatus} on ${a.NodeName}`).join('; '));
  });
  await deleteJobs(api, 'purge=true');
}

async function deleteJobs(api: Api, query: string): Promise<void> {
  for (const { ID, Namespace } of await api<{ ID: string; Namespace: string }[]>('/v1/jobs?namespace=*')) {
    await api(`/v1/job/${encodeURIComponent(ID)}?namespace=${Namespace}&${query}`, undefined, 'DELETE');
  }
}

export async function purgeVariables(api: Api): Promise<void> {
  for (const { Path, Namespace } of await api<{ Path: string; Namespace: string }[]>('/v1/vars?namespace=*')) {
    await api(`/v1/var/${Path}?namespace=${Namespace}`, undefined, 'DELETE');
  }
}

/** Returns the clients to service as they were configured, and forgets nodes that are none of them. */
export async function reopenNodes(api: Api, clients: readonly Client[]): Promise<void> {
  for (const node of await api<NodeStub[]>('/v1/nodes')) {
    if (!clients.some((client) => client.id === node.ID)) await api(`/v1/node/${node.ID}/purge`, {});
    else if (node.Drain) await api(`/v1/node/${node.ID}/drain`, { DrainSpec: null, MarkEligible: true });
    else if (node.SchedulingEligibility !== 'eligible') {
      await api(`/v1/node/${node.ID}/eligibility`, { Eligibility: 'eligible' });
    }
  }
  await Promise.all(clients.flatMap((client) => [endConsulMaintenance(client), restoreMeta(api, client)]));
}

async function endConsulMaintenance({ consul, name }: Client): Promise<void> {
  if (!consul) return;
  await consul.api('/v1/agent/maintenance?enable=false', undefined, 'PUT');
  await waitFor(`${name} to leave Consul maintenance`, async () => {
    const checks = await consul.api<{ CheckID: string }[]>(`/v1/health/node/${encodeURIComponent(name)}`);
    return checks.every((check) => check.CheckID !== '_node_maintenance');
  });
}

async function restoreMeta(api: Api, client: Client): Promise<void> {
  type Meta = Record<string, string | null | undefined>;
  const { Dynamic, Static } = await client.api<{ Dynamic: Meta | null; Static: Meta }>('/v1/client/metadata');
  const original = Object.keys(Dynamic ?? {}).map((key) => [key, Static[key] ?? null] as const);
  if (original.length === 0) return;

  await client.api('/v1/client/metadata', { Meta: Object.fromEntries(original) }, 'POST');
  await waitFor(`the meta of ${client.name} to be restored`, async () => {
    const node = await api<{ Meta: Meta }>(`/v1/node/${client.id}`);
    return original.every(([key, value]) => (node.Meta[key] ?? null) === value);
  });
}
