import type { Consul } from '../clients/consul';
import type { Nomad } from '../clients/nomad';
import type { Check } from '../manifest/checks';
import type { Clock } from '../model/clock';
import type { RunEvent } from '../model/events';
import type { LocalProcess } from '../model/node-record';
import type { Who } from '../model/who';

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
  readonly who: Who;
  readonly leaseMs: number;
  readonly emit: (event: RunEvent) => void;
  /** Runs a shell command on this machine, and gives its exit code. */
  readonly runHook: (hook: HookCall) => Promise<number>;
  readonly machine: LocalMachine;
  readonly askCheck: (check: Check, signal: AbortSignal) => Promise<CheckAnswer>;
}

/** The deploying machine, for scripts that may outlive this process. */
export interface LocalMachine {
  /** The script does nothing until it is told to `go`, so that its process can be recorded first. */
  start(script: ScriptCall): Promise<StartedScript>;
  /** Gives nothing if it was started on another machine. */
  isRunning(process: LocalProcess): boolean | undefined;
  /** What it has written to MAINTENANCE_OUTPUT, if it ran on this machine. That is deleted once it has ended. */
  takeOutputs(process: LocalProcess): Promise<Buffer | undefined>;
}

export interface ScriptCall {
  readonly text: string;
  readonly env: Readonly<Record<string, string>>;
  readonly timeoutMs: number;
  readonly onLine: (line: string) => void;
}

export interface StartedScript {
  readonly process: LocalProcess;
  /** Gives its exit code. */
  go(): Promise<number | 'timeout'>;
  cancel(): void;
}

export interface CheckAnswer {
  /** Why it does not pass, if it does not. */
  readonly failure?: string;
  /** The last line that its command printed. It is no part of `failure`, which is stored and posted. */
  readonly output?: readonly string[];
  /** Set if no waiting can make it pass. */
  readonly wrong?: 'query' | 'tokenEnv';
}

export interface HookCall {
  readonly command: string;
  readonly env: Readonly<Record<string, string>>;
  readonly signal: AbortSignal;
  readonly onLine: (line: string) => void;
}
