// A patch may do its harm late, so the nodes that are done are watched until the run ends.
import { satisfies } from '../../manifest/identity';
import { eachAtOnce } from '../../model/async';
import { isReady, type NodeRef } from '../../model/cluster';
import { Problem, refusal } from '../../model/finding';
import { digestsIn, hasFailed, isInFlight, isWatched, type NodeRecord } from '../../model/node-record';
import { failureFinding } from '../../planner/blockers';
import type { RunKit } from '../kit';
import type { SystemJobs } from '../workloads/system-jobs';
import type { Proof } from './proof';

interface Uses extends RunKit {
  readonly systemJobs: SystemJobs;
  readonly proof: Proof;
  /** Records the node as failed. */
  readonly failHarmed: (node: NodeRef, message: string) => Promise<void>;
}

/** Before a start, so many of the latest nodes are asked again. Each node is asked once in any case, and all at the end. */
const ASKED_AGAIN = 5;
const LOOK_EVERY_MS = 1000;
const LOOK_MS_PER_NODE = 0.5;

export class ReturnedNodes {
  /** Told when a node has been harmed, or has recovered. */
  onChange?: () => void;
  /** Each counts against the budget until it has proved itself again. */
  readonly harmed = new Map<string, { readonly node: NodeRef; readonly recovered: Promise<void> }>();
  private readonly asked = new Set<string>();

  constructor(private readonly use: Uses) {}

  /** Takes up the nodes that earlier processes returned, and then keeps looking in the background. */
  async start(): Promise<void> {
    const { waits, systemJobs } = this.use;
    await systemJobs.load();
    // An earlier process may have died before it had called them back.
    await this.look(ASKED_AGAIN, (record) => systemJobs.evaluateFor(record));
    this.keepLooking().catch(waits.stop);
  }

  /** Before a node starts. */
  check(): Promise<void> {
    return this.look(ASKED_AGAIN);
  }

  /** Resolves when all are well. */
  async confirm(atEnd: boolean): Promise<void> {
    if (atEnd) await this.lookLast();
    while (this.harmed.size > 0) await Promise.all([...this.harmed.values()].map(({ recovered }) => recovered));
    this.use.waits.signal.throwIfAborted();
  }

  /** No later look can warn of a node that somebody has closed, so this one must know who did. */
  private async lookLast(): Promise<void> {
    const { claims, journal, proof } = this.use;
    if (claims.owners.alive.length > 0) {
      await journal.refresh();
      for (const record of this.watched()) proof.isExcused(record, true);
    }
    await this.look(Infinity);
  }

  private watched(): NodeRecord[] {
    const { terms, view, records } = this.use;
    // One that earlier work has harmed proves itself in its new turn, but one that is down gets no turn.
    return [...records.nodes.values()].filter(
      (record) =>
        isWatched(record) &&
        // A successor proves itself in the turn of the node that it replaces.
        !(record.replaces && isInFlight(records.nodes.get(record.replaces))) &&
        (satisfies(digestsIn(record), terms.manifest, terms.digests) || !isReady(view.nodes.get(record.id))),
    );
  }

  private async keepLooking(): Promise<void> {
    const { clock, records, waits } = this.use;
    const { signal } = waits;
    while (!signal.aborted) {
      await clock.sleep(Math.max(LOOK_EVERY_MS, records.nodes.size * LOOK_MS_PER_NODE), signal);
      if (!signal.aborted) await this.look(0);
    }
  }

  private async look(asked: number, prepare?: (record: NodeRecord) => Promise<void>): Promise<void> {
    const { proof } = this.use;
    const watched = this.watched().filter((record) => !this.harmed.has(record.id) && !proof.isExcused(record));
    const newestFirst = asked > 0 ? watched.toSorted((a, b) => (b.endedAt ?? 0) - (a.endedAt ?? 0)) : [];
    const latest = new Set(newestFirst.filter(({ id }, rank) => rank < asked || !this.asked.has(id)));
    for (const { id } of latest) this.asked.add(id);
    await eachAtOnce(
      watched.filter((record) => latest.has(record) || !proof.seemsWell(record)),
      async (record) => {
        await prepare?.(record);
        const { lack } = await proof.look(record, latest.has(record));
        if (lack && !this.harmed.has(record.id)) this.watchHarmed(record);
      },
    );
  }

  private watchHarmed(node: NodeRecord): void {
    const { waits, proof } = this.use;
    const recovered = proof
      .prove(node, { waits })
      .then((lack) => (lack ? this.halt(node, lack) : undefined))
      .catch(waits.stop)
      .finally(() => {
        this.harmed.delete(node.id);
        this.onChange?.();
      });
    this.harmed.set(node.id, { node, recovered });
    this.onChange?.();
  }

  private async halt(node: NodeRef, lack: string): Promise<void> {
    const { terms, records, reporter, failHarmed } = this.use;
    await failHarmed(node, `it was done, but ${lack}`);
    const record = records.of(node);
    if (!hasFailed(record)) return;
    const problem = new Problem([refusal(failureFinding(terms.name, record))]);
    reporter.fail(problem);
    throw problem;
  }
}
