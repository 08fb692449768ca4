import type { ApplyOptions } from '../executor/terms';
import type { Services } from '../executor/services';
import type { Manifest } from '../manifest/manifest';
import type { Allowances } from '../model/controller';
import type { Occasion, RunReport } from '../model/events';
import type { Assignment } from './assignment';

/** All that the controller uses of its process. */
export interface Host {
  /** For the election, and for finding runs. Its signal stops the controller. */
  readonly own: Services;
  readonly sources: readonly Assignment[];
  readonly allowances: Allowances;
  /** The allocation that this process runs in, if it is a Nomad job. */
  readonly allocation?: string;
  /** Gives fresh clients for one operation on a run. */
  connect<T>(assignment: Assignment, signal: AbortSignal, use: (services: Services) => Promise<T>): Promise<T>;
  /** Applies a manifest. Its webhooks are told of the end only if `isNews` says so. */
  carryOut(
    services: Services,
    manifest: Manifest,
    options: ApplyOptions,
    isNews: (report: RunReport) => boolean,
  ): Promise<RunReport>;
  /** Tells a run's webhooks of something outside a pass. It never throws. */
  announce(manifest: Manifest, occasion: Occasion, text: string): Promise<void>;
  log(text: string, run?: string): void;
}

/** The controller's pace follows the lease, so that one setting speeds all of it up. */
export const paceOf = ({ leaseMs }: Services): Record<'election' | 'standby' | 'watch' | 'rest' | 'slow', number> => ({
  election: 3 * leaseMs,
  standby: leaseMs / 3,
  // Under the minute after which proxies end a silent request.
  watch: 1.5 * leaseMs,
  rest: leaseMs / 15,
  slow: 20 * leaseMs,
});
