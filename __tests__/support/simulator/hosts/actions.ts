// A job's actions, as a WebSocket to `/v1/job/JOB/action` runs them.
import type { Closing } from '../../../../lib/clients/transport';
import type { ActionRun, Actor } from '../state';
import type { World } from '../world';

export interface ActionAnswer {
  /** @default 0 */
  readonly code?: number;
  readonly output?: string;
  /** With `Infinity` it hangs. @default 100 */
  readonly ms?: number;
}

export interface Socket {
  send(frame: unknown): void;
  close(closing: Closing): void;
}

const DROPPED = { code: 1006, reason: '' };

/** The command goes on whether or not anybody still listens. */
export function runAction(world: World, query: URLSearchParams, by: Actor, socket: Socket): void {
  const fail = (reason: string, code = 1011): void => socket.close({ code, reason });
  const [id, name] = [query.get('allocID') ?? '', query.get('action') ?? ''];
  const alloc = world.store.allocs.get(id);
  if (!alloc) return fail(`Unknown allocation "${id}"`, 1008);
  if (world.denied.has('alloc-exec')) return fail('Permission denied');
  const { host } = alloc.node;
  if (host.agent === 'frozen') return;
  if (host.agent === 'down') return fail('No path to node');
  const spec = alloc.group.Tasks.find(({ Name }) => Name === query.get('task'));
  if (!spec?.Actions?.some(({ Name }) => Name === name)) return fail(`action ${name} not found`, 1008);
  const task = alloc.local.tasks.find((each) => each.spec.Name === spec.Name);
  const process = task?.process;
  if (!process) return fail(`task "${spec.Name}" is not running`, 1008);

  const { code = 0, output, ms = 100 } = world.actionOn(alloc, name) ?? {};
  const run: ActionRun = { alloc, name, by, startedAt: world.time.now };
  world.actions.push(run);
  world.tell({ type: 'action-start', run });
  if (output) socket.send({ stdout: { data: Buffer.from(output).toString('base64') } });
  world.time.after(ms, () => {
    const outcome = task.process === process ? code : 'cut off';
    world.tell({ type: 'action-end', run: Object.assign(run, { outcome, endedAt: world.time.now }) });
    if (outcome !== 'cut off' && host.agent === 'up')
      socket.send({ exited: true, result: code ? { exit_code: code } : {} });
    socket.close(DROPPED);
  });
}
