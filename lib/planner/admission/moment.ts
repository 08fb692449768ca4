// What the rules are given, and what they answer.
import type { Job, NodeRef } from '../../model/cluster';
import type { Finding } from '../../model/finding';
import type { Service } from '../order';
import type { Pausing } from '../pauses';
import type { Situation } from '../situation';
import type { Triage } from '../triage';

/** How each group stands. */
export interface GroupFacts {
  /** A replacement of ours is not healthy yet. */
  readonly isRecovering: (service: Service) => boolean;
  /** How many healthy copies it had before the run moved any. */
  readonly targetOf: (service: Service) => number;
  readonly healthyCopies: (service: Service) => number;
}

/** What the other processes in the region have. */
export interface Elsewhere {
  /** The nodes that are in the turn of another process, each with its run. */
  readonly turns: ReadonlyMap<string, string>;
  /** The run that has claimed a node, for a turn or for a script. */
  readonly holderOf: (node: NodeRef) => string | undefined;
}

export const NOBODY_ELSE: Elsewhere = { turns: new Map(), holderOf: () => undefined };

/** All that is known at the moment of one decision. A run gathers it from the cluster, and a plan models it. */
export interface Moment extends GroupFacts {
  readonly situation: Situation;
  /** Without the nodes that are in their turn. */
  readonly triaged: Triage;
  /** The nodes that have not begun, in order. */
  readonly line: readonly NodeRef[];
  readonly servicesOn: (nodes: readonly NodeRef[]) => ReadonlyMap<string, Service[]>;
  readonly elsewhere: Elsewhere;
  /** By the wall clock. */
  readonly date: number;
  /** Why the run is refused. It only finishes the nodes that it has taken out. */
  readonly refusals: readonly Finding[];
  /** The time, a person or the token forbids any start. */
  readonly pausing?: Pausing;
  /** `maxDuration` is over. */
  readonly overtime?: Pausing;
  readonly approvalOwed?: Pausing;
  readonly failingCheck?: string;
  /** Why an owner's window, or the last answer of an owner's action, keeps a node from starting. */
  readonly ownersObjection: (node: NodeRef) => Objection | undefined;
  /** The nodes in line that have yet to run `unless` or `prepare`. */
  readonly unprepared: readonly NodeRef[];
  /** Nodes that were done, and have lost something since. */
  readonly harmed: readonly NodeRef[];
  /** The nodes that go alone, each with the system job of which it has an older copy. */
  readonly outdated: ReadonlyMap<string, Job>;
  /** The nodes whose turn is going on, and those of them that still take up a slot. */
  readonly inTurn: readonly NodeRef[];
  readonly inSlot: readonly NodeRef[];
  readonly slotsResting: number;
  /** Every moved service has been seen healthy since the last start. */
  readonly healthConfirmed: boolean;
  readonly canariesProved: boolean;
  /** After a lack of room: how many may start together until a turn ends. */
  readonly roomLimit?: { readonly most: number; readonly reason: string };
}

/** Why a node may not start now. */
export interface Objection {
  /** What ends it. */
  readonly until:
    /** A turn ends, or frees its slot. */
    | 'slot'
    /** Another run's turn ends. */
    | 'others'
    /** `waveInterval` has passed. */
    | 'rested'
    /** The run pauses, and is run again. */
    | 'resumed'
    /** Every moved service has been looked at again. */
    | 'healthy'
    /** The policy's checks pass. */
    | 'checked'
    /** `unless` and `prepare` have run on the nodes in line. */
    | 'prepared'
    /** Its grace is over. */
    | 'grace'
    /** A group has recovered from a move of ours. */
    | 'recovered'
    /** Somebody's deployment has ended. */
    | 'deployed'
    /** A group that is short for reasons of its own has mended. */
    | 'mended'
    /** A node that it may not be out with has had its turn, in any run. */
    | 'alone'
    /** An owner's window has opened. */
    | 'opened'
    /** An owner's action agrees. */
    | 'agreed'
    /** Its batch work has finished. */
    | 'finished';
  readonly reason: string;
  readonly remedy?: string;
}

/** Such an objection holds for every node that has not begun. */
export const isGeneral = ({ until }: Objection): boolean =>
  ['slot', 'others', 'rested', 'resumed', 'healthy', 'checked', 'prepared'].includes(until);
