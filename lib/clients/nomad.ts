import { z } from 'zod';
import type { Clock } from '../model/clock';
import type { Allocation, Deployment, Evaluation, JobRef, Node } from '../model/cluster';
import { Http, ignoring, ignoringNotFound, path, type Call, type Endpoint, type Query } from './http';
import { jobDocument, refOf, type JobDocument } from './job-document';
import { forEachListed } from './pages';
import { Raft, type Member } from './raft';
import {
  allocations,
  deployments,
  DRAIN_META_KEY,
  dryRunReply,
  evaluations,
  nodeDetailsReply,
  nodes,
  replyOf,
  type DryRun,
  type NodeDetails,
  type Reply,
} from './replies';
import { MB } from './transport';
import { Variables } from './variables';

const LOG_BYTES = 10 * MB;
const evaluationId = z.object({ EvalID: z.string() }).transform((reply) => reply.EvalID);
const ids = replyOf(z.object({ ID: z.string() }), (reply) => reply.ID);
const allocationList = z.array(allocations.one).nullable();
const checksReply = z
  .record(z.string(), z.object({ Check: z.string(), Status: z.string(), Mode: z.string().nullish() }))
  .nullable();

/** A job with no group parses, and has `null` for them. */
const parsedJob = jobDocument.extend({
  TaskGroups: jobDocument.shape.TaskGroups.nullable().transform((all) => all ?? []),
});

const statsReply = z.object({ Timestamp: z.number(), Uptime: z.number() });

const membersReply = z.object({
  Members: z.array(
    z.object({ Name: z.string(), Addr: z.string(), Status: z.string(), Tags: z.record(z.string(), z.string()) }),
  ),
});

const filesReply = z
  .array(z.object({ Name: z.string(), IsDir: z.boolean(), Size: z.number(), FileMode: z.string() }))
  .nullable();

const ignoringVanished = ignoring((error) => error.status === 404 || /node not found/i.test(error.text));
const ignoringConflict = ignoring((error) =>
  /enforcing (job modify index|version)|revert to current/i.test(error.text),
);

/** What a job was made from, which Nomad keeps beside it. */
export interface Submission {
  readonly Source: string;
  readonly Format: 'hcl2';
  readonly VariableFlags: Readonly<Record<string, string>>;
}

/** The parts of Nomad's HTTP API that the executor uses. */
export class Nomad {
  readonly http: Http;
  readonly variables: Variables;
  readonly raft: Raft;

  constructor(
    endpoint: Endpoint & { readonly region?: string },
    private readonly clock: Clock,
  ) {
    this.http = new Http('Nomad', endpoint, clock, { region: endpoint.region });
    this.variables = new Variables(this.http);
    this.raft = new Raft(this.http);
  }

  nodes(): Promise<Node[]> {
    return this.list('/v1/nodes', { resources: true }, nodes);
  }

  /** The list leaves out meta and attributes, but its filter sees them. */
  nodeIds(filter: string): Promise<string[]> {
    return this.list('/v1/nodes', { filter }, ids);
  }

  node(id: string): Promise<NodeDetails | undefined> {
    return this.http.json({ path: path`/v1/node/${id}` }, nodeDetailsReply).catch(ignoringNotFound);
  }

  /** The client that the address belongs to, if it is one. */
  async ownNodeId(): Promise<string | undefined> {
    const reply = z.object({ stats: z.object({ client: z.object({ node_id: z.string() }).optional() }) });
    return (await this.http.json({ path: '/v1/agent/self' }, reply)).stats.client?.node_id;
  }

  /** The servers of all regions, but for those that have left. */
  async members(): Promise<Member[]> {
    const { Members } = await this.http.json({ path: '/v1/agent/members' }, membersReply);
    return Members.filter(({ Status }) => Status !== 'left').map(({ Name, Addr, Status, Tags }) => {
      const { region = '', port = '' } = Tags;
      const name = Name.endsWith(`.${region}`) ? Name.slice(0, -region.length - 1) : Name;
      return { name, host: Addr, port, alive: Status === 'alive', region };
    });
  }

