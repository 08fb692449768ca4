import type { OneOrMore } from './values';

/** Commands that run by `sh -ec` on the deploying machine, once for each node. After a crash, one may run again. */
export interface Hooks {
  /**
   * Runs once the node is ineligible, before anything is evicted.
   * @default - none
   */
  readonly beforeDrain?: string;
  /**
   * Runs once the node is back in service.
   * @default - none
   */
  readonly afterReturn?: string;
}

/** A webhook that is told how a run goes. */
export interface Notification {
  /** The environment variable with the URL, which is never printed. */
  readonly urlEnv: string;
  /**
   * Any of `started`, `node-failed`, `paused`, `halted` and `done`.
   * @default - all
   */
  readonly on?: OneOrMore<'started' | 'paused' | 'halted' | 'node-failed' | 'done'>;
  /**
   * Posts the end of a failed script's output, in place of the `logs` command.
   * @default false
   */
  readonly output?: boolean;
}

/** When the controller runs a maintenance again. */
export interface ScheduleProps {
  /** Five fields, such as `0 2 * * sat`. `sat#1` is a month's first Saturday. */
  readonly cron: string;
  /**
   * An IANA time zone.
   * @default - that of the windows, or else UTC
   * @see docs/policy.md#time
   */
  readonly timeZone?: string;
}
