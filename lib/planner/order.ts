// The order of a continuous run. A group moves a few copies at a time, so the group with the most copies left to move
// decides how long the run takes, and its nodes go first.
import { groupOf, isBatch, isService, type Group, type Job, type NodeRef, type Snapshot } from '../model/cluster';
import { isListed } from './globs';
import type { Situation } from './situation';
import { surges } from './surging';
import type { Triage } from './triage';
import { formWaves, type Lineup } from './waves';
import { workOn } from './work-left';

/** One group, as the nodes in question share it. */
export interface Service {
  readonly job: Job;
  readonly group: Group;
  /** Its copies on those nodes. */
  left: number;
}

/** Each node's services, once for each copy. */
export function servicesOn(snapshot: Snapshot, nodes: readonly NodeRef[]): Map<string, Service[]> {
  const services = new Map<Group, Service>();
  const of = ({ id }: NodeRef): Service[] => {
    const found: Service[] = [];
    for (const allocation of snapshot.allocationsOn(id)) {
      const job = isService(allocation) && allocation.wanted ? snapshot.job(allocation.job) : undefined;
      const group = groupOf(job, allocation.group);
      if (!job || !group || job.stopped) continue;
      const service = services.get(group) ?? { job, group, left: 0 };
      if (service.left++ === 0) services.set(group, service);
      found.push(service);
    }
    return found;
  };
  return new Map(nodes.map((node) => [node.id, of(node)]));
}

/** Nodes that rank the same keep their order. */
export function mostCopiesLeftFirst(services: ReadonlyMap<string, Service[]>, nodes: readonly NodeRef[]): NodeRef[] {
  const chain = ({ id }: NodeRef): number =>
    (services.get(id) ?? []).reduce((most, { left, group }) => Math.max(most, left / (group.maxParallel || 1)), 0);
  return nodes
    .map((node) => ({ node, chain: chain(node) }))
    .sort((a, b) => b.chain - a.chain)
    .map(({ node }) => node);
}

/** The nodes that are expected to start together, one lot after another. The run decides anew as it goes. */
export function forecastOrder(situation: Situation, triaged: Triage): Generator<Lineup> {
  const { snapshot, manifest } = situation;
  const { policy } = manifest;
  const services = servicesOn(snapshot, policy.drains ? [...triaged.resumed, ...triaged.queue] : []);
  const of = ({ id }: NodeRef): Service[] => services.get(id) ?? [];
  const delayed = new Set(
    triaged.queue.filter(
      (node) =>
        workOn(snapshot, policy, node).some(isBatch) ||
        of(node).some(({ job }) => snapshot.deployment(job.key)?.active),
    ),
  );
  const atOnce = ({ job, group }: Service): number => {
    if (isListed(policy.allowUnplaced, job) || surges(policy, job, group)) return 1;
    return policy.force || isListed(policy.ignoreUnhealthy, job)
      ? Infinity
      : Math.min(group.maxParallel, group.count - 1);
  };
  let recovering = new Map<Service, number>();

  return formWaves(situation, triaged, (near, most) => {
    const taken = new Map<Service, number>();
    const picked: NodeRef[] = [];
    const mustWait = (node: NodeRef): boolean => of(node).some((each) => recovering.has(each));
    const ranked = mostCopiesLeftFirst(services, near);
    const tiers = [
      ranked.filter((node) => !delayed.has(node) && !mustWait(node)),
      ranked.filter((node) => !delayed.has(node) && mustWait(node)),
      ranked.filter((node) => delayed.has(node)),
    ];
    for (const node of tiers.flat()) {
      if (of(node).some((each) => taken.has(each) && (taken.get(each) ?? 0) >= atOnce(each))) continue;
      for (const each of of(node)) taken.set(each, (taken.get(each) ?? 0) + 1);
      if (picked.push(node) === most) break;
    }
    for (const [service, copies] of taken) service.left -= copies;
    if (policy.overlap) recovering = taken;
    return picked;
  });
}
