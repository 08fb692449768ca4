// Which nodes may start. Pure: it puts the candidates to the rules, in order.
import { partition } from 'es-toolkit';
import type { Group, NodeRef } from '../../model/cluster';
import { isEmptying } from '../../model/node-record';
import { harmedFirst, mostCopiesLeftFirst, type Service, servicesOn } from '../../planner/order';
import { setKeyOf } from '../sets';
import { isGeneral, type Moment, type Objection } from './moment';
import { batchWork, type Candidate, type Rule, rulesOf } from './rules';

export interface Deferred {
  readonly node: NodeRef;
  readonly objection: Objection;
}

export interface Admission {
  readonly start: readonly NodeRef[];
  /** Those with the most copies left to move come first. After a general objection, later nodes are not asked. */
  readonly deferred: readonly Deferred[];
}

export function admit(moment: Moment): Admission {
  const { situation, triaged, line } = moment;
  const { firm, advisory } = rulesOf(situation.manifest.policy);
  const all = [...firm, ...advisory];
  const isBegun = ({ id }: NodeRef): boolean => situation.progress.nodes.get(id)?.state === 'begun';
  const resumed = partition(triaged.resumed, (node) => !isBegun(node)).flat();
  const first = line.slice(0, 1);
  const early = new Shortlist(moment, [...resumed, ...first]);
  for (const node of [...resumed, ...first]) early.consider(node, firm);
  // Ranking a large fleet is costly, and of no use while no node may start.
  const noneMayStart = early.deferred.some(({ node, objection }) => node === first[0] && isGeneral(objection));
  const valueOf = (node: NodeRef | undefined): string | undefined => node && situation.topology.get(node.id);
  const near = noneMayStart ? first : line.filter((node) => valueOf(node) === valueOf(line[0]));
  const list = new Shortlist(moment, [...resumed, ...near]);

  for (const node of resumed) if (list.consider(node, all) && !moment.elsewhere.turns.has(node.id)) list.reserved++;
  const ranked = advisory.length > 0 ? mostCopiesLeftFirst(list.services, near) : near;
  for (const node of harmedFirst(situation, ranked)) {
    const objection = list.consider(node, all);
    if (objection && isGeneral(objection)) break;
  }
  // Batch work may never end on an open node, so those get their turn once no other is about to be ready.
  if (!list.deferred.some(({ objection }) => objection.until === 'recovered' || isGeneral(objection))) {
    const rules = all.filter((rule) => rule !== batchWork);
    for (const deferred of list.deferred.splice(0)) {
      if (deferred.objection.until === 'finished') list.consider(deferred.node, rules);
      else list.deferred.push(deferred);
    }
  }
  return { start: list.chosen, deferred: list.deferred };
}

/** For when nothing is in flight and no waiting helps: this node starts, and waits in its own steps, with a deadline. */
export function admitAnyway(deferred: readonly Deferred[]): NodeRef | undefined {
  const first = (...kinds: Objection['until'][]): Deferred | undefined =>
    deferred.find(({ objection }) => kinds.includes(objection.until));
  return (first('deployed') ?? first('mended', 'finished', 'recovered'))?.node;
}

/** Puts one node after another to the rules, and keeps what it has decided. */
class Shortlist {
  readonly chosen: NodeRef[] = [];
  readonly deferred: Deferred[] = [];
  readonly services: ReadonlyMap<string, Service[]>;
  reserved = 0;
  private readonly outElsewhere: number;
  private readonly claims = new Map<Group | string, number>();

  constructor(
    private readonly moment: Moment,
    nodes: readonly NodeRef[],
  ) {
    const { snapshot, progress, matched, manifest } = moment.situation;
    const { turns } = moment.elsewhere;
    const emptying = [
      ...moment.inSlot.filter(({ id }) => isEmptying(progress.nodes.get(id))),
      ...[...turns.keys()].flatMap((id) => snapshot.nodes.get(id) ?? []),
    ];
    this.services = manifest.policy.drains ? moment.servicesOn(nodes) : new Map();
    this.outElsewhere = turns.size > 0 ? matched.filter(({ id }) => turns.has(id)).length : 0;
    for (const services of servicesOn(snapshot, emptying).values()) this.claim(services);
  }

  consider(node: NodeRef, rules: readonly Rule[]): Objection | undefined {
    const { chosen, reserved, outElsewhere, moment } = this;
    const services = this.services.get(node.id) ?? [];
    const record = moment.situation.progress.nodes.get(node.id);
    const candidate: Candidate = { node, record, services, chosen, reserved, outElsewhere, claimed: this.claimed };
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

  private readonly claimed = (service: Service): number => this.claims.get(this.keyOf(service)) ?? 0;

  private keyOf(service: Service): Group | string {
    return setKeyOf(this.moment.situation.manifest.policy, service) ?? service.group;
  }

  private claim(services: readonly Service[]): void {
    for (const service of services) this.claims.set(this.keyOf(service), this.claimed(service) + 1);
  }
}
