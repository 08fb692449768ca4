// Which nodes a scale-in should take first, and which it may not take at all.
import { sum } from 'd3-array';
import { isSystem, type NodeRef } from '../model/cluster';
import { isRefusal } from '../model/finding';
import { holds, onlySteers } from '../model/node-record';
import type { SkippedNode } from '../model/plan';
import { serverOn } from '../model/quorum';
import { demandsOn } from './demands';
import { dataFindings } from './local-data';
import { openNodes } from './open-nodes';
import type { Situation } from './situation';
import { workOn } from './work-left';

export interface Candidate extends NodeRef {
  /** Without system jobs, which move nowhere. */
  readonly allocations: number;
}

/** The cheapest first. Room is not judged here, since that depends on which nodes go together. */
export function byEmptiness(
  situation: Situation,
  nodes: readonly NodeRef[],
): { candidates: Candidate[]; passedOver: SkippedNode[] } {
  const { snapshot, manifest } = situation;
  const open = new Set(openNodes(situation, false).map(({ id }) => id));
  const passedOver: SkippedNode[] = [];
  const costs = nodes.flatMap((node) => {
    const demands = demandsOn(snapshot, manifest.policy, [node]);
    const aboutData = demands.flatMap((demand) => dataFindings(situation, demand, false));
    const staying = demands.find(({ stays }) => stays);
    const reason =
      whyNotFree(situation, node, open) ??
      (staying && `${staying.key} has its data there, and would wait for it`) ??
      aboutData.find(isRefusal)?.message;
    if (reason) passedOver.push({ ...node, reason });
    const work = workOn(snapshot, manifest.policy, node).filter((each) => !isSystem(each));
    const cost = {
      losesData: Number(aboutData.some(({ code }) => code === 'disk-left-behind')),
      allocations: work.length,
      singletons: demands.filter(({ group }) => group.count === 1).length,
      memory: sum(work, ({ memory }) => memory),
    };
    return reason ? [] : [{ node, ...cost }];
  });
  costs.sort(
    (a, b) =>
      a.losesData - b.losesData || a.allocations - b.allocations || a.singletons - b.singletons || a.memory - b.memory,
  );
  return { candidates: costs.map(({ node, allocations }) => ({ ...node, allocations })), passedOver };
}

/** Whoever asked will remove the machine, so one that somebody else has closed is not taken for being empty. */
function whyNotFree(situation: Situation, { id }: NodeRef, open: ReadonlySet<string>): string | undefined {
  const { snapshot, progress, quorums, manifest } = situation;
  const node = snapshot.nodes.get(id);
  if (node?.status !== 'ready') return `it is ${node?.status ?? 'gone'}`;
  const other = situation.holdsOn(id).find(({ record, inTurn }) => inTurn || !onlySteers(record.hold));
  if (other) return `the run ${other.run} holds it`;
  if (holds(progress.nodes.get(id))) return `another drain named ${manifest.name} holds it`;
  if (!open.has(id)) return 'somebody else has closed it';
  const quorum = quorums.find((each) => serverOn(each, id));
  return quorum && `its machine has a ${quorum.system} server`;
}
