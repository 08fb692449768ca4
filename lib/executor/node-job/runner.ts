import type { NodeRef } from '../../model/cluster';
import type { AheadScript, Stage } from '../../model/node-record';
import type { Waits } from '../waits';
import type { Ending } from './endings';
import type { StageResult } from './stages';

export type OnLine = (task: string, line: string) => void;

export interface StageCall {
  readonly node: NodeRef;
  readonly stage: Stage;
  /** An earlier process recorded it as started. */
  readonly resumed: boolean;
  readonly onLine: OnLine;
  /** Whether the node is as a script may find it. */
  readonly isClosedAndEmpty: () => Promise<boolean>;
}

/** `full`: the node has no room for it. `closed`: it cannot be placed there. */
export type AheadResult = Ending | { readonly is: 'full' | 'closed' };

/** Where a job's scripts run: on the node, or on the deploying machine. */
export interface Runner {
  /** Waits for whatever must be so before a stage may be recorded as started. Gives the test of that, for the last moment. */
  awaitReady(node: NodeRef, stage: Stage, waits: Waits): Promise<() => boolean>;
  runStage(call: StageCall): Promise<StageResult>;
  runAhead(node: NodeRef, script: AheadScript, resumed: boolean, onLine: OnLine): Promise<AheadResult>;
}
