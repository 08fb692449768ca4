// The drivers of which a returned node shows nothing until Nomad has looked at them again.
import type { Group } from '../model/cluster';

/** Nomad looks at a driver every 30 s, and tells only of a change. */
export const DRIVERS_SEEN_AFTER_MS = 35_000;
/** These are part of the agent, so they work if it does. */
const BUILT_IN_DRIVERS = ['raw_exec', 'exec'];

/** A system job that starts shows that its driver works. */
export const unseenDrivers = (drivers: readonly string[], systemGroups: readonly Group[]): string[] =>
  drivers.filter(
    (driver) => !BUILT_IN_DRIVERS.includes(driver) && !systemGroups.some((group) => group.drivers?.includes(driver)),
  );
