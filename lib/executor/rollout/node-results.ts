// What the closing report says of each node.
import type { NodeResult } from '../../model/events';
import { refusal } from '../../model/finding';
import { holds, isInFlight } from '../../model/node-record';
import { count, names, some } from '../../model/words';
import { missedNodes, SKIPPED_REMEDY } from '../../planner/run-findings';
import type { Situation } from '../../planner/situation';
import { triage } from '../../planner/triage';
import type { SituationReader } from '../preflight/situation-reader';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';

interface Uses {
  readonly spec: RunSpec;
  readonly reporter: Reporter;
  readonly reader: SituationReader;
  readonly finished: ReadonlySet<string>;
}

/** A run is not `done` over a node that failed, or that it had to skip. */
export function judgeNodes({ spec, reporter, reader, finished }: Uses, done: boolean): void {
  const { name: subject } = spec;
  reportUnfinished(reporter, reader.current(finished));
  const results = [...reporter.results.values()];
  const skipped = results.filter(({ result }) => result === 'skipped');
  const missed = missedNodes(reader.current(), skipped).map(({ name, message }) => `${name} (${message})`);
  if (done && missed.length > 0) {
    const why = spec.manifest.onSkipped === 'fail' ? "skipped, and onSkipped is 'fail'" : 'not drained';
    const message = `${count(missed.length, 'node')} ${why}: ${some(missed)}`;
    reporter.addFinding(refusal({ code: 'skipped', subject, message, remedy: SKIPPED_REMEDY }));
  }
  // A `retry` while this run went on has cleared the record, and the node is still out.
  const failed = results.filter(({ result }) => result === 'failed' || result === 'unknown');
  if (done && failed.length > 0) {
    reporter.addFinding(
      refusal({ code: 'node-failed', subject, message: `${names(failed)} failed`, remedy: 'run it again' }),
    );
  }
}

/** Adds the nodes that this process has not finished to the report. */
export function reportUnfinished(reporter: Reporter, situation: Situation): void {
  const { results } = reporter;
  const { resumed, queue, done, failed, skipped } = triage(situation);
  const add: Reporter['result'] = ({ id, name }, result) => {
    if (!results.has(id)) results.set(id, { id, name, ...result });
  };
  for (const record of failed) {
    const { state: result, failure, startedAt, endedAt, moves, rebooted } = record;
    add(record, { result, ...failure, startedAt, endedAt, moves, rebooted });
  }
  for (const node of resumed) {
    const record = situation.progress.nodes.get(node.id);
    add(node, { result: isInFlight(record) || holds(record) ? 'held' : 'not-reached' });
  }
  for (const node of skipped) add(node, { result: 'skipped', message: node.reason });
  for (const node of queue) add(node, { result: 'not-reached' });
  const earlier = done
    .filter(({ id }) => !results.has(id))
    .map((node): NodeResult => {
      const { state, startedAt, endedAt, moves, rebooted } = situation.progress.nodes.get(node.id) ?? {};
      return { ...node, result: state === 'drained' ? state : 'done', startedAt, endedAt, moves, rebooted };
    });
  if (earlier.length > 0) reporter.about = { ...reporter.about, earlier };
}
