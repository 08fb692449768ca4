// Scripts that an earlier process started on a deploying machine.
import type { Clock } from '../../model/clock';
import type { LocalProcess, NodeRecord } from '../../model/node-record';
import type { LocalMachine } from '../services';

interface Uses {
  readonly machine: LocalMachine;
  readonly clock: Clock;
}

/** For the time that a script gets to end, and for clocks that differ. */
const MARGIN_MS = 60_000;

/** One on another machine cannot be seen, so it counts as at work until its time is over. */
export function localAtWork({ machine, clock }: Uses, record: NodeRecord | undefined): LocalProcess | undefined {
  const { local } = record ?? {};
  return local && clock.date() < local.until + MARGIN_MS && (machine.isRunning(local) ?? true) ? local : undefined;
}

export const describeLocal = ({ pid, host, until }: LocalProcess): string =>
  `process group ${pid} on ${host}, which ends by ${new Date(until).toISOString().slice(0, 19)}Z`;
