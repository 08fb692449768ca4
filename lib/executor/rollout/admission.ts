// Which nodes may start. Pure: it puts the candidates to the rules, in order.
import type { Group, NodeRef } from '../../model/cluster';
import { isEmptying, isOut } from '../../model/node-record';
import { mostCopiesLeftFirst, servicesOn, type Service } from '../../planner/order';
import { formWaves, inLine } from '../../planner/waves';
import { isGeneral, type Objection } from './objection';
import { ADVISORY_RULES, batchWork, FIRM_RULES, type Candidate, type Moment } from './rules';

export interface Deferred {
  readonly node: NodeRef;
  readonly objection: Objection;
}

export interface Admission {
  readonly start: readonly NodeRef[];
  /** Those with the most copies left to move come first. After a general objection, later nodes are not asked. */
  readonly deferred: readonly Deferred[];
}

type Rules = typeof FIRM_RULES;
const ALL_RULES = [...FIRM_RULES, ...ADVISORY_RULES];

/** `moment.triaged` must leave out the nodes that are in their turn. */
export function admit(moment: Moment): Admission {
  return moment.situation.manifest.policy.strategy === 'waves' ? admitWave(moment, ALL_RULES) : admitEach(moment);
}

/** For when nothing is in flight and no waiting helps: the nodes start, and wait in their own steps, with a deadline. */
export function admitAnyway(moment: Moment, { node }: Deferred): readonly NodeRef[] {
  return moment.situation.manifest.policy.strategy === 'waves' ? admitWave(moment, FIRM_RULES).start : [node];
}

/** All of a wave or none, except that nodes which are out already are not kept out for the others' sake. */
function admitWave(moment: Moment, rules: Rules): Admission {
  const [wave] = formWaves(moment.situation, moment.triaged);
  // While the last wave is not over, all its nodes would get the same answer.
  const nodes = wave?.nodes.slice(0, moment.inSlot.length > 0 ? 1 : undefined) ?? [];
  const list = new Shortlist(moment, nodes);
  for (const node of nodes) list.consider(node, rules);
  if (list.deferred.length === 0) return { start: list.chosen, deferred: [] };
  const inGrace = list.deferred.some(({ objection }) => objection.until === 'grace');
  const goesOn = ({ id }: NodeRef): boolean => {
    const record = moment.situation.progress.nodes.get(id);
    const started = record?.state === 'running' || record?.state === 'returning' || record?.state === 'proving';
    return started || (isOut(record) && !inGrace);
  };
  return { start: list.chosen.filter(goesOn), deferred: list.deferred };
}

function admitEach(moment: Moment): Admission {
  const { situation, triaged } = moment;
  const isBegun = ({ id }: NodeRef): boolean => situation.progress.nodes.get(id)?.state === 'begun';
  const line = inLine(situation, triaged);
  const first = line.slice(0, 1);
  const early = new Shortlist(moment, [...triaged.resumed, ...first]);
  const resumed = [...triaged.resumed.filter((node) => !isBegun(node)), ...triaged.resumed.filter(isBegun)];
  for (const node of [...resumed, ...first]) early.consider(node, FIRM_RULES);
  // Ranking a large fleet is costly, and of no use while no node may start.
  const noneMayStart = early.deferred.some(({ node, objection }) => node === first[0] && isGeneral(objection));

  const valueOf = (node: NodeRef | undefined): string | undefined => node && situation.topology.get(node.id);
  const near = noneMayStart ? first : line.filter((node) => valueOf(node) === valueOf(line[0]));
  const list = new Shortlist(moment, [...resumed, ...near]);
  for (const node of resumed) if (list.consider(node, ALL_RULES)) list.reserved++;
  for (const node of mostCopiesLeftFirst(list.services, near)) {
    const objection = list.consider(node, ALL_RULES);
    if (objection && isGeneral(objection)) break;
  }
  // Batch work may never end on an open node, so those get their turn once no other is about to be ready.
  if (!list.deferred.some(({ objection }) => objection.until === 'recovered' || isGeneral(objection))) {
    const rules = ALL_RULES.filter((rule) => rule !== batchWork);
    for (const deferred of list.deferred.splice(0)) {
      if (deferred.objection.until === 'finished') list.consider(deferred.node, rules);
      else list.deferred.push(deferred);
    }
  }
  return { start: list.chosen, deferred: list.deferred };
}

/** Puts one node after another to the rules, and keeps what it has decided. */
class Shortlist {
  readonly chosen: NodeRef[] = [];
  readonly deferred: Deferred[] = [];
  readonly services: ReadonlyMap<string, Service[]>;
  reserved = 0;
  private readonly claims = new Map<Group, number>();

  constructor(
    private readonly moment: Moment,
    nodes: readonly NodeRef[],
  ) {
    const { snapshot, progress } = moment.situation;
    this.services = servicesOn(snapshot, nodes);
    const emptying = moment.inSlot.filter(({ id }) => isEmptying(progress.nodes.get(id)));
    for (const services of servicesOn(snapshot, emptying).values()) this.claim(services);
  }

  consider(node: NodeRef, rules: Rules): Objection | undefined {
    const { chosen, reserved, moment } = this;
    const services = this.services.get(node.id) ?? [];
    const record = moment.situation.progress.nodes.get(node.id);
    const candidate: Candidate = { node, record, services, chosen, reserved, claimed: this.claimed };
    for (const rule of rules) {
      const objection = rule(candidate, moment);
      if (!objection) continue;
      this.deferred.push({ node, objection });
      return objection;
    }
    chosen.push(node);
    this.claim(services);
    return undefined;
  }

  private readonly claimed = ({ group }: Service): number => this.claims.get(group) ?? 0;

  private claim(services: readonly Service[]): void {
    for (const service of services) this.claims.set(service.group, this.claimed(service) + 1);
  }
}
