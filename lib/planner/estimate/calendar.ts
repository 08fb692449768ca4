// When nodes may start, by the policy and by jobs' owners. A replay asks often, and time zones are slow, so it remembers.
import { uniqBy } from 'es-toolkit';
import type { NodeRef } from '../../model/cluster';
import type { Window } from '../../model/window';
import { boundCopies, isGoingDown } from '../owners';
import type { Situation } from '../situation';
import { describeWindows, isInWindow, nextOpening, whyNotNow } from '../window';

const MINUTE_MS = 60_000;

interface Terms {
  /** One window of each must be open. */
  readonly owners: readonly (readonly Window[])[];
  known?: { readonly from: number; readonly until: number; readonly opensAt: number };
}

export class Calendar {
  private readonly general: Terms = { owners: [] };
  private readonly byNode = new Map<string, Terms>();

  constructor(
    private readonly situation: Situation,
    nodes: readonly NodeRef[],
  ) {
    const { snapshot, manifest } = situation;
    const shared = new Map<string, Terms>();
    for (const node of isGoingDown(manifest) ? [] : nodes) {
      const all = boundCopies(snapshot, manifest.policy, [node]).flatMap(({ terms }) =>
        terms.windows ? [terms.windows] : [],
      );
      if (all.length === 0) continue;
      const owners = uniqBy(all, describeWindows);
      const key = owners.map(describeWindows).sort().join('; ');
      const terms = shared.get(key) ?? { owners };
      shared.set(key, terms);
      this.byNode.set(node.id, terms);
    }
  }

  get hasWindows(): boolean {
    return this.byNode.size > 0 || this.situation.manifest.policy.window !== undefined;
  }

  ownersOf({ id }: NodeRef): Terms['owners'] {
    return this.byNode.get(id)?.owners ?? [];
  }

  /** The first time from `time` on at which this node may start, or any. `Infinity` if the windows never meet. */
  opensAt(time: number, node?: NodeRef): number {
    const { policy } = this.situation.manifest;
    const terms = (node && this.byNode.get(node.id)) ?? this.general;
    if (!terms.known || time < terms.known.from || time >= terms.known.until) {
      const isOpen =
        !whyNotNow(policy, time) && terms.owners.every((windows) => windows.some((each) => isInWindow(each, time)));
      const opensAt = isOpen ? time : (nextOpening(policy, time, terms.owners) ?? Infinity);
      terms.known = { from: time, until: isOpen ? time - (time % MINUTE_MS) + MINUTE_MS : opensAt, opensAt };
    }
    return Math.max(time, terms.known.opensAt);
  }
}
