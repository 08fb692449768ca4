// Gathers what the rules need, as of now.
import type { Clock } from '../../model/clock';
import type { NodeRef } from '../../model/cluster';
import { hasAheadScripts, isDueAhead } from '../../planner/ahead';
import type { Service } from '../../planner/order';
import { whyPaused } from '../../planner/pauses';
import { triage } from '../../planner/triage';
import { outdatedSystemJobs } from '../../planner/versions';
import type { ReturnedNodes } from '../health/returned-nodes';
import type { Outcomes } from '../node/outcomes';
import type { SituationReader } from '../preflight/situation-reader';
import type { GroupRef, HealthTargets } from '../workloads/health-targets';
import type { Checks } from './checks';
import { seemsHealthy } from './group-rules';
import type { Moment } from './rules';
import type { Slots } from './slots';
import type { TokenLife } from './token-life';

export interface MomentUses {
  readonly clock: Clock;
  readonly reader: SituationReader;
  readonly outcomes: Outcomes;
  readonly targets: HealthTargets;
  readonly slots: Slots;
  readonly returned: ReturnedNodes;
  readonly tokenLife: TokenLife;
  readonly checks: Checks;
}

/** What the rollout itself keeps. */
export type Memory = Pick<Moment, 'startedAt' | 'healthConfirmed' | 'canariesConfirmed' | 'roomLimit' | 'wavesStarted'>;

const refOf = ({ job, group }: Service): GroupRef => ({ job: job.key, group: group.name });

/** Thousands of nodes may ask about one group. */
function remembered<T>(compute: (service: Service) => T): (service: Service) => T {
  const known = new Map<Service, T>();
  return (service) => {
    if (!known.has(service)) known.set(service, compute(service));
    return known.get(service) as T;
  };
}

export function momentOf(
  { clock, reader, outcomes, targets, slots, returned, tokenLife, checks }: MomentUses,
  memory: Memory,
): Moment {
  const situation = reader.current(outcomes.finished);
  const all = triage(situation);
  const free = (node: NodeRef): boolean => !slots.has(node);
  // A turn that is ending has its result in the journal already, and must not be counted twice.
  const triaged = {
    ...all,
    resumed: all.resumed.filter(free),
    queue: all.queue.filter(free),
    done: all.done.filter(free),
    out: all.out.filter(({ record }) => !slots.taken.has(record.id)),
  };
  return {
    ...memory,
    situation,
    triaged,
    now: clock.now(),
    date: clock.date(),
    pausing: whyPaused(situation, clock.date()),
    failingCheck: checks.failure,
    unprepared: hasAheadScripts(situation.manifest)
      ? triaged.queue.filter(({ id }) => isDueAhead(situation, situation.progress.nodes.get(id)))
      : [],
    tokenLastsUntil: tokenLife.stopAt - slots.longestTurnMs,
    harmed: [...returned.harmed.values()].map(({ node }) => node).filter(free),
    outdated: situation.manifest.policy.drains ? outdatedSystemJobs(situation.snapshot) : new Map(),
    inTurn: slots.inTurn,
    inSlot: [...slots.taken.values()],
    slotsResting: slots.resting,
    isRecovering: remembered((service) => targets.isRecovering(refOf(service))),
    targetOf: remembered((service) => targets.targetOf(refOf(service))?.healthy ?? 0),
    healthyCopies: remembered(({ job, group }) => {
      const { plainlyWell, others } = situation.snapshot.copiesOf(job.key, group.name);
      return plainlyWell + others.filter((each) => seemsHealthy(each, group)).length;
    }),
  };
}
