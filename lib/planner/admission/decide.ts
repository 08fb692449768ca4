// What the one loop does next. Pure.
import type { NodeRef } from '../../model/cluster';
import { type Finding, Pause, refusal } from '../../model/finding';
import { formatDuration, names } from '../../model/words';
import { blockers } from '../../planner/blockers';
import { admit, admitAnyway, type Deferred } from './admission';
import type { Moment, Objection } from './moment';

/** What a run with nothing else to do waits for until its deadline. */
export type Holdup = 'deployment' | 'owner';

export type Decision =
  | { readonly do: 'start' | 'runAhead' | 'confirmHealth' | 'waitOutGrace'; readonly nodes: readonly NodeRef[] }
  | { readonly do: 'wait'; readonly deferred: readonly Deferred[]; readonly awaits?: Holdup }
  | { readonly do: 'halt' | 'pause'; readonly findings: readonly Finding[]; readonly forWindows?: boolean }
  | { readonly do: 'end' };

/** What the run is waiting for already. */
interface Waiting {
  /** A replacement of ours is not healthy yet. */
  readonly anyRecovering: boolean;
  /** What has kept the next node from starting for as long as the deadline. */
  readonly overdue?: readonly Holdup[];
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
  if (until('deployed').length > 0 && !waiting.overdue?.includes('deployment'))
    return { do: 'wait', deferred, awaits: 'deployment' };
  const node = admitAnyway(deferred);
  if (!node) return forOwners(moment, deferred, waiting);
  return { do: moment.healthConfirmed ? 'start' : 'confirmHealth', nodes: [node] };
}

/** For when no node can start, and at most jobs' owners and other runs are in the way. */
function forOwners(moment: Moment, deferred: readonly Deferred[], { overdue }: Waiting): Decision {
  const { name, policy } = moment.situation.manifest;
  const refused = deferred.find(({ objection }) => objection.until === 'agreed');
  if (refused) {
    if (!overdue?.includes('owner')) return { do: 'wait', deferred, awaits: 'owner' };
    const { reason, remedy } = refused.objection;
    const message = `the deadline of ${formatDuration(policy.deadline)} passed while waiting to start ${refused.node.name}`;
    return {
      do: 'halt',
      findings: [refusal({ code: 'deadline', subject: refused.node.name, message, details: [reason], remedy })],
    };
  }
  const closed = deferred.filter(({ objection }) => objection.until === 'opened');
  const othersFirst = deferred.some(
    ({ node, objection }) => objection.until === 'others' || moment.elsewhere.holderOf(node),
  );
  if (!closed[0] || othersFirst) return { do: 'wait', deferred };
  const nodes = closed.map(({ node }) => node);
  const { findings } = new Pause(
    name,
    `${names(nodes, 3)} must wait: ${closed[0].objection.reason}`,
    'run the same command again in that window',
  );
  return { do: 'pause', findings, forWindows: true };
}
