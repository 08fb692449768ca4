import type { NodeRef } from './cluster';
import type { Finding } from './finding';
import type { Outputs } from './history';
import type { Plan } from './plan';
import type { Step } from './steps';
import type { GroupCounts, Story } from './story';
import type { Who } from './who';

export { STEP_NAMES, type Step } from './steps';

export interface NodeResult extends NodeRef {
  readonly result: 'done' | 'drained' | 'released' | 'failed' | 'unknown' | 'skipped' | 'held' | 'not-reached';
  readonly message?: string;
  readonly startedAt?: number;
  readonly endedAt?: number;
  readonly moves?: number;
  readonly exitCode?: number;
  /** Absent where that is not known. */
  readonly rebooted?: boolean;
  /** It is done on a person's word, and not since the job passed. */
  readonly byHand?: boolean;
  readonly outputs?: Outputs;
  /** It is done because `unless` found nothing to do. */
  readonly needless?: boolean;
  /** Its turn ran `undo`, and not the job. */
  readonly undo?: boolean;
  /** The end of its tasks' output. */
  readonly log?: readonly string[];
}

export const EXIT_CODES = { done: 0, halted: 1, refused: 2, paused: 3 } as const;
export type Outcome = keyof typeof EXIT_CODES;

export interface RunReport {
  readonly version: 1;
  readonly name: string;
  readonly revision?: string;
  /** The run takes that revision back. */
  readonly undo?: boolean;
  readonly by?: Who;
  readonly outcome: Outcome;
  /** How the run stands after a command such as `retry`, whose own success says nothing about that. */
  readonly summary?: string;
  readonly startedAt: number;
  readonly endedAt: number;
  readonly nodes: readonly NodeResult[];
  /** The nodes that were done with this revision before this process took it up. */
  readonly earlier?: readonly NodeResult[];
  /** The whole revision so far, over every process that has worked on it. */
  readonly story?: Story;
  readonly findings: readonly Finding[];
}

export type EventBody =
  | { readonly type: 'planned'; readonly plan: Plan }
  | { readonly type: 'wave'; readonly wave: number; readonly waves: number; readonly nodes: readonly NodeRef[] }
  /** What a continuous run has in place of waves. */
  | { readonly type: 'start'; readonly nodes: readonly NodeRef[] }
  /** `copies` is how many a `move` takes off the node. */
  | { readonly type: 'step'; readonly step: Step; readonly nodes: readonly NodeRef[]; readonly copies?: number }
  /** `reason` is absent once the wait for `subject` is over. A `routine` one is not worth a line in a log, and a `usual` one only if it lasts. */
  | {
      readonly type: 'waiting';
      readonly subject: string;
      readonly reason?: string;
      readonly routine?: boolean;
      readonly usual?: boolean;
    }
  /** The node has run what runs ahead of its turn, and waits for that. */
  | { readonly type: 'rest'; readonly node: NodeRef }
  /** The last pass has begun, which moves work off nodes that stay in service. */
  | { readonly type: 'rebalance'; readonly groups: number }
  | ({ readonly type: 'copies'; readonly job: string; readonly group: string } & GroupCounts)
  | { readonly type: 'action'; readonly message: string; readonly routine?: boolean }
  | { readonly type: 'log'; readonly node: NodeRef; readonly task: string; readonly line: string }
  | { readonly type: 'finding'; readonly finding: Finding }
  | { readonly type: 'node'; readonly node: NodeResult }
  | { readonly type: 'finished'; readonly report: RunReport };

export type RunEvent = EventBody & { readonly time: number };

/** What a webhook can be told of. */
export const OCCASIONS = ['started', 'paused', 'halted', 'node-failed', 'done'] as const;
export type Occasion = (typeof OCCASIONS)[number];
