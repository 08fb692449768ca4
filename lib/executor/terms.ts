import type { Identity } from '../journal/claims';
import type { RunRecords } from '../journal/run-records';
import { digestsOf } from '../manifest/identity';
import type { Manifest } from '../manifest/manifest';
import type { Policy } from '../manifest/policy';
import { asReviewed } from '../manifest/review-settings';
import { digest } from '../model/digest';
import type { WorkDigests } from '../model/node-record';
import type { Review } from '../model/plan';
import type { Actor, RunRecord } from '../model/progress';
import { isGoingDown } from '../planner/owners';
import type { Services } from './services';

export interface ApplyOptions {
  /** Touch only its nodes, take only its risks, and only with its settings. */
  readonly review?: Review;
  /** Kept in the journal, for `hasFinished`. */
  readonly ticket?: string;
  /** `drain --now` or `--self`: wait for no other run, and for no budget. */
  readonly outOfTurn?: boolean;
  /** Mind only the selected nodes, and not others that were begun under this name. */
  readonly adhoc?: boolean;
  /** Tells such a command from the others of its name. By default its selector does. */
  readonly scope?: string;
  /** The command has chosen its nodes itself, so those that are drained already are its own. */
  readonly chosen?: boolean;
  /** Called with the lease, once the plan has passed and before the first change. It may refuse the run. */
  readonly beforeBeginning?: (services: Services, records: RunRecords) => Promise<void>;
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

/** What applies to one process of a run. It is worked out once, from the manifest and the flags. */
export interface Terms extends ApplyOptions, Identity {
  readonly name: string;
  readonly manifest: Manifest;
  readonly policy: Policy;
  readonly digests: WorkDigests;
  /** It has the run's entry in the journal, and with it the approvals and the outline. */
  readonly keepsRecord: boolean;
  /** The story of the name's revision is its own, as it is not for a drain that shares its name with others. */
  readonly ownsStory: boolean;
  /** Its nodes come back into service, as they do not in a drain. */
  readonly returnsNodes: boolean;
  /** Each must then have again all that it had. */
  readonly provesNodes: boolean;
  /** A script may restart the machine. */
  readonly mayReboot: boolean;
  /** It keeps to other runs' claims on nodes, and waits for the room that they hold. */
  readonly waitsForOthers: boolean;
  /** A node counts as empty only once no task of ours is at work for it. */
  readonly waitsForTasks: boolean;
  readonly patienceForTasksMs: number;
}

const HOUR_MS = 3600_000;

export const scopeOf = (nodes: Manifest['nodes']): string =>
  digest({ ...nodes, ids: nodes.ids?.toSorted(), names: nodes.names?.toSorted() }, 8);

export function termsOf(given: Manifest, options: ApplyOptions): Terms {
  const { outOfTurn, detach, adhoc, review } = options;
  const manifest = asReviewed(given, review);
  const { name, nodes } = manifest;
  const goingDown = isGoingDown(manifest);
  const job = manifest.kind === 'maintenance' ? manifest.job : undefined;
  // A drain that cannot wait has no time to tidy up either.
  const policy: Policy = {
    ...manifest.policy,
    ...(outOfTurn && { rebalance: false }),
    // Its token may not edit jobs, and it could not be sure to undo an edit.
    ...(goingDown && manifest.policy.surge === 'auto' && { surge: 'none' }),
  };
  const digests = digestsOf(manifest);
  return {
    ...options,
    ...{ name, manifest: { ...manifest, policy }, policy, digests, work: digests },
    scope: adhoc ? (options.scope ?? scopeOf(nodes)) : undefined,
    unqueued: outOfTurn || detach,
    keepsRecord: !outOfTurn && !detach,
    ownsStory: !outOfTurn && !detach && !adhoc,
    returnsNodes: job !== undefined,
    provesNodes: job !== undefined && !policy.force,
    mayReboot: job?.reboot !== undefined || job?.runOn === 'executor',
    waitsForOthers: !outOfTurn,
    // A machine that drains itself may be going down for that very task.
    waitsForTasks: !goingDown,
    // `force` has no deadline to give, and stops no task of ours.
    patienceForTasksMs: policy.deadline || (outOfTurn ? 0 : HOUR_MS),
  };
}
