import { z } from 'zod';
import type { Allocation, Deployment, Evaluation, Node } from '../model/cluster';
import type { Http } from './http';
import { jobDocument, type JobDocument } from './job-document';
import { allocationReply, deploymentReply, evaluationReply, nodeReply } from './replies';

/** One object as it is after a change. `removed` is set if the change deleted its node, or stopped or purged its job. */
export interface Change {
  readonly index: number;
  readonly removed: boolean;
  readonly node?: Node;
  readonly allocation?: Allocation;
  readonly job?: JobDocument;
  readonly deployment?: Deployment;
  readonly evaluation?: Evaluation;
}

const TOPICS = ['Node', 'Allocation', 'Job', 'Deployment', 'Evaluation'];

/** Nomad sends a heartbeat at least every 30 s. */
const SILENCE_MS = 45_000;

const event = z
  .object({
    Type: z.string(),
    Index: z.number(),
    Payload: z.object({
      Node: nodeReply.optional(),
      Allocation: allocationReply.optional(),
      Job: jobDocument.optional(),
      Deployment: deploymentReply.optional(),
      Evaluation: evaluationReply.optional(),
    }),
  })
  .transform(({ Type, Index, Payload }): Change => ({
    index: Index,
    removed: Payload.Node ? Type === 'NodeDeregistration' : /Deregistered/.test(Type),
    node: Payload.Node,
    allocation: Payload.Allocation,
    job: Payload.Job,
    deployment: Payload.Deployment,
    evaluation: Payload.Evaluation,
  }));

const batch = z.object({ Events: z.array(event).optional() });

/** The changes of each Raft entry from `index` on. A heartbeat, which is also the first thing sent, has none. */
export async function* changes(http: Http, index: number, signal: AbortSignal): AsyncGenerator<Change[]> {
  const call = {
    path: '/v1/event/stream',
    query: { namespace: '*', index, topic: TOPICS },
    timeoutMs: SILENCE_MS,
  };
  for await (const line of http.stream(call, signal)) {
    if (line) yield http.decode(call, line, batch).Events ?? [];
  }
}
