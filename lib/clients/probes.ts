// Nomad checks a token before it looks for the object, so a request for something that does not exist shows what
// the token may do, and changes nothing.
import { z } from 'zod';
import type { Allocation } from '../model/cluster';
import { runAction } from './actions';
import { ApiError, ignoring, path, type Call, type Http } from './http';
import { jobDocument, type JobDocument, refOf } from './job-document';

const NOTHING = 'nomad-maintenance-probe';
const NO_NODE = '00000000-0000-0000-0000-000000000000';
const NO_INDEX = Number.MAX_SAFE_INTEGER;

/** It would be valid, but is only ever sent with an index that no job has. */
const probeJob = (Namespace: string): JobDocument =>
  jobDocument.parse({
    ID: NOTHING,
    Namespace,
    Type: 'batch',
    TaskGroups: [{ Name: NOTHING, Tasks: [{ Name: NOTHING, Driver: 'exec' }] }],
  });

export class Probes {
  /** From Nomad 1.11.2 a policy may grant the parts of `submit-job` one by one. */
  private grantsParts = false;

  constructor(private readonly http: Http) {}

  /** The text of each of the token's policies, or why nothing limits it. */
  async policies(): Promise<string[] | 'off' | 'management'> {
    const disabled = ignoring((error) => /ACL support disabled/i.test(error.text));
    const policies = await this.http
      .json({ path: '/v1/acl/policies' }, z.array(z.object({ Name: z.string() })).nullable())
      .catch(disabled);
    if (policies === undefined) return 'off';
    const token = z.object({ Type: z.string().nullish() }).nullable();
    const self = await this.http
      .json({ path: '/v1/acl/token/self' }, token)
      .catch(ignoring((error) => !error.transient));
    if (self?.Type === 'management') return 'management';
    const rules = await Promise.all(
      (policies ?? []).map(({ Name }) =>
        this.http.json({ path: path`/v1/acl/policy/${Name}` }, z.object({ Rules: z.string() })),
      ),
    );
    this.grantsParts = rules.some(({ Rules }) => Rules.includes('evaluate-job'));
    return rules.map(({ Rules }) => Rules);
  }

  /** The token's name, and when it expires, if it has these and may read them. One that Nomad rejects has expired. */
  async token(): Promise<{ name?: string; expiresAt: number }> {
    const reply = z.object({ Name: z.string().nullish(), ExpirationTime: z.string().nullish() }).nullable();
    const self = await this.http
      .json({ path: '/v1/acl/token/self' }, reply)
      .catch(ignoring((error) => !error.transient));
    // A workload's identity is good, and yet has no token to read.
    if (self === undefined && !(await this.allowed({ path: '/v1/nodes', query: { per_page: 1 } })))
      return { expiresAt: 0 };
    const time = Date.parse(self?.ExpirationTime ?? '');
    const name = self?.Name || undefined;
    return { name: name === 'ACLs disabled token' ? undefined : name, expiresAt: time > 0 ? time : Infinity };
  }

  /** A pattern is probed with a name that it matches. */
  readsJobs(namespace: string): Promise<boolean> {
    return this.allowed({
      path: '/v1/allocations',
      query: { namespace: namespace.replaceAll('*', NOTHING), per_page: 1 },
    });
  }

  writesNodes(): Promise<boolean> {
    const body = { NodeID: NO_NODE, Eligibility: 'ineligible' };
    return this.allowed({ method: 'POST', path: `/v1/node/${NO_NODE}/eligibility`, body });
  }

  async submitsJobs(namespace: string): Promise<boolean> {
    const job = `/v1/job/${NOTHING}`;
    const Job = probeJob(namespace);
    const may = (action: string, body: object = { JobID: NOTHING }): Promise<boolean> =>
      this.allowed({ method: 'POST', path: `${job}/${action}`, query: { namespace }, body });
    if (!(await may('evaluate'))) return false;
    if (!this.grantsParts) return true;
    const purges = this.allowed({ method: 'DELETE', path: job, query: { namespace, purge: true } });
    const parts = [this.registersJob(Job), may('plan', { Job }), may('revert'), may('stable'), purges];
    return (await Promise.all(parts)).every(Boolean);
  }

  stopsAllocationsLike({ id, namespace }: Allocation): Promise<boolean> {
    const body = { Task: NOTHING, Signal: 'SIGCONT' };
    return this.allowed({ method: 'POST', path: path`/v1/client/allocation/${id}/signal`, query: { namespace }, body });
  }

  readsLogsLike({ id, namespace }: Allocation): Promise<boolean> {
    return this.allowed({ path: path`/v1/client/fs/logs/${id}`, query: { namespace, task: NOTHING, type: 'stdout' } });
  }

  async runsActionsLike(copy: Allocation, task: string): Promise<boolean> {
    return !(await runAction(this.http, { copy, task, name: NOTHING, timeoutMs: 10_000 })).denied;
  }

  /** A job's volumes need permissions of their own, which a dry run does not ask for. No job has this index. */
  registersJob(Job: JobDocument): Promise<boolean> {
    const { jobId, namespace } = refOf(Job);
    const body = { Job, EnforceIndex: true, JobModifyIndex: NO_INDEX };
    return this.allowed({ method: 'POST', path: path`/v1/job/${jobId}`, query: { namespace }, body });
  }

  async changesVariables(namespace: string, prefix: string): Promise<boolean> {
    const call = { path: `/v1/var/${prefix}${NOTHING}`, query: { namespace, cas: NO_INDEX } };
    const write = this.allowed({ ...call, method: 'PUT', body: { Items: { probe: 'true' } } });
    return (await Promise.all([write, this.allowed({ ...call, method: 'DELETE' })])).every(Boolean);
  }

  private async allowed(call: Call): Promise<boolean> {
    try {
      await this.http.send(call);
      return true;
    } catch (error) {
      if (!(error instanceof ApiError) || error.transient) throw error;
      return !error.denied;
    }
  }
}

/** A policy is HCL or JSON. Too many names do no harm: each is only probed. */
export function namespacesIn(rules: string): string[] {
  const labels = [
    ...rules.matchAll(/\bnamespace"?\s+"?([\w*-]+)"?\s*\{/g),
    ...rules.matchAll(/"([\w*-]+)"\s*[:=]\s*[{[]/g),
  ];
  return ['default', ...labels.flatMap((match) => match[1] ?? [])];
}
