import type { NodeRef, Size } from './cluster';
import type { Estimate } from './estimate';
import type { Finding } from './finding';
import type { System } from './quorum';

export const PLAN_VERSION = 1;

/**
 * What happens to a group's allocations: `paced` one by one, `surge` replacement first, `gap` down for a while,
 * `short` fewer until the node returns, `finish` batch work that ends by itself, `stop` system jobs, `force` at once.
 */
export type Method = 'paced' | 'surge' | 'gap' | 'short' | 'finish' | 'stop' | 'force';

export interface Move {
  readonly job: string;
  readonly group: string;
  readonly allocations: number;
  readonly method: Method;
  /** With `short`: the copy waits for its own node, and not for room. */
  readonly stays?: boolean;
}

export interface WavePlan {
  readonly number: number;
  /** The value of the policy's `topology` that its nodes share. */
  readonly topology?: string;
  readonly nodes: readonly NodeRef[];
  readonly moves: readonly Move[];
  readonly room: {
    readonly needed: Size;
    readonly free: Size;
    /** Work that may run short, or that is stopped by force, does not count. */
    readonly fits: boolean;
    /** Some of that has no room. */
    readonly short?: boolean;
    readonly judgedBy: 'estimate' | 'scheduler';
  };
}

export interface SkippedNode extends NodeRef {
  readonly reason: string;
}

export interface Range {
  readonly least: number;
  readonly most: number;
}

export const describeTimes = ({ least, most }: Range): string => `${least} to ${most} times`;

/** How often a group of one copy is down. */
export interface GapBound extends Range {
  readonly job: string;
  readonly group: string;
}

export interface Bounds {
  /** Of services' allocations, over the whole run. */
  readonly moves: Range;
  /** How many of the most moves are those of the last pass, if any. */
  readonly rebalancing?: number;
  /** Of singletons. A run halts before any has more, and one that is not here has none. */
  readonly gaps: readonly GapBound[];
}

export interface ServerHost extends NodeRef {
  readonly system: System;
  readonly leader: boolean;
}

/** A text that a run executes or asks. `field` is its path in the manifest. */
export interface ShownScript {
  readonly field: string;
  readonly title: string;
  readonly text: string;
}

/** What a run will execute. It holds no value of `env` or `variables`. */
export interface Content {
  /** `when`: only if `reboot.when` says so. `by-script`: that is up to a script on the deploying machine. */
  readonly reboots?: 'never' | 'always' | 'when' | 'by-script' | 'replaced';
  readonly scripts: readonly ShownScript[];
  /** The names in `env`, `variables` and `meta`. */
  readonly inputs: readonly string[];
}

export interface Changes {
  /** The revision that ran last, if it had a label. */
  readonly since?: string;
  readonly changes: readonly string[];
}

/** For a run that a deploy only stores. */
export interface ForController {
  /** Whether the controller has been handed a run of this name. */
  readonly handed: boolean;
  readonly schedule?: { readonly cron: string; readonly timeZone: string; readonly next: number };
}

export interface Plan {
  readonly version: typeof PLAN_VERSION;
  readonly name: string;
  readonly kind: 'maintenance' | 'drain' | 'release';
  readonly revision?: string;
  /** The job's digest, which the history has for each turn. */
  readonly job?: string;
  /** The run takes that revision back. */
  readonly undo?: boolean;
  /** The digest of the job that it takes back, unless it takes back any of the revision. */
  readonly undoes?: string;
  /** `blocked`: earlier work failed or was aborted, and waits for a person. */
  readonly verdict: 'ready' | 'nothing-to-do' | 'refused' | 'blocked';
  /** Why it runs. */
  readonly reasons: readonly string[];
  readonly matched: number;
  readonly done: number;
  readonly maxUnavailable: number;
  /** `suspended`: no waiting node is closed for now. */
  readonly cordon: { readonly mode: 'wave' | 'group' | 'brief'; readonly why?: string; readonly suspended?: boolean };
  /** With this set, `waves` only forecasts the order: each is the nodes that are expected to start together. */
  readonly strategy?: 'continuous';
  readonly overlap?: boolean;
  /** Set if the job runs beside the nodes' work. */
  readonly drain?: false;
  readonly waves: readonly WavePlan[];
  /** Plans of the first release have none. */
  readonly bounds?: Bounds;
  readonly estimate?: Estimate;
  readonly servers?: readonly ServerHost[];
  readonly content?: Content;
  readonly changed?: Changes;
  readonly controller?: ForController;
  readonly skipped: readonly SkippedNode[];
  readonly findings: readonly Finding[];
  /** The manifest's values by field, with digests in place of job content. */
  readonly settings: Readonly<Record<string, string>>;
}

/** Whether nothing of it may run. */
export const cannotRun = ({ verdict }: { readonly verdict: string }): boolean =>
  verdict === 'refused' || verdict === 'blocked';

/** What a reviewer saw. A run that is given one touches no other node and takes no other risk. */
export interface Review {
  /** Without them, any node may be taken. */
  readonly nodes?: readonly NodeRef[];
  /** The IDs of those that were selected too, and could not be taken. */
  readonly skipped?: readonly string[];
  readonly risks: readonly string[];
  readonly bounds?: Bounds;
  readonly settings: Readonly<Record<string, string>>;
}

const RISKS = new Set(['gap', 'runs-short', 'disk-left-behind', 'not-paced']);

/** Names the harm that a finding foresees, if it foresees any. */
export const riskOf = (finding: Finding): string | undefined =>
  RISKS.has(finding.code) ? `${finding.code} ${finding.subject}` : undefined;

export function reviewOf(plan: {
  readonly waves: readonly Pick<WavePlan, 'nodes'>[];
  readonly skipped?: readonly NodeRef[];
  readonly findings: readonly Finding[];
  readonly settings: Plan['settings'];
  readonly bounds?: Bounds;
}): Review {
  return {
    nodes: plan.waves.flatMap((wave) => wave.nodes),
    skipped: plan.skipped?.map(({ id }) => id),
    risks: plan.findings.flatMap((finding) => riskOf(finding) ?? []),
    bounds: plan.bounds,
    settings: plan.settings,
  };
}
