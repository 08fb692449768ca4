// How a run ends, however it ends.
import type { Variables } from '../../clients/variables';
import type { Journal } from '../../journal/journal';
import { readLease, type Lease } from '../../journal/lease';
import type { RunRecords } from '../../journal/run-records';
import { satisfies } from '../../manifest/identity';
import { eachAtOnce } from '../../model/async';
import type { Outcome } from '../../model/events';
import { isRefusal, refusal } from '../../model/finding';
import { hasFailed, holds, isInFlight } from '../../model/node-record';
import { count, names, some } from '../../model/words';
import type { Situation } from '../../planner/situation';
import { triage } from '../../planner/triage';
import type { WaitingNodes } from '../cordons/waiting-nodes';
import type { ParkedJobs } from '../node-job/parked-jobs';
import type { WindDown } from '../node/wind-down';
import type { SituationReader } from '../preflight/situation-reader';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';
import type { Waits } from '../waits';
import type { RunStatus } from './run-status';

interface Uses {
  readonly spec: RunSpec;
  readonly variables: Variables;
  readonly journal: Journal;
  readonly records: RunRecords;
  readonly lease: Lease;
  readonly reporter: Reporter;
  readonly waits: Waits;
  readonly reader: SituationReader;
  readonly waiting: WaitingNodes;
  readonly parkedJobs: ParkedJobs;
  readonly windDown: WindDown;
  readonly status: RunStatus;
  /** The nodes whose turn has ended in this process. */
  readonly finished: ReadonlySet<string>;
}

export class Conclusion {
  constructor(private readonly use: Uses) {}

  /** Does the work, if there is any, then cleans up after it and records how it went. */
  async after(work: (() => Promise<'done' | 'paused'>) | undefined): Promise<Outcome> {
    const { records, lease, reporter, waits, waiting, status } = this.use;
    reporter.started = true;
    let outcome = await (work?.() ?? Promise.resolve('done' as const)).catch((error: unknown): 'halted' => {
      reporter.fail(error);
      return 'halted';
    });
    waits.stop(undefined);
    await waiting.deactivate();
    waits.carryOn();

    const aborted = reporter.findings.some((finding) => finding.code === 'aborted') && records.abort !== undefined;
    const clean = !lease.lost && (!work || (!(await this.isSuperseded()) && (await this.cleanUp(outcome, aborted))));
    this.judgeNodes(outcome === 'done');
    if (reporter.findings.some(isRefusal) || (!clean && outcome === 'paused')) outcome = 'halted';
    // A run that could not clean up stays on record as running, so that the next one does it.
    if (clean) await status.set(aborted ? 'aborted' : outcome, reporter.findings.find(isRefusal)?.message);
    return outcome;
  }

  /** During its grace a run has no lease, and another process may have taken the same run up. */
  private async isSuperseded(): Promise<boolean> {
    const { spec, lease, variables } = this.use;
    return spec.leased && !lease.held && (await readLease(variables))?.run === spec.name;
  }

  private async cleanUp(outcome: Outcome, aborted: boolean): Promise<boolean> {
    const { spec, journal, records, reader, windDown } = this.use;
    if (spec.detach) return true;
    await journal.refresh();
    const surges = [...records.surges.values()].filter(({ unleased }) =>
      spec.leased ? !unleased : unleased?.scope === spec.scope,
    );
    const returnsNodes = spec.manifest.kind === 'maintenance' || outcome === 'paused';
    const undo = aborted ? 'all' : returnsNodes ? 'untouched' : 'waiting';
    const clean = await windDown.undo({ nodes: reader.ownRecords(), surges, undo });
    if (outcome === 'done') await this.forgetVanished();
    const stillOut = reader.ownRecords().some((record) => holds(record) && record.hold?.kind !== 'consul');
    const targets = [...records.targets.values()].filter((target) => target.scope === spec.scope);
    if (aborted || (outcome === 'done' && !stillOut)) await windDown.forget(targets);
    return clean;
  }

  /** A node that has passed is remembered, since one that was collected while down may register again. */
  private async forgetVanished(): Promise<void> {
    const { spec, records, reader, parkedJobs } = this.use;
    const { nodes } = reader.current().snapshot;
    const gone = reader.ownRecords().filter((record) => !nodes.has(record.id) && !hasFailed(record));
    await eachAtOnce(gone, async (record) => {
      await parkedJobs.unpark(record);
      if (record.state !== 'done' || !satisfies(record.passed, spec.manifest, spec.work)) await records.forget(record);
      else await records.update(record, (each) => ({ ...each, hold: undefined }));
    });
  }

  private judgeNodes(done: boolean): void {
    const { spec, reporter, reader, finished } = this.use;
    const { name: subject } = spec;
    reportUnfinished(reporter, reader.current(finished));
    const results = [...reporter.results.values()];
    const skipped = results
      .filter(({ result }) => result === 'skipped')
      .map(({ name, message }) => `${name} (${message})`);
    if (done && skipped.length > 0 && spec.manifest.onSkipped === 'fail') {
      const message = `${count(skipped.length, 'node')} skipped, and onSkipped is 'fail': ${some(skipped)}`;
      reporter.addFinding(
        refusal({ code: 'skipped', subject, message, remedy: 'mend or exclude them, then run it again' }),
      );
    }
    // A `retry` while this run went on has cleared the record, and the node is still out.
    const failed = results.filter(({ result }) => result === 'failed' || result === 'unknown');
    if (done && failed.length > 0) {
      reporter.addFinding(
        refusal({ code: 'node-failed', subject, message: `${names(failed)} failed`, remedy: 'run it again' }),
      );
    }
  }
}

/** Adds the nodes that this process has not finished to the report. */
export function reportUnfinished({ results }: Reporter, situation: Situation): void {
  const { resumed, queue, failed, skipped } = triage(situation);
  const add: Reporter['result'] = ({ id, name }, result) => {
    if (!results.has(id)) results.set(id, { id, name, ...result });
  };
  for (const record of failed) {
    const { state: result, failure, startedAt, endedAt, moves } = record;
    add(record, { result, ...failure, startedAt, endedAt, moves });
  }
  for (const node of resumed) {
    const record = situation.progress.nodes.get(node.id);
    add(node, { result: isInFlight(record) || holds(record) ? 'held' : 'not-reached' });
  }
  for (const node of skipped) add(node, { result: 'skipped', message: node.reason });
  for (const node of queue) add(node, { result: 'not-reached' });
}
