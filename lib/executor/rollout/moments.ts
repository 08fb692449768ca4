// Gathers what the rules need, as of now.
import type { NodeRef } from '../../model/cluster';
import { isOut } from '../../model/node-record';
import type { OtherHold } from '../../model/progress';
import { formatDuration } from '../../model/words';
import { healthyCopiesIn } from '../../planner/admission/group-rules';
import { type Elsewhere, type Moment, NOBODY_ELSE } from '../../planner/admission/moment';
import { runAtWorkOn } from '../../planner/admission/rules';
import { hasAheadScripts, isDueAhead } from '../../planner/ahead';
import { inLine, type Service, servicesOn } from '../../planner/order';
import { approvalOwed, awaitingApproval, whyPaused } from '../../planner/pauses';
import type { Situation } from '../../planner/situation';
import { triage } from '../../planner/triage';
import { outdatedSystemJobs } from '../../planner/versions';
import type { ReturnedNodes } from '../health/returned-nodes';
import type { RunKit } from '../kit';
import type { Canaries } from '../node/canaries';
import type { Outcomes } from '../node/outcomes';
import type { SituationReader } from '../preflight/situation-reader';
import type { Consents } from '../workloads/consents';
import type { GroupRef, HealthTargets } from '../workloads/health-targets';
import type { Checks } from './checks';
import type { Slots } from './slots';
import { TOKEN_EXPIRES, type TokenLife } from './token-life';

export interface MomentUses extends RunKit {
  readonly reader: SituationReader;
  readonly outcomes: Outcomes;
  readonly targets: HealthTargets;
  readonly slots: Slots;
  readonly returned: ReturnedNodes;
  readonly tokenLife: TokenLife;
  readonly checks: Checks;
  readonly canaries: Canaries;
  readonly consents: Consents;
}

/** What the rollout itself keeps. */
export interface Memory extends Pick<Moment, 'healthConfirmed' | 'roomLimit' | 'refusals'> {
  readonly startedAt: number;
}

const refOf = ({ job, group }: Service): GroupRef => ({ job: job.key, group: group.name });

/** Thousands of nodes may ask about one group. */
function remembered<T>(compute: (service: Service) => T): (service: Service) => T {
  const known = new Map<Service, T>();
  return (service) => {
    if (!known.has(service)) known.set(service, compute(service));
    return known.get(service) as T;
  };
}

/** Why no further node may start, until the run is run again. */
export function whyPausing(
  { clock, policy, reader, slots, tokenLife }: MomentUses,
  { startedAt }: Memory,
): Pick<Moment, 'pausing' | 'overtime'> {
  const { maxDuration = Infinity } = policy;
  const tokenLasts = clock.date() < tokenLife.stopAt - slots.longestTurnMs;
  return {
    pausing: whyPaused(reader.current(), clock.date()) ?? (tokenLasts ? undefined : TOKEN_EXPIRES),
    overtime:
      clock.now() - startedAt < maxDuration
        ? undefined
        : { reason: `maxDuration (${formatDuration(maxDuration)}) is over` },
  };
}

/** A process that resumes has its nodes out before it claims them, and one that died may have been about to open one. */
const isOutUnclaimed = ({ inTurn, record }: OtherHold): boolean =>
  (inTurn && isOut(record)) || (record.state === 'returning' && record.hold.kind === 'releasing');

function elsewhereOf({ terms, view, claims }: RunKit, { holdsOn }: Situation): Elsewhere {
  if (!terms.waitsForOthers || claims.owners.alive.length === 0) return NOBODY_ELSE;
  const turns = new Map<string, string>();
  for (const node of view.nodes.values()) {
    const run = claims.turnOn(node) ?? holdsOn(node.id).find(isOutUnclaimed)?.run;
    if (run !== undefined) turns.set(node.id, run);
  }
  return { turns, holderOf: ({ id }) => claims.holderOf('turn', id)?.run };
}

export function momentOf(use: MomentUses, memory: Memory): Moment {
  const { clock, reader, outcomes, targets, slots, returned, checks, canaries } = use;
  const situation = reader.current(outcomes.finished);
  const elsewhere = elsewhereOf(use, situation);
  const all = triage(situation);
  canaries.look(all.turnsPassed);
  const free = (node: NodeRef): boolean => !slots.has(node);
  // A turn that is ending has its result in the journal already, and must not be counted twice.
  const triaged = {
    ...all,
    resumed: all.resumed.filter(free),
    queue: all.queue.filter(free),
    done: all.done.filter(free),
    out: all.out.filter(({ record }) => !slots.taken.has(record.id) && !elsewhere.turns.has(record.id)),
  };
  const owed = approvalOwed(situation, triaged);
  return {
    ...memory,
    situation,
    triaged,
    line: inLine(situation, triaged),
    servicesOn: (nodes) => servicesOn(situation.snapshot, nodes),
    elsewhere,
    canariesProved: canaries.proved,
    approvalOwed: owed && awaitingApproval(situation.manifest, owed),
    date: clock.date(),
    ...whyPausing(use, memory),
    failingCheck: checks.failure,
    ownersObjection: (node) => use.consents.objectionTo(node),
    unprepared: hasAheadScripts(situation.manifest)
      ? triaged.queue.filter(
          (node) =>
            isDueAhead(situation, situation.progress.nodes.get(node.id)) && !runAtWorkOn(situation, elsewhere, node),
        )
      : [],
    harmed: [...returned.harmed.values()].map(({ node }) => node).filter(free),
    outdated: situation.manifest.policy.drains ? outdatedSystemJobs(situation.snapshot) : new Map(),
    inTurn: slots.inTurn,
    inSlot: [...slots.taken.values()],
    slotsResting: slots.resting,
    isRecovering: remembered((service) => targets.isRecovering(refOf(service))),
    targetOf: remembered((service) => targets.targetOf(refOf(service))?.healthy ?? 0),
    healthyCopies: remembered(healthyCopiesIn(situation.snapshot)),
  };
}
