import type { OneOrMore, Values } from './values';

export type Weekday = 'mon' | 'tue' | 'wed' | 'thu' | 'fri' | 'sat' | 'sun';

type Day = Weekday | 'monday' | 'tuesday' | 'wednesday' | 'thursday' | 'friday' | 'saturday' | 'sunday';

/** A day as people write it, or a range of days. */
export type Days = Day | Capitalize<Day> | Uppercase<Day> | `${Weekday}-${Weekday}`;

/** A time of the week in which nodes may start. */
export interface MaintenanceWindow {
  /**
   * The days on which it opens.
   * @default - every day
   */
  readonly days?: OneOrMore<Days>;
  /** When it opens, such as `22:00`. */
  readonly start: string;
  /** When it closes: the next day, unless later than `start`. */
  readonly end: string;
  /**
   * An IANA time zone.
   * @default - that of the other windows or the schedule, or else UTC
   * @see docs/policy.md#time
   */
  readonly timeZone?: string;
}

/** A period in which no node starts. */
export interface Blackout {
  /** A date, or a time such as `2026-12-24T18:00`. */
  readonly from: string;
  /** Its end. A date includes that whole day. */
  readonly to: string;
  /**
   * An IANA time zone.
   * @default - that of the windows or the schedule, or else UTC
   * @see docs/policy.md#time
   */
  readonly timeZone?: string;
}

/** A question to Prometheus. The check passes while the result is empty. */
export interface PrometheusQuery {
  /** The server's URL, without `/api`. */
  readonly address: string;
  /**
   * A query that finds what is wrong.
   *
   * For example, `ALERTS{alertstate="firing"}`.
   */
  readonly query: string;
  /**
   * The environment variable with a bearer token.
   * @default - none
   */
  readonly tokenEnv?: string;
}

/**
 * A check must pass before each node starts, and again at the end of the run. Give exactly one of `command`, `http` and
 * `prometheus`.
 */
export interface CheckProps {
  /** What messages call the check. */
  readonly name: string;
  /**
   * How long it may fail before the run halts.
   * @default '15m'
   */
  readonly timeout?: string;
  /**
   * A script, run in the project's folder, that must exit with 0.
   * @default - none
   */
  readonly command?: string;
  /**
   * A URL that must answer 2xx, without a redirect.
   * @default - none
   */
  readonly http?: string;
  /**
   * Passes if the result is empty and has no warnings.
   * @default - none
   */
  readonly prometheus?: PrometheusQuery;
}

/**
 * Says how many nodes go out of service at once, and how their work is moved. Durations are strings such as `90s`,
 * `1h30m` or `2d`. A job pattern is a glob that matches `job` or `namespace/job`.
 */
