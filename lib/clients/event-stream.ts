import type { Allocation, Deployment, Evaluation, Node } from '../model/cluster';
import type { Http } from './http';
import type { JobDocument } from './job-document';
import { allocations, deployments, evaluations, nodes, type Fields } from './replies';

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

const NEWLINE = 0x0a;

/** Nomad sends a heartbeat at least every 30 s. */
const SILENCE_MS = 45_000;

/** Events are too many to check one by one. They have the shapes of the lists, which are checked. */
interface Event {
  readonly Type: string;
  readonly Index: number;
  readonly Payload: {
    readonly Node?: Fields<typeof nodes>;
    readonly Allocation?: Fields<typeof allocations>;
    readonly Job?: JobDocument;
    readonly Deployment?: Fields<typeof deployments>;
    readonly Evaluation?: Fields<typeof evaluations>;
  };
}

const toChange = ({ Type, Index, Payload }: Event): Change => ({
  index: Index,
  removed: Payload.Node ? Type === 'NodeDeregistration' : Type.includes('Deregistered'),
  node: Payload.Node && nodes.read(Payload.Node),
  allocation: Payload.Allocation && allocations.read(Payload.Allocation),
  job: Payload.Job,
  deployment: Payload.Deployment && deployments.read(Payload.Deployment),
  evaluation: Payload.Evaluation && evaluations.read(Payload.Evaluation),
});

const eventsIn = (line: string): Event[] => (line && (JSON.parse(line) as { Events?: Event[] }).Events) || [];

/** One line at a time, so that most of it is garbage before the next is read. */
function* changesIn(lines: Buffer): Generator<Change> {
  for (let start = 0; start < lines.length;) {
    const next = lines.indexOf(NEWLINE, start) + 1 || lines.length;
    yield* eventsIn(lines.toString('utf8', start, next).trim()).map(toChange);
    start = next;
  }
}

/** The changes of whole Raft entries, from `index` on. A heartbeat, which is also the first thing sent, has none. */
export async function* changes(http: Http, index: number, signal: AbortSignal): AsyncGenerator<Iterable<Change>> {
  const call = {
    path: '/v1/event/stream',
    query: { namespace: '*', index, topic: TOPICS },
    timeoutMs: SILENCE_MS,
  };
  for await (const lines of http.stream(call, signal)) yield changesIn(lines);
}
