import { isCaughtUp } from '../nomad/servers';
import type { Fact, Node } from '../state';
import type { World } from '../world';
import type { Watch } from './rules';

/** Servers: one host at a time, and only while the others keep a majority. */
export function checkQuorum(watch: Watch, world: World): (fact: Fact) => void {
  const lostAt = new Map<Node, number>();
  return (fact) => {
    if (fact.type === 'loss' && fact.of !== 'docker') lostAt.set(fact.node, watch.now());
    if (fact.type !== 'act-start' || !fact.act.node.host.server || !['job', 'reboot', 'fetch'].includes(fact.act.stage))
      return;
    const { node, alloc } = fact.act;
    const others = world.servers.filter((other) => other !== node);
    const opener = watch.openerOf(alloc);
    const known = opener ? watch.knownUntil(opener) - world.delays.report[1] : 0;
    const isAtWork = ({ host }: Node): boolean =>
      [...host.runs].some(({ local }) => local.tasks.some((task) => task.process?.act));
    const busy = others.find(
      (other) => isAtWork(other) && world.acts.findLast((act) => act.node === other)!.startedAt > watch.now() - 60_000,
    );
    const away = others.filter((other) => !isCaughtUp(world, other) && (lostAt.get(other) ?? 0) < known);
    if (busy) watch.report('servers', `tasks run on the servers ${node.name} and ${busy.name} at once`);
    else if (away.length > 0 && others.length - away.length <= world.servers.length / 2) {
      watch.report('servers', `a task starts on the server ${node.name} while ${away[0]!.name} is no healthy voter`);
    }
  };
}
