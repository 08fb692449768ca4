import { digestsOf } from '../manifest/identity';
import type { Manifest } from '../manifest/manifest';
import type { Policy } from '../manifest/policy';
import { digest } from '../model/digest';
import type { WorkDigests } from '../model/node-record';
import type { Review } from '../model/plan';
import type { Actor, RunRecord } from '../model/progress';

export interface ApplyOptions {
  /** Touch only its nodes, take only its risks, and only with its settings. */
  readonly review?: Review;
  /** Kept in the journal, for `hasFinished`. */
  readonly ticket?: string;
  /** `drain --now` or `--self`: take no lease, and count in no budget. */
  readonly outOfTurn?: boolean;
  /** Mind only the selected nodes, and not others that were begun under this name. */
  readonly adhoc?: boolean;
  /** Only cordon. */
  readonly detach?: boolean;
  readonly byController?: boolean;
  /** Once it gives a reason, the nodes in flight finish and the run pauses. */
  readonly whyRecalled?: () => string | undefined;
  /** Asked once it has the lease, since another process may have had the run while this one waited. */
  readonly isStillWanted?: (run: RunRecord | undefined, actor: Actor | undefined) => boolean;
  /** The last process was halting for this reason when it died. This one finishes its nodes, and halts too. */
  readonly halting?: string;
  /** The ID of the allocation that this process runs in. Its replacement takes the run up. */
  readonly allocation?: string;
}

/** What one process was asked to do. It never changes. */
export interface RunSpec extends ApplyOptions {
  readonly name: string;
  readonly manifest: Manifest;
  readonly policy: Policy;
  readonly digests: WorkDigests;
  readonly leased: boolean;
  /** Tells this command's records from those of others that share its name. */
  readonly scope?: string;
}

export function specOf(manifest: Manifest, options: ApplyOptions): RunSpec {
  return {
    ...options,
    name: manifest.name,
    manifest,
    policy: manifest.policy,
    digests: digestsOf(manifest),
    leased: !options.outOfTurn && !options.detach,
    scope: options.adhoc ? digest(manifest.nodes, 8) : undefined,
  };
}
