import type { NodeRef } from './cluster';
import type { Finding } from './finding';
import type { FindingCode } from './finding-codes';

export const CHECK_VERSION = 1;

export interface CheckedNode extends NodeRef {
  /** `waits`: a run would take it, but not yet. `skipped`: a run would leave it alone. */
  readonly state: 'ready' | 'waits' | 'refused' | 'skipped';
  /** Of a node that is refused, the jobs that are in the way, or else the finding's code and subject. */
  readonly reasons: readonly string[];
}

/** How long a service has no copy. */
export interface Downtime {
  /** From the stop of its copy until the next one serves. A system job has none. */
  readonly duration?: number;
  /** Whether a running copy's checks showed how long it takes to start. */
  readonly measured: boolean;
  /** It is also down for as long as its node is out. */
  readonly untilNodeReturns: boolean;
}

/** Lines for a group's block in its jobspec, which the planner has judged. */
export interface JobspecFix {
  readonly lines: readonly string[];
  /** What the group does with them. */
  readonly effect: string;
}

/** Worst first. */
export const TROUBLES = ['loses-data', 'blocks', 'down', 'waits'] as const;

export interface CheckedJob {
  readonly job: string;

  readonly group: string;
  readonly trouble: (typeof TROUBLES)[number];
  /** Of its findings. */
  readonly codes: readonly FindingCode[];
  /** The names of the nodes on which it has that trouble. */
  readonly nodes: readonly string[];
  readonly down?: Downtime;
  readonly fix?: JobspecFix;
}

/** Whether a maintenance with no policy could take some nodes now. */
export interface Check {
  readonly version: typeof CHECK_VERSION;
  readonly verdict: 'ready' | 'refused';
  /** With `--job`. Its `nodes` are then those that it is supposed to run on. */
  readonly jobspec?: { readonly job: string; readonly registered: boolean };
  readonly nodes: readonly CheckedNode[];
  readonly jobs: readonly CheckedJob[];
  readonly findings: readonly Finding[];
}
