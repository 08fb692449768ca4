// A node can give a static port once for each address of its host network, and only its details list those.
import { min, sum } from 'd3-array';
import { uniqBy } from 'es-toolkit';
import { eachAtOnce } from '../../model/async';
import type { Demand, Node } from '../../model/cluster';
import type { DraftWave } from '../../planner/draft';
import { suitsNode } from '../../planner/places';
import type { Kit } from '../kit';

type Uses = Pick<Kit, 'nomad' | 'view'>;

/** A group that more nodes suit is left to the scheduler. */
const MOST_NODES_READ = 200;

/** The keys of the groups whose own copies leave too few ports for any one node to be emptied. */
export async function outOfPorts(use: Uses, waves: readonly DraftWave[]): Promise<Set<string>> {
  const fixed = waves.flatMap(({ demands }) => demands.filter(({ group }) => group.staticPortsOn?.length));
  const keys = new Set<string>();
  for (const demand of uniqBy(fixed, ({ key }) => key)) if (await lacksPorts(use, demand)) keys.add(demand.key);
  return keys;
}

async function lacksPorts({ nomad, view }: Uses, demand: Demand): Promise<boolean> {
  const { count, staticPortsOn = [] } = demand.group;
  const suited: Node[] = [];
  for (const node of view.nodes.values())
    if (suitsNode(view, demand, node) && suited.push(node) > Math.min(count, MOST_NODES_READ)) return false;
  const places = await eachAtOnce(suited, async ({ id }) => {
    const { hostNetworks = [] } = (await nomad.node(id)) ?? {};
    return min(staticPortsOn, (name) => hostNetworks.filter((each) => each === name).length) || 1;
  });
  return count > sum(places) - (min(places) ?? 0);
}