export interface DrainPolicyProps {
  /**
   * The most nodes out at once: a number, `'all'`, or a share such as `'25%'`.
   *
   * A share is taken of the group's size when the run first starts. It is rounded down, but is at least 1.
   * @default 1
   * @see docs/policy.md#how-many-nodes-at-once
   */
  readonly maxUnavailable?: number | string;
  /**
   * How many nodes go first.
   *
   * No other node's job starts until they are done and their work is healthy.
   * @default - 1, but 0 in a drain or with `'all'`
   */
  readonly canaryNodes?: number;
  /**
   * The nodes that are out share one value of `'datacenter'`, `'meta.KEY'` or `'attr.KEY'`.
   * @default - none
   */
  readonly topology?: string;
  /**
   * The wait after a node or wave. The moved services must still be healthy after it.
   * @default '0s'
   */
  readonly waveInterval?: string;
  /**
   * How many nodes may fail without a halt. It must be below `maxUnavailable`.
   * @default 0
   */
  readonly maxFailedNodes?: number;
  /**
   * With `'waves'`, nodes start together, in order of name, once the last wave is back.
   *
   * `approval: 'wave'` makes `'waves'` the default.
   * @default 'continuous'
   * @see docs/policy.md#going-faster
   */
  readonly strategy?: 'waves' | 'continuous';
  /**
   * With `false`, a node's job waits until the work that left it is healthy, and the next node until its system jobs
   * are.
   * @default true
   * @see docs/policy.md#going-faster
   */
  readonly overlap?: boolean;
  /**
   * Whether waiting nodes are ineligible: never (`'wave'`), throughout (`'group'`), or only while replacements are
   * placed (`'brief'`). `'auto'` is `'brief'` in a maintenance and `'group'` in a drain.
   * @default 'auto'
   * @see docs/policy.md#fewest-moves
   */
  readonly cordon?: 'auto' | 'wave' | 'group' | 'brief';
  /**
   * With `true`, a last pass spreads out what the run has bunched. With `false`, there is none.
   *
   * Unset, the pass only parts copies that were on several nodes and have all ended up on one.
   * @default - none
   * @see docs/policy.md#rebalancing
   */
  readonly rebalance?: boolean;
  /**
   * Which groups start a replacement first: `'none'`, `'all'`, `'singletons'` (those of count 1), or `'auto'`
   * (singletons whose `update` block has a `canary`).
   *
   * A job can override this with its meta `maintenance_surge`.
   * @default 'auto'
   * @see docs/policy.md#pacing-and-surge
   */
  readonly surge?: 'auto' | 'none' | 'singletons' | 'all';
  /**
   * Jobs that are never surged, whatever their meta says.
   * @default []
   */
  readonly neverSurge?: Values;
  /**
   * Jobs whose copies may stop though they have no other place.
   *
   * A group of several copies still keeps `count - max_parallel` serving, and at least one. A copy with data on its
   * node waits for that node.
   * @default []
   * @see docs/policy.md#room
   */
  readonly allowUnplaced?: Values;
  /**
   * Jobs whose owners' terms are set aside.
   * @default []
   * @see docs/policy.md#owners-terms
   */
  readonly ignoreOwners?: Values;
  /**
   * Jobs whose health and deployments are not waited for.
   * @default []
   * @see docs/policy.md#patience
   */
  readonly ignoreUnhealthy?: Values;
  /**
   * System jobs that keep running beside your job, or `true` for all.
   * @default false
   */
  readonly ignoreSystemJobs?: boolean | Values;
  /**
   * How long work may take to leave an ineligible node by itself. `'forever'` never evicts.
   * @default '0s'
   * @see docs/policy.md#patience
   */
  readonly grace?: string;
  /**
   * How long emptying a node may take after `grace`, or `'none'`.
   * @default '1h'
   */
  readonly deadline?: string;
  /**
   * `'force'` stops what is left, and reports it.
   * @default 'halt'
   */
  readonly onDeadline?: 'halt' | 'force';
  /**
   * Stops everything at once, with no check of room or health.
   * @default false
   */
  readonly force?: boolean;
  /**
   * When nodes may start. Of several windows, any will do.
   * @default - any time
   * @see docs/policy.md#time
   */
  readonly window?: OneOrMore<MaintenanceWindow>;
  /**
   * When no node starts, even inside a window.
   * @default []
   */
  readonly blackouts?: OneOrMore<Blackout>;
  /**
   * After this long no node starts, and the run pauses.
   * @default - none
   * @see docs/pipelines.md#time-limits-and-cancelling
   */
  readonly maxDuration?: string;
  /**
   * What must be well outside Nomad. Give each one of `command`, `http` and `prometheus`.
   * @default []
   * @see docs/policy.md#checks
   */
  readonly checks?: OneOrMore<CheckProps>;
  /**
   * Pauses after the canary nodes (`'canary'`) or each wave (`'wave'`).
   *
   * The run goes on after `nomad-maintenance resume`.
   * @default 'none'
   * @see docs/policy.md#approval
   */
  readonly approval?: 'none' | 'canary' | 'wave';
  /**
   * Keeps each empty node in Consul maintenance mode until just before it returns.
   * @default false
   * @see docs/policy.md#consul
   */
  readonly consulMaintenance?: boolean;
}
