// Every task that we have ever started for a node claims it until it is known to have ended, whichever run, job or
// machine it came from. None is ever killed.
import { uniq } from 'es-toolkit';
import { isOfMaintenanceJob, jobKey, type JobRef, type NodeRef } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { attemptOf, type LocalProcess, type NodeRecord, type Script, STAGES } from '../../model/node-record';
import { formatTime } from '../../model/words';
import type { Kit } from '../kit';
import type { Waits } from '../waits';
import { scriptOf } from './parked-job';
import type { ParkedJobs } from './parked-jobs';
import type { TaskStates } from './task-states';

interface Uses extends Kit {
  readonly parkedJobs: ParkedJobs;
  readonly taskStates: TaskStates;
}

/** For the time that a script gets to end, and for clocks that differ. */
const MARGIN_MS = 60_000;
const POLL_MS = 1000;

/** One on another machine cannot be seen, so it counts as at work until its time is over. */
export function localAtWork(
  { machine, clock }: Pick<Kit, 'machine' | 'clock'>,
  record: NodeRecord | undefined,
): LocalProcess | undefined {
  const { local } = record ?? {};
  return local && (machine.isRunning(local) ?? clock.date() < local.until + MARGIN_MS) ? local : undefined;
}

export const describeLocal = ({ pid, host, until }: LocalProcess): string =>
  `process group ${pid} on ${host}, whose time is over at ${formatTime(until)}`;

export class TasksAtWork {
  constructor(private readonly use: Uses) {}

  /** What is at work for a node, apart from the job `except`. The journal and the node's allocations must be fresh. */
  async on(node: NodeRef, except?: JobRef): Promise<string | undefined> {
    const { view, journal, parkedJobs, taskStates } = this.use;
    const judged = new Set(except ? [jobKey(except)] : []);
    for (const run of journal.runs()) {
      const record = run.of(node);
      const local = localAtWork(this.use, record);
      if (local) return `a script of ${run.name} may still be at work: ${describeLocal(local)}`;
      if (!record?.parked || !attemptOf(record) || judged.has(jobKey(record.parked))) continue;
      if (await parkedJobs.isAtWork(record))
        return `a task of ${jobKey(record.parked)} is still at work, or awaits a pending shutdown`;
      judged.add(jobKey(record.parked));
    }
    // No record tells when a side task started, and `exec` keeps none at all.
    const others = view.allocationsOn(node.id).filter((each) => isOfMaintenanceJob(each) && !judged.has(each.job));
    for (const job of uniq(others.filter(({ group }) => !isStage(scriptOf(group))).map((each) => each.job))) {
      await view.refreshAllocationsOf(job);
      for (const allocation of view.allocationsOf(job))
        if (await taskStates.isAtWork(allocation)) return `a task of ${job} is still at work`;
    }
    return undefined;
  }

  /** Gives what is still at work after `ms`. */
  outwait(node: NodeRef, waits: Waits, ms: number, except?: JobRef): Promise<string | undefined> {
    const { clock, journal } = this.use;
    const since = clock.now();
    return waits.until({ subject: node.name, everyMs: POLL_MS, deadline: since + ms }, async () => {
      if (clock.now() - since >= POLL_MS) await journal.refresh();
      return this.on(node, except);
    });
  }
}

const isStage = (script: Script): boolean => STAGES.some((stage) => stage === script);

export const taskAtWork = ({ name }: NodeRef, why: string): Problem =>
  Problem.of({
    code: 'task-at-work',
    subject: name,
    message: `${name} is not free: ${why}`,
    remedy: 'let it end, or end it with `nomad job stop`; then run the same command again',
  });
