// The user's commands that run on this machine.
import pLimit from 'p-limit';
import type { View } from '../../cluster/view';
import type { RunRecords } from '../../journal/run-records';
import type { Hooks } from '../../manifest/props';
import { childController } from '../../model/async';
import type { NodeRef } from '../../model/cluster';
import { warning } from '../../model/finding';
import { isInFlight } from '../../model/node-record';
import { command } from '../../model/shell';
import { formatDuration } from '../../model/words';
import type { Kit } from '../kit';
import type { Services } from '../services';

interface Uses extends Kit {
  /** Known where a manifest is at hand. */
  readonly commands?: Hooks;
  readonly runHook: Services['runHook'];
}

const TIME_LIMIT_MS = 30 * 60_000;
const AT_ONCE = 8;

/** Each method gives what went wrong, if anything did. */
export class HookRunner {
  private readonly queue = pLimit(AT_ONCE);

  constructor(private readonly use: Uses) {}

  async beforeDrain(node: NodeRef): Promise<string | undefined> {
    const { commands, records, reporter } = this.use;
    if (commands?.afterReturn) await records.update(node, (record) => ({ ...record, afterReturnOwed: true }));
    if (commands?.beforeDrain) reporter.step('hook', [node]);
    return this.run('beforeDrain', node);
  }

  /** Runs it only if it is owed. */
  async afterReturn(node: NodeRef): Promise<string | undefined> {
    const { commands, records, reporter } = this.use;
    if (!records.of(node)?.afterReturnOwed) return undefined;
    if (!commands) {
      const message = `the hook afterReturn has yet to run for ${node.name}, since only its manifest has the command`;
      const remedy = `apply or deploy the run again, or run \`${command('release', records.name, node.name)}\` with its manifest as --source`;
      return void reporter.addFinding(warning({ code: 'hook-not-run', subject: node.name, message, remedy }));
    }
    if (commands.afterReturn && isInFlight(records.of(node))) reporter.step('after-return', [node]);
    const failure = await this.run('afterReturn', node);
    if (!failure) await records.update(node, (record) => ({ ...record, afterReturnOwed: undefined }));
    return failure;
  }

  /** For a node that goes back whatever the hook says. */
  async afterReturnOrWarn(node: NodeRef): Promise<void> {
    const failure = await this.afterReturn(node);
    const message = `${node.name}: ${failure}`;
    if (failure) this.use.reporter.addFinding(warning({ code: 'hook-failed', subject: node.name, message }));
  }

  private async run(hook: keyof Hooks, { id, name }: NodeRef): Promise<string | undefined> {
    const { commands, clock, claims, reporter, waits, runHook } = this.use;
    const script = commands?.[hook];
    if (!script) return undefined;
    return this.queue(async () => {
      const { signal } = waits;
      signal.throwIfAborted();
      const env = await environmentOf(this.use.view, this.use.records, { id, name });
      await claims.fence();
      const limit = childController(signal);
      void clock.sleep(TIME_LIMIT_MS, limit.signal).then(() => limit.abort());
      const onLine = (line: string): void => reporter.emit({ type: 'log', node: { id, name }, task: hook, line });
      const code = await runHook({ command: script, env, signal: limit.signal, onLine });
      const timedOut = limit.signal.aborted;
      limit.abort();
      if (code === 0) return undefined;
      signal.throwIfAborted();
      if (timedOut) return `the hook ${hook} did not end in ${formatDuration(TIME_LIMIT_MS)}`;
      return `the hook ${hook} exited with code ${code}`;
    });
  }
}

/** All that a command on the deploying machine learns of its node. */
export async function environmentOf(view: View, records: RunRecords, ref: NodeRef): Promise<Record<string, string>> {
  const node = await view.refreshNode(ref.id);
  return {
    MAINTENANCE_NAME: records.name,
    MAINTENANCE_REVISION: records.run?.revision ?? '',
    MAINTENANCE_NODE_ID: ref.id,
    MAINTENANCE_NODE_NAME: node?.name ?? ref.name,
    MAINTENANCE_NODE_ADDRESS: node?.address ?? '',
    MAINTENANCE_NODE_DATACENTER: node?.datacenter ?? '',
    MAINTENANCE_NODE_POOL: node?.pool ?? '',
    MAINTENANCE_NODE_CLASS: node?.nodeClass ?? '',
    MAINTENANCE_NODE_META: JSON.stringify(node?.Meta ?? {}),
    MAINTENANCE_NODE_ATTRIBUTES: JSON.stringify(node?.Attributes ?? {}),
  };
}
