// What a job's owner states in the jobspec.
import type { Window } from './window';

export const MAY_STOP = 'maintenance-may-stop';
export const BEFORE_STOP = 'maintenance-before-stop';

export type ActionName = typeof MAY_STOP | typeof BEFORE_STOP;

export interface OwnerAction {
  readonly name: ActionName;
  readonly task: string;
  /** Its driver does not isolate it, so running it takes a further capability. */
  readonly onHost: boolean;
  /** It is the group's only main task, so the copy does not serve without it. */
  readonly vital: boolean;
}

/** Of one group. A group whose owner states nothing has none. */
export interface OwnerTerms {
  readonly actions: readonly OwnerAction[];
  readonly set?: string;
  /** Its copies stop only in one of these. */
  readonly windows?: readonly Window[];
  readonly stay?: boolean;
  readonly surge?: boolean;
  /** What was meant as a term and cannot be read, in words. */
  readonly faults: readonly string[];
}
