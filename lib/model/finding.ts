import type { FindingCode } from './finding-codes';

/** Something that a person should know, as data. The reporters word it. */
export interface Finding {
  readonly severity: 'refusal' | 'warning' | 'note';
  readonly code: FindingCode;
  /** The field, node or job that it is about. */
  readonly subject: string;
  readonly message: string;
  readonly details?: readonly string[];
  /** What a command printed. Unlike the rest, it is only for whoever ran us. */
  readonly output?: readonly string[];
  readonly remedy?: string;
}

type Wording = Omit<Finding, 'severity'>;

export const refusal = (wording: Wording): Finding => ({ severity: 'refusal', ...wording });
export const warning = (wording: Wording): Finding => ({ severity: 'warning', ...wording });
export const note = (wording: Wording): Finding => ({ severity: 'note', ...wording });

export const isRefusal = (finding: Finding): boolean => finding.severity === 'refusal';

/** Whether it stopped a process without saying anything about the fleet. */
export const isInterruption = ({ code }: Finding): boolean =>
  code === 'cancelled' || code === 'unreachable' || code === 'lease-lost';

/** It stopped a process, and says that something is wrong. */
export const isFault = (finding: Finding): boolean => isRefusal(finding) && !isInterruption(finding);

/** Whether it only says that some nodes are left, which a controller takes as soon as it can. */
export const leavesNodes = ({ code }: Finding): boolean => code === 'skipped' || code === 'unfinished';

/** An expected reason to stop. Before the first change it is a refusal (exit 2); after it, a halt (exit 1). */
export class Problem extends Error {
  constructor(readonly findings: readonly Finding[]) {
    super(
      findings
        .map(({ message, details = [], remedy }) => [message, ...details, ...(remedy ? [remedy] : [])].join('\n  '))
        .join('\n'),
    );
  }

  static of(wording: Wording): Problem {
    return new Problem([refusal(wording)]);
  }
}

/** A reason to stop that running the same command again deals with (exit 3). */
export class Pause extends Problem {
  constructor(subject: string, reason: string, remedy = 'run the same command again to resume') {
    super([warning({ code: 'paused', subject, message: `paused: ${reason}`, remedy })]);
  }
}

export function badInput(subject: string, message: string, remedy?: string): Problem {
  return Problem.of({ code: 'bad-input', subject, message, remedy });
}

export function findingsOf(error: unknown): readonly Finding[] {
  if (error instanceof Problem) return error.findings;
  const details = error instanceof Error ? error.stack?.split('\n').slice(1, 5) : [];
  return [refusal({ code: 'internal-error', subject: 'executor', message: String(error), details })];
}