  /** Asks the node's own agent. The servers call a dead node ready until its heartbeat is overdue. */
  answers(id: string): Promise<boolean> {
    const call = { path: '/v1/client/metadata', query: { node_id: id }, once: true, timeoutMs: 5000 };
    return this.http
      .send(call)
      .catch(ignoring((error) => !error.denied))
      .then(Boolean);
  }

  /** When its machine booted, in seconds by that machine's clock. Nomad gives an uptime of 0 if it cannot read it. */
  async bootedAt(id: string): Promise<number | undefined> {
    const call = { path: '/v1/client/stats', query: { node_id: id }, once: true, timeoutMs: 5000 };
    const { Timestamp, Uptime } = await this.http.json(call, statsReply);
    return Uptime > 0 ? Timestamp / 1e9 - Uptime : undefined;
  }

  /** The Raft index of the latest change to a node. */
  async nodesIndex(): Promise<number> {
    return Number((await this.http.send({ path: '/v1/nodes', query: { per_page: 1 } })).headers['x-nomad-index'] ?? 0);
  }

  /** The Raft index of the latest change to an allocation. */
  async allocationsIndex(): Promise<number> {
    const call = { path: '/v1/allocations', query: { namespace: '*', per_page: 1, task_states: false } };
    return Number((await this.http.send(call)).headers['x-nomad-index']);
  }

  /** The Raft index of the latest change to a namespace. Nothing if a proxy keeps it from us. */
  async namespacesIndex({ stale, ...options }: { stale?: true } & Pick<Call, 'once' | 'signal'> = {}): Promise<
    number | undefined
  > {
    // The prefix keeps the answer empty.
    const call = { path: '/v1/namespaces', query: { prefix: '.', stale }, ...options };
    const response = await this.http.send(call).catch(ignoring((error) => !error.transient));
    return Number(response?.headers['x-nomad-index']) || undefined;
  }

  async setEligible(id: string, eligible: boolean): Promise<void> {
    const body = { NodeID: id, Eligibility: eligible ? 'eligible' : 'ineligible' };
    await this.change({ path: path`/v1/node/${id}/eligibility`, body }).catch(ignoringVanished);
  }

  /** System jobs are left to us. Unless it forces, it has no deadline, and so stops no batch work. */
  async startDrain(id: string, run: string, meta: Readonly<Record<string, string>>, force = false): Promise<void> {
    const DrainSpec = { Deadline: force ? -1 : 0, IgnoreSystemJobs: true };
    const body = { NodeID: id, DrainSpec, Meta: { ...meta, [DRAIN_META_KEY]: run } };
    await this.change({ path: path`/v1/node/${id}/drain`, body }).catch(ignoringVanished);
  }

  /** With `run`, Nomad records the drain as that run's. */
  async endDrain(id: string, markEligible: boolean, run?: string): Promise<void> {
    const body = { NodeID: id, DrainSpec: null, MarkEligible: markEligible, Meta: run && { [DRAIN_META_KEY]: run } };
    await this.change({ path: path`/v1/node/${id}/drain`, body }).catch(ignoringVanished);
  }

  async purgeNode(id: string): Promise<void> {
    await this.change({ path: path`/v1/node/${id}/purge` }).catch(ignoringVanished);
  }

  /** `null` removes a key. */
  async setNodeMeta(id: string, Meta: Readonly<Record<string, string | null>>): Promise<void> {
    await this.change({ path: '/v1/client/metadata', query: { node_id: id }, body: { NodeID: id, Meta }, once: true });
  }

  /** Every allocation that has not ended, in every namespace that the token can read. */
  forEachAllocation(take: (allocation: Allocation) => void): Promise<void> {
    const filter = 'ClientStatus != "complete" and ClientStatus != "failed" and ClientStatus != "lost"';
    const query = { namespace: '*', resources: true, task_states: false, filter };
    return forEachListed(this.http, this.clock, { path: '/v1/allocations', query, reply: allocations }, take);
  }

  async allocationsOn(nodeId: string): Promise<Allocation[]> {
    return (await this.http.json({ path: path`/v1/node/${nodeId}/allocations` }, allocationList)) ?? [];
  }

  /** These come without their size. */
  async allocationsOf(job: JobRef): Promise<Allocation[]> {
    return (await this.http.json(onJob(job, '/allocations'), allocationList)) ?? [];
  }

