import type { Manifest } from '../manifest/manifest';
import type { NodeRef, Snapshot } from '../model/cluster';
import type { WorkDigests } from '../model/node-record';
import type { Review } from '../model/plan';
import type { OtherHold, Progress } from '../model/progress';
import type { Quorum } from '../model/quorum';

/** All that the planner knows. It reads nothing else, not even the time. */
export interface Situation {
  readonly manifest: Manifest;
  readonly digests: WorkDigests;
  readonly snapshot: Snapshot;
  /** The nodes that the selector matched, in order. */
  readonly matched: readonly NodeRef[];
  readonly progress: Progress;
  readonly holdsOn: (nodeId: string) => readonly OtherHold[];
  /** Each matched node's value of the policy's `topology`. */
  readonly topology: ReadonlyMap<string, string>;
  /** The reason of each node that somebody else has put in Consul maintenance. */
  readonly inConsulMaintenance: ReadonlyMap<string, string>;
  readonly quorums: readonly Quorum[];
  readonly review?: Review;
  /** A `drain` command, which shares its name with others and minds its own nodes only. */
  readonly adhoc: boolean;
  /** It has chosen its nodes itself, so those that are drained already are its own. */
  readonly chosen?: boolean;
  readonly outOfTurn: boolean;
  /** Why the caller wants no further node started. */
  readonly whyRecalled?: string;
  /** Set once the run is under way, with the nodes that it has dealt with. From then on nothing is tried twice. */
  readonly finishedNodes?: ReadonlySet<string>;
}
