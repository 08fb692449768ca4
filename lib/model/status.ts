import type { NodeRecord, RunRecord } from './progress';

export interface RunStatus {
  readonly name: string;
  readonly run?: RunRecord;
  readonly aborted: boolean;
  readonly nodes: readonly (NodeRecord & { readonly current: boolean })[];
  /** Jobs that carry a temporary edit. */
  readonly surged: readonly string[];
}

export interface Status {
  readonly version: 1;
  readonly lease?: { readonly run: string; readonly holder: string; readonly renewedAt: number };
  readonly runs: readonly RunStatus[];
}
