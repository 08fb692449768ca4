// What the one loop does next. Pure.
import type { NodeRef } from '../../model/cluster';
import { type Finding, Pause } from '../../model/finding';
import { blockers } from '../../planner/blockers';
import { admit, admitAnyway, type Deferred } from './admission';
import type { Moment, Objection } from './moment';

export type Decision =
  | { readonly do: 'start' | 'runAhead' | 'confirmHealth' | 'waitOutGrace'; readonly nodes: readonly NodeRef[] }
  | { readonly do: 'wait'; readonly deferred: readonly Deferred[]; readonly awaitsDeployment?: boolean }
  | { readonly do: 'halt' | 'pause'; readonly findings: readonly Finding[] }
  | { readonly do: 'end' };

/** What the run is waiting for already. */
interface Waiting {
  /** A replacement of ours is not healthy yet. */
  readonly anyRecovering: boolean;
  /** Somebody's deployment has kept the next node from starting for as long as the deadline. */
  readonly deploymentIsOverdue: boolean;
}

export function decide(moment: Moment, waiting: Waiting): Decision {
  const { situation, triaged, inTurn } = moment;
  const idle = inTurn.length === 0;
  const blocked = idle ? blockers(situation, triaged) : [];
  if (blocked.length > 0) return { do: 'halt', findings: blocked };
  const { start, deferred } = admit(moment);
  if (start.length > 0) return { do: 'start', nodes: start };
  if (!idle) return { do: 'wait', deferred };
  if (moment.refusals.length > 0 && !deferred.some(({ objection }) => objection.until === 'alone'))
    return { do: 'halt', findings: moment.refusals };
  if (deferred.length === 0) return { do: 'end' };

  const until = (...kinds: Objection['until'][]): Deferred[] =>
    deferred.filter(({ objection }) => kinds.includes(objection.until));
  const nodesOf = (some: readonly Deferred[]): NodeRef[] => some.map(({ node }) => node);
  const [pause] = until('resumed');
  if (pause && until('grace').length === 0) {
    return {
      do: 'pause',
      findings: new Pause(situation.manifest.name, pause.objection.reason, pause.objection.remedy).findings,
    };
  }
  if (moment.slotsResting > 0 || moment.harmed.length > 0) return { do: 'wait', deferred };
  if (until('healthy').length > 0) return { do: 'confirmHealth', nodes: nodesOf(deferred) };
  if (until('prepared').length > 0) return { do: 'runAhead', nodes: moment.unprepared };
  if (waiting.anyRecovering || until('checked').length > 0) return { do: 'wait', deferred };
  if (until('grace').length > 0) return { do: 'waitOutGrace', nodes: nodesOf(until('grace')) };

  // Only the cluster itself is in the way now. A deployment may end, and the rest meets its deadline in its own steps.
  if (until('deployed').length > 0 && !waiting.deploymentIsOverdue)
    return { do: 'wait', deferred, awaitsDeployment: true };
  const node = admitAnyway(deferred);
  return node ? { do: moment.healthConfirmed ? 'start' : 'confirmHealth', nodes: [node] } : { do: 'wait', deferred };
}
