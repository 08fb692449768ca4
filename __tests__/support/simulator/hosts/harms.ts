// What a bad patch does to a machine.
import { commitNode } from '../nomad/nodes';
import { evaluateNode } from '../nomad/scheduler';
import { checksOf } from '../spec';
import type { Alloc, Node } from '../state';
import type { World } from '../world';
import { isPassing, setSick } from './health';
import { powerOff, powerOn } from './machine';
import { exit } from './programs';

/** Nomad looks at each driver this often. */
const FINGERPRINT_MS = 30_000;

/** The servers hear of it at the agent's next look, or at its next start. */
export function setDocker(world: World, node: Node, works: boolean): void {
  node.host.docker = works;
  world.note(`Docker on ${node.name} ${works ? 'works' : 'is broken'}`);
  if (!works) world.tell({ type: 'loss', node, of: 'docker' });
  if (!works) for (const alloc of node.host.runs) if (needsDocker(alloc)) crash(world, alloc);
  world.time.after(world.random.between(1000, FINGERPRINT_MS), () => {
    if (node.host.agent !== 'up' || node.docker === node.host.docker) return;
    node.docker = node.host.docker;
    commitNode(world, 'NodeRegistration', node);
    evaluateNode(world, node);
  });
}

export const needsDocker = ({ group }: Alloc): boolean => group.Tasks.some((task) => task.Driver === 'docker');

export function crash(world: World, alloc: Alloc): void {
  for (const task of alloc.local.tasks) exit(world, alloc, task, 1);
}

/** At the worst moment: each check has only just run. */
function breakServices(world: World, node: Node): void {
  for (const alloc of node.host.runs) {
    const intervals = checksOf(alloc.group).map(({ intervalMs }) => intervalMs);
    if (alloc.spec.Type !== 'service' || intervals.length === 0 || !isPassing(alloc)) continue;
    setSick(world, alloc, true);
    alloc.local.brokeAt = alloc.local.showsAt = world.time.now + Math.min(...intervals);
    world.tell({ type: 'broken', alloc });
  }
}

/** Takes back whatever a patch has broken. */
export function mend(world: World, node: Node): void {
  node.host.systemJobsLastMs = undefined;
  for (const alloc of node.host.runs) if (alloc.local.showsAt) setSick(world, alloc, false);
  if (node.host.docker === false) setDocker(world, node, true);
  powerOn(world, node);
}

/** The commands of a script that do harm: `break docker`, `break system-jobs` and `break power`, each after some seconds, and `break services`. */
export function harm(world: World, node: Node, what: string, seconds: number): void {
  if (what === 'system-jobs') node.host.systemJobsLastMs = seconds * 1000;
  else if (what === 'docker') world.time.after(seconds * 1000, () => node.host.docker && setDocker(world, node, false));
  else if (what === 'services') breakServices(world, node);
  else if (what === 'power') world.time.after(seconds * 1000, () => powerOff(world, node));
  else throw new Error(`A patch cannot break ${what}`);
}
