/** Why a node may not start now. */
export interface Objection {
  /** What ends it. */
  readonly until:
    /** A turn ends, or frees its slot. */
    | 'slot'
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
    /** A node that it may not be out with has had its turn. */
    | 'alone'
    /** Its batch work has finished. */
    | 'finished';
  readonly reason: string;
  readonly remedy?: string;
}

/** Such an objection holds for every node that has not begun. */
export const isGeneral = ({ until }: Objection): boolean =>
  ['slot', 'rested', 'resumed', 'healthy', 'checked', 'prepared'].includes(until);