  /** One attempt: whether the group can spare it must be judged again before another. */
  async stopAllocation({ id, namespace }: Allocation): Promise<void> {
    const call = { path: path`/v1/allocation/${id}/stop`, query: { namespace }, once: true };
    await this.change(call).catch(ignoringNotFound);
  }

  /** Its Nomad checks. One with `on_update = "ignore"` says nothing of health, and so always passes. */
  async checks({ id, namespace }: Allocation): Promise<{ name: string; passes: boolean; pending: boolean }[]> {
    const call = { path: path`/v1/client/allocation/${id}/checks`, query: { namespace }, once: true, timeoutMs: 5000 };
    const checks = Object.values((await this.http.json(call, checksReply)) ?? {});
    return checks.map(({ Check, Status, Mode }) => ({
      name: Check,
      passes: Status === 'success' || Mode === 'readiness',
      pending: Status === 'pending',
    }));
  }

  /** Asks its client, since the servers may hear of a start a second later. A client keeps no log before it. */
  hasStarted(allocation: Allocation, task: string): Promise<boolean> {
    const notYet = ignoring((error) => error.text.includes('not started yet'));
    return this.log(allocation, task, 'stdout', -1).catch(notYet).then(Boolean);
  }

  /** A task's log from byte `offset`, or its last `-offset` bytes. It gives no more than `firstBytes`. */
  async log(
    { id, namespace }: Allocation,
    task: string,
    type: 'stdout' | 'stderr',
    offset: number,
    firstBytes = LOG_BYTES,
  ): Promise<Buffer> {
    const query = {
      namespace,
      task,
      type,
      plain: true,
      origin: offset < 0 ? 'end' : 'start',
      offset: Math.abs(offset),
    };
    const call = { path: path`/v1/client/fs/logs/${id}`, query, firstBytes, once: true, timeoutMs: 5000 };
    return (await this.http.send(call)).body;
  }

  /** What one folder of an allocation holds. */
  async files(
    { id, namespace }: Pick<Allocation, 'id' | 'namespace'>,
    folder: string,
  ): Promise<NonNullable<z.infer<typeof filesReply>>> {
    return (
      (await this.http.json({ path: path`/v1/client/fs/ls/${id}`, query: { namespace, path: folder } }, filesReply)) ??
      []
    );
  }

  /** The IDs of a namespace's service jobs, stopped or not. */
  serviceIds(namespace: string): Promise<string[]> {
    return this.list('/v1/jobs', { namespace, filter: 'Type == "service"' }, ids);
  }

  job(job: JobRef): Promise<JobDocument | undefined> {
    return this.http.json(onJob(job), jobDocument).catch(ignoringNotFound);
  }

  /** Of the job's first version. Nomad has none if it was sent none, or is set to keep none. */
  async submittedVariables(job: JobRef): Promise<Submission['VariableFlags']> {
    const reply = z.object({ VariableFlags: z.record(z.string(), z.string()).nullish() });
    const found = await this.http.json(onJob(job, '/submission', { version: '0' }), reply).catch(ignoringNotFound);
    return found?.VariableFlags ?? {};
  }

  /** Newest first. */
  async jobVersions(job: JobRef): Promise<JobDocument[]> {
    const reply = await this.http.json(onJob(job, '/versions'), z.object({ Versions: z.array(jobDocument) }));
    return reply.Versions;
  }

  parseJob(hcl: string, variables: string, namespace: string): Promise<JobDocument> {
    const body = { JobHCL: hcl, Variables: variables, Canonicalize: false };
    return this.http.json({ method: 'POST', path: '/v1/jobs/parse', query: { namespace }, body }, parsedJob);
  }

  async dryRun(Job: JobDocument): Promise<DryRun> {
    const call = { ...onJob(refOf(Job), '/plan'), method: 'POST', body: { Job, Diff: false } } as const;
    const reply = await this.http.json(call, dryRunReply);
    // Nomad 1.6 counts the ended copies of a group that the job no longer has as stops.
    const updates = Object.entries(reply.updates).filter(([name]) => Job.TaskGroups.some(({ Name }) => Name === name));
    return { ...reply, updates: Object.fromEntries(updates) };
  }

