import type { NodeRef } from '../../model/cluster';
import type { OnLine } from '../node-job/runner';
import type { Reporter } from '../reporter';

export interface Transcript {
  /** The end of a node's output. */
  log?: string[];
}

const LINES_KEPT = 20;

export const relayTo =
  (reporter: Reporter, { id, name }: NodeRef, transcript: Transcript): OnLine =>
  (task, line) => {
    transcript.log = [...(transcript.log ?? []), line].slice(-LINES_KEPT);
    reporter.emit({ type: 'log', node: { id, name }, task, line });
  };
