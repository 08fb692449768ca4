// The few commands that scripts may use in the simulator.
import type { Node } from '../state';
import type { World } from '../world';
import { harm } from './harms';
import { powerOff, reboot, restartAgent, scheduleReboot } from './machine';

interface Shell {
  readonly world: World;
  /** The node that the commands act on. */
  readonly node: Node;
  readonly print: (line: string) => void;
  readonly later: (ms: number, action: () => void) => void;
}

/** `unless` and `when` come inside a program that checks them, which only a real shell can run. */
export const asWritten = (file: string): string =>
  /^_nm_written='((?:[^']|'\\'')*)'$/m.exec(file)?.[1]?.replaceAll(`'\\''`, `'`) ?? file;

/** Runs commands that are separated by `;` or line ends, and stops at the first that fails. */
export function runShell({ world, node, print, later }: Shell, script: string, done: (code: number) => void): void {
  const commands = script.split(/[;\n]/).map((line) => line.trim());
  const step = (): void => {
    const command = commands.shift();
    if (command === undefined) return done(0);
    const [word, ...rest] = command.split(' ');
    if (word === 'exit' || word === 'false') return done(Number(rest[0] ?? 1));
    if (word === 'has-meta' && !(rest[0]! in node.meta)) return done(1);
    if (word === 'echo') print(rest.join(' '));
    else if (word !== 'sleep' && word !== 'has-meta') instantly(world, node, command);
    later(word === 'sleep' ? Number(rest[0]) * 1000 : 1, step);
  };
  step();
}

/** As an autoscaling group does: the machine goes, and one like it comes up a little later. */
function terminateMachine(world: World, node: Node, seconds: number): void {
  if (node.host.destroyed) return;
  node.host.destroyed = true;
  powerOff(world, node);
  const { name, meta, cpu, memory, host } = node;
  world.time.after(seconds * 1000, () =>
    world.addNode({ name: `${name}-new`, meta, cpu, memory, docker: host.docker !== undefined }),
  );
}

function instantly(world: World, node: Node, command: string): void {
  const meta = /^nomad node meta apply (\S+)=(\S+)$/.exec(command);
  if (meta) world.setMeta(node, { [meta[1]!]: meta[2]! });
  else if (command.startsWith('break ')) harm(world, node, command.split(' ')[1]!, Number(command.split(' ')[2] ?? 0));
  else if (command.startsWith('terminate ')) terminateMachine(world, node, Number(command.split(' ')[1]));
  else if (command === 'systemctl reboot') reboot(world, node);
  // A program that the plan cannot see into. It takes the seconds until the shutdown begins.
  else if (command.startsWith('install-kernel ')) scheduleReboot(world, node, Number(command.split(' ')[1]) * 1000);
  else if (command === 'systemctl restart nomad') restartAgent(world, node);
  else if (command !== '' && command !== 'true' && !command.startsWith('#')) {
    throw new Error(`The simulator's shell has no command "${command}"`);
  }
}
