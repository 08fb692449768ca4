import type { NodeRef } from '../../model/cluster';

/** Where nodes that started together may have to wait for each other. */
const POINTS = [
  /** `beforeDrain` has run, so that its failure on one node stops all before anything is evicted. */
  'hooked',
  /** Recorded as out, so that a group's copies on all of them are surged at once. */
  'out',
  /** All that needs room has been stopped, so that what may run short takes none of it. */
  'stopped',
  /** Nothing is left that may need a CSI plugin. */
  'unmounted',
  'empty',
] as const;
type Point = (typeof POINTS)[number];

interface Meeting {
  readonly missing: Set<string>;
  readonly complete: Promise<void>;
  readonly resolve: () => void;
}

export interface CohortTerms {
  /** The groups that have no room elsewhere, and may run short. */
  readonly short: ReadonlySet<string>;
  /** The groups that cannot be surged from these nodes, and move the plain way. */
  readonly unsurgeable: ReadonlySet<string>;
  /** Another process may be stopping the same jobs. */
  readonly contended: boolean;
}

/** The nodes that were cordoned together: a wave, or those that a continuous run found ready at one moment. */
export class Cohort {
  readonly inGrace = new Set<string>();
  /** The wait for the groups that an earlier process moved, which its nodes share. */
  earlierMoves?: Promise<unknown>;
  private readonly meetings = new Map<Point, Meeting>();

  constructor(
    readonly nodes: readonly NodeRef[],
    readonly terms: CohortTerms,
  ) {
    for (const point of POINTS) {
      let resolve = (): void => undefined;
      const complete = new Promise<void>((done) => (resolve = done));
      this.meetings.set(point, { missing: new Set(nodes.map((node) => node.id)), complete, resolve });
      if (nodes.length === 0) resolve();
    }
  }

  arrive(point: Point, { id }: NodeRef): void {
    const meeting = this.meetings.get(point);
    if (meeting?.missing.delete(id) && meeting.missing.size === 0) meeting.resolve();
  }

  /** Nobody waits for a node whose turn is over. */
  leave(node: NodeRef): void {
    for (const point of POINTS) this.arrive(point, node);
  }

  async allAt(point: Point): Promise<void> {
    await this.meetings.get(point)?.complete;
  }

  meet(point: Point, node: NodeRef): Promise<void> {
    this.arrive(point, node);
    return this.allAt(point);
  }
}
