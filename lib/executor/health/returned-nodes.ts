// A patch may do its harm late, so the nodes that are done are watched until the run ends.
import { satisfies } from '../../manifest/identity';
import { eachAtOnce } from '../../model/async';
import { isReady, type NodeRef } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { digestsIn, isWatched, type NodeRecord } from '../../model/node-record';
import { command } from '../../model/shell';
import type { RunKit } from '../kit';
import type { SystemJobs } from '../workloads/system-jobs';
import type { Proof } from './proof';

interface Uses extends RunKit {
  readonly systemJobs: SystemJobs;
  readonly proof: Proof;
}

/** How many of the latest nodes are asked themselves. The heartbeats speak for the others, a little later. */
const ASKED = { beforeStart: 5, atEnd: 1000 };
const LOOK_EVERY_MS = 1000;
const LOOK_MS_PER_NODE = 0.5;

export class ReturnedNodes {
  /** Told when a node has been harmed, or has recovered. */
  onChange?: () => void;
  /** Each counts against the budget until it has proved itself again. */
  readonly harmed = new Map<string, { readonly node: NodeRef; readonly recovered: Promise<void> }>();

  constructor(private readonly use: Uses) {}

  /** Takes up the nodes that earlier processes returned, and then keeps looking in the background. */
  async start(): Promise<void> {
    const { waits, systemJobs } = this.use;
    await systemJobs.load();
    // Whatever made a system job fail may have been mended since.
    await this.look(ASKED.beforeStart, (record) => systemJobs.evaluateFor(record));
    this.keepLooking().catch(waits.stop);
  }

  /** Before a node starts. */
  check(): Promise<void> {
    return this.look(ASKED.beforeStart);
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
    await this.look(ASKED.atEnd);
  }

  private watched(): NodeRecord[] {
    const { terms, view, records } = this.use;
    // One that earlier work has harmed proves itself in its new turn, but one that is down gets no turn.
    return [...records.nodes.values()].filter(
      (record) =>
        isWatched(record) &&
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
    const latest = new Set(
      asked > 0 ? watched.toSorted((a, b) => (b.endedAt ?? 0) - (a.endedAt ?? 0)).slice(0, asked) : [],
    );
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
      .then((lack) => void (lack && this.halt(node, lack)))
      .catch(waits.stop)
      .finally(() => {
        this.harmed.delete(node.id);
        this.onChange?.();
      });
    this.harmed.set(node.id, { node, recovered });
    this.onChange?.();
  }

  private halt({ id, name, startedAt, endedAt, moves }: NodeRecord, lack: string): never {
    const { terms, reporter } = this.use;
    const message = `it was done, but ${lack}`;
    reporter.result(
      { id, name },
      { ...reporter.results.get(id), result: 'failed', message, startedAt, endedAt, moves },
    );
    const problem = Problem.of({
      code: 'node-harmed',
      subject: name,
      message: `${name} was done, but ${lack}`,
      remedy: `mend it and run the same command again; to go on without it, run \`${command('release', terms.name, name)}\``,
    });
    reporter.fail(problem);
    throw problem;
  }
}
