import type { ExpectedEnd } from './estimate';
import type { Signature, Who } from './who';

export const CONTROLLER_STATES = [
  /** Its schedule has yet to fire. */
  'scheduled',
  /** For a window, for the end of a blackout, or for nodes that it had to skip. */
  'waiting',
  'running',
  /** For `resume`, or for kept nodes to be released. */
  'paused',
  /** Its plan is refused as the cluster is now. It is planned again from time to time. */
  'refused',
  /** It waits for a person. */
  'halted',
  /** It is damaged, or this controller may not run it. */
  'invalid',
  'done',
] as const;

/** How a run stands with the controller. */
export interface ControllerState {
  readonly state: (typeof CONTROLLER_STATES)[number];
  readonly why?: string;
  readonly remedy?: string;
}

/** What the controller keeps in the cluster about one run, for its successor and for `status`. */
export interface ControllerNote extends ControllerState {
  /** Of what it was given to run. */
  readonly digest: string;
  /** Of its job, nodes and schedule. While they stay the same, so do its firings. */
  readonly terms?: string;
  /** The journal's `takeUpDigest` when this revision was given. With another, somebody has run something since. */
  readonly found?: string;
  /** The nodes of the review have been dealt with. */
  readonly reviewedDone?: boolean;
  /** The firing that is the present revision. */
  readonly firing?: number;
  /** The last firing that had every node but those that it had to skip. */
  readonly settledFiring?: number;
  /** Firings up to this time have been taken or skipped. */
  readonly firedUpTo: number;
  readonly nextFiring?: number;
  readonly skipped?: { readonly at: number; readonly why: string; readonly inARow: number };
  /** `maxDuration` is spent until then. */
  readonly notBefore?: number;
  readonly doneAt?: number;
}

/** What a run that was handed over may use of the controller's machine. */
export interface Allowances {
  readonly localCommands: boolean;
  /** Names of environment variables. */
  readonly env: readonly string[];
  /** Origins of URLs. */
  readonly addresses: readonly string[];
}

export interface NodeCounts {
  readonly done: number;
  readonly left: number;
  readonly failed: number;
  readonly skipped: number;
}

export interface RunOverview extends Omit<ControllerNote, 'digest' | 'terms' | 'found' | 'firedUpTo'> {
  readonly name: string;
  readonly revision?: string;
  /** The run takes that revision back. */
  readonly undo?: boolean;
  readonly by?: Who;
  readonly nodes?: NodeCounts;
  readonly expectedEnd?: ExpectedEnd;
  /** Set from `pause` until `resume`, also while the nodes in flight finish. */
  readonly pausing?: Signature;
}

/** What the controller's page and metrics show. */
export interface Overview {
  readonly leads: boolean;
  /** The one that leads, if this one does not. */
  readonly leader?: string;
  /** The address of that one's page. */
  readonly leaderPage?: string;
  readonly lastContact?: number;
  /** Why Nomad cannot be read, if it cannot. */
  readonly trouble?: string;
  readonly runs: readonly RunOverview[];
}
