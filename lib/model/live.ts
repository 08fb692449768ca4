import type { NodeRef } from './cluster';
import type { Step } from './events';

export interface InFlight {
  readonly node: NodeRef;
  readonly step: Step;
  readonly since: number;
  readonly lastLog?: string;
}

export interface Wait {
  readonly subject: string;
  readonly reason: string;
  readonly routine?: boolean;
  readonly usual?: boolean;
  readonly since: number;
}

/** What the live view shows of a run. */
export interface LiveView {
  readonly startedAt: number;
  readonly total: number;
  readonly ended: number;
  readonly failed: number;
  readonly wave?: { readonly number: number; readonly of: number };
  readonly undo?: boolean;
  readonly inFlight: readonly InFlight[];
  /** How many more nodes are in flight than are listed. */
  readonly unlisted?: number;
  readonly waits: readonly Wait[];
}
