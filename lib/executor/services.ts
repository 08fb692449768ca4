import type { Consul } from '../clients/consul';
import type { Nomad } from '../clients/nomad';
import type { Clock } from '../model/clock';
import type { RunEvent } from '../model/events';

/** All that an operation uses of the world. Make fresh clients for each one: it sets their fence. */
export interface Services {
  readonly nomad: Nomad;
  /** Set whenever Consul is configured. */
  readonly consul?: Consul;
  readonly clock: Clock;
  /** Aborts when the operation should wind down, as on Ctrl-C. */
  readonly signal: AbortSignal;
  /** How this process is named to others that wait for it. */
  readonly holder: string;
  readonly leaseMs: number;
  readonly emit: (event: RunEvent) => void;
  /** Runs a shell command on this machine, and gives its exit code. */
  readonly runHook: (hook: HookCall) => Promise<number>;
}

export interface HookCall {
  readonly command: string;
  readonly env: Readonly<Record<string, string>>;
  readonly signal: AbortSignal;
  readonly onLine: (line: string) => void;
}
