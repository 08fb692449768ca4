import pLimit from 'p-limit';
import type { Hooks } from '../../manifest/props';
import { childController, eachAtOnce } from '../../model/async';
import type { NodeRef } from '../../model/cluster';
import { warning } from '../../model/finding';
import { formatDuration } from '../../model/words';
import type { Run, Wave } from '../run';
import type { Session } from '../session';

const TIME_LIMIT_MS = 30 * 60_000;
const AT_ONCE = 8;
const queues = new WeakMap<Session, ReturnType<typeof pLimit>>();

export async function beforeDrain(run: Run, wave: Wave): Promise<void> {
  const { hooks } = run.manifest;
  const nodes = run.emptying(wave).filter((node) => {
    const record = run.record(node);
    return record?.beforeDrainOwed || (record?.state === 'begun' && !run.ranBeforeDrain.has(node.id));
  });
  if (hooks.afterReturn) await eachAtOnce(nodes, (node) => run.ledger.update(node, { hooked: true }));
  if (hooks.beforeDrain) run.step('hook', nodes);
  await eachAtOnce(nodes, async (node) => {
    const failure = await runHook(run, 'beforeDrain', node);
    run.ranBeforeDrain.add(node.id);
    if (failure) await run.failNode(node, { message: failure });
    else if (run.record(node)?.beforeDrainOwed) await run.ledger.update(node, { beforeDrainOwed: undefined });
  });
}

/** Runs the hook if it is owed. Gives what went wrong, if anything did. */
export async function afterReturn(session: Session, node: NodeRef): Promise<string | undefined> {
  if (!session.record(node)?.hooked) return undefined;
  if (!session.hooks) {
    const message = `the hook afterReturn was not run for ${node.name}, since only its manifest has the command`;
    const remedy = 'run it by hand, and next time give the manifest with --source';
    session.addFinding(warning({ code: 'hook-not-run', subject: node.name, message, remedy }));
  }
  const failure = await runHook(session, 'afterReturn', node);
  if (!failure) await session.ledger.update(node, { hooked: undefined });
  return failure;
}

/** For a node that goes back whatever the hook says. */
export async function afterReturnOrWarn(session: Session, node: NodeRef): Promise<void> {
  const failure = await afterReturn(session, node);
  if (failure)
    session.addFinding(warning({ code: 'hook-failed', subject: node.name, message: `${node.name}: ${failure}` }));
}

async function runHook(session: Session, hook: keyof Hooks, ref: NodeRef): Promise<string | undefined> {
  const command = session.hooks?.[hook];
  if (!command) return undefined;
  const queue = queues.get(session) ?? pLimit(AT_ONCE);
  queues.set(session, queue);
  return queue(async () => {
    const { signal } = session;
    signal.throwIfAborted();
    const node = await session.view.refreshNode(ref.id);
    const env = {
      MAINTENANCE_NAME: session.name,
      MAINTENANCE_REVISION: session.ledger.run?.revision ?? '',
      MAINTENANCE_NODE_ID: ref.id,
      MAINTENANCE_NODE_NAME: node?.name ?? ref.name,
      MAINTENANCE_NODE_ADDRESS: node?.address ?? '',
      MAINTENANCE_NODE_DATACENTER: node?.datacenter ?? '',
      MAINTENANCE_NODE_POOL: node?.pool ?? '',
      MAINTENANCE_NODE_CLASS: node?.nodeClass ?? '',
      MAINTENANCE_NODE_META: JSON.stringify(node?.Meta ?? {}),
      MAINTENANCE_NODE_ATTRIBUTES: JSON.stringify(node?.Attributes ?? {}),
    };
    await session.lease.fence();
    const limit = childController(signal);
    void session.clock.sleep(TIME_LIMIT_MS, limit.signal).then(() => limit.abort());
    const onLine = (line: string): void =>
      session.emit({ type: 'log', node: { id: ref.id, name: ref.name }, task: hook, line });
    const code = await session.services.runHook({ command, env, signal: limit.signal, onLine });
    const timedOut = limit.signal.aborted;
    limit.abort();
    if (code === 0) return undefined;
    signal.throwIfAborted();
    if (timedOut) return `the hook ${hook} did not end in ${formatDuration(TIME_LIMIT_MS)}`;
    return `the hook ${hook} exited with code ${code}`;
  });
}
