// The deploying machine, whose scripts outlive the processes that start them.
import type { LocalMachine } from '../../../../lib/executor/services';
import type { Link } from '../network';
import type { LocalAct } from '../state';
import type { World } from '../world';
import { asWritten, runShell } from './shell';

export function deployerFor(world: World, link: Link): LocalMachine {
  return {
    isRunning: ({ machine, pid }) => (machine === link.machine ? world.localProcesses.has(pid) : undefined),
    takeOutputs: async () => undefined,
    start: async ({ text: file, env, timeoutMs, onLine }) => {
      const text = asWritten(file);
      const pid = world.random.between(2, 2 ** 22) | 0;
      const node = world.store.nodes.get(env.MAINTENANCE_NODE_ID!);
      const stage = /^# (\w+)/.exec(text)?.[1] ?? 'job';
      const go = async () => {
        if (link.dead) return new Promise<never>(() => undefined);
        const act: LocalAct = { by: link.actor, node: node ?? world.node(env.MAINTENANCE_NODE_NAME!), stage };
        let ending: number | 'timeout' | undefined;
        const end = (how: number | 'timeout') => {
          if (ending !== undefined) return;
          ending = how;
          world.localProcesses.delete(pid);
          world.tell({ type: 'local-end', act: Object.assign(act, { outcome: how === 'timeout' ? 143 : how }) });
        };
        world.localProcesses.add(pid);
        world.localActs.push(act);
        world.tell({ type: 'local-start', act });
        const later = (ms: number, action: () => void) =>
          void world.time.after(ms, () => ending === undefined && action());
        later(timeoutMs, () => end('timeout'));
        runShell({ world, node: act.node, later, print: onLine }, world.scriptOn(act.node, stage) ?? text, end);
        while (ending === undefined) await link.sleep(250);
        return ending;
      };
      const process = { host: 'deployer', machine: link.machine, pid, folder: '/none', until: link.date() + timeoutMs };
      return { process, go, cancel: () => undefined };
    },
  };
}