  /** It needs only `read-job`, unlike a dry run. Gives nothing where Nomad will not say. */
  async whyInvalid(Job: JobDocument): Promise<string | undefined> {
    const query = { namespace: refOf(Job).namespace };
    const call = { method: 'POST', path: '/v1/validate/job', query, body: { Job } } as const;
    const reply = await this.http
      .json(call, z.object({ Error: z.string().nullish() }))
      .catch(ignoring((error) => !error.transient));
    return reply?.Error || undefined;
  }

  /** Gives the evaluation's ID. */
  register(Job: JobDocument, EvalPriority?: number, Submission?: Submission): Promise<string> {
    const body = { Job, EvalPriority, Submission };
    return this.http.json({ method: 'POST', ...onJob(refOf(Job)), body, fenced: true }, evaluationId);
  }

  /** Does nothing if the job has changed since `JobModifyIndex`. Read it again to learn what stands. */
  async registerIfUnchanged(Job: JobDocument, JobModifyIndex: number): Promise<void> {
    const body = { Job, EnforceIndex: true, JobModifyIndex };
    await this.change({ ...onJob(refOf(Job)), body }).catch(ignoringConflict);
  }

  /** Does nothing unless the job is still at version `from`. */
  async revert(job: JobRef, from: number, to: number): Promise<void> {
    const body = { JobID: job.jobId, JobVersion: to, EnforcePriorVersion: from };
    await this.change({ ...onJob(job, '/revert'), body }).catch(ignoringConflict);
  }

  async markUnstable(job: JobRef, version: number): Promise<void> {
    const body = { JobID: job.jobId, JobVersion: version, Stable: false };
    await this.change({ ...onJob(job, '/stable'), body, once: true });
  }

  /** Does nothing if the job has changed since `JobModifyIndex`, on a Nomad that knows that field. */
  async scale(job: JobRef, Group: string, Count: number, JobModifyIndex: number): Promise<void> {
    const body = { Target: { Group }, Count, JobModifyIndex, Message: 'placed again after maintenance' };
    await this.change({ ...onJob(job, '/scale'), body, once: true }).catch(ignoringConflict);
  }

  async purge(job: JobRef): Promise<void> {
    await this.change({ method: 'DELETE', ...onJob(job, '', { purge: true }) }).catch(ignoringNotFound);
  }

  /** Gives the evaluation's ID. */
  evaluate(job: JobRef): Promise<string> {
    const call = { ...onJob(job, '/evaluate'), body: { JobID: job.jobId } };
    return this.http.json({ ...call, method: 'POST', fenced: true }, evaluationId);
  }

  evaluation(id: string, namespace: string): Promise<Evaluation | undefined> {
    const call = { path: path`/v1/evaluation/${id}`, query: { namespace } };
    return this.http.json(call, evaluations.one).catch(ignoringNotFound);
  }

  blockedEvaluations(): Promise<Evaluation[]> {
    return this.list('/v1/evaluations', { namespace: '*', status: 'blocked' }, evaluations);
  }

  activeDeployments(): Promise<Deployment[]> {
    const filter = 'Status != "successful" and Status != "failed" and Status != "cancelled"';
    return this.list('/v1/deployments', { namespace: '*', filter }, deployments);
  }

  async latestDeployment(job: JobRef): Promise<Deployment | undefined> {
    return (await this.http.json(onJob(job, '/deployment'), deployments.one.nullable())) ?? undefined;
  }

  /** One attempt, like `stopAllocation`. */
  async promote(id: string, namespace: string): Promise<void> {
    const body = { DeploymentID: id, All: true };
    await this.change({ path: path`/v1/deployment/promote/${id}`, query: { namespace }, body, once: true });
  }

  private change(call: Call): Promise<unknown> {
    return this.http.send({ method: 'POST', fenced: true, ...call });
  }

  private async list<F extends { ID: string }, T>(listPath: string, query: Query, reply: Reply<F, T>): Promise<T[]> {
    const items: T[] = [];
    await forEachListed(this.http, this.clock, { path: listPath, query, reply }, (item) => items.push(item));
    return items;
  }
}

function onJob({ jobId, namespace }: JobRef, action = '', query: Query = {}): Call {
  return { path: path`/v1/job/${jobId}` + action, query: { namespace, ...query } };
}
