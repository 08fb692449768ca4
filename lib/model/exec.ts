import type { NodeRef } from './cluster';
import type { Outcome } from './events';
import type { Finding } from './finding';

export interface ExecResult extends NodeRef {
  /** `skipped`: the command did not start there. `unknown`: it may have, and gave no exit code. */
  readonly result: 'done' | 'failed' | 'skipped' | 'unknown';
  readonly exitCode?: number;
  /** Standard output and standard error, as they came. */
  readonly output?: string;
  readonly message?: string;
}

export interface ExecReport {
  readonly version: 1;
  readonly command: readonly string[];
  readonly outcome: Outcome;
  readonly nodes: readonly ExecResult[];
  readonly findings: readonly Finding[];
}
