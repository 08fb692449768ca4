import { isReady, type NodeRef } from '../../model/cluster';
import type { AheadScript, Stage } from '../../model/node-record';
import { formatDuration } from '../../model/words';
import { runnable } from '../../scripts/strict';
import type { Kit } from '../kit';
import type { Waits } from '../waits';
import { type Ending, exited, SCRIPT_NAMES } from './endings';
import { environmentOf } from './hooks';
import type { NodeJob } from './node-job';
import type { AheadResult, OnLine, Runner, StageCall } from './runner';
import type { StageResult } from './stages';
import { describeLocal, localAtWork } from './tasks-at-work';

interface Uses extends Kit {
  readonly job: NodeJob;
  /** Whether a machine that a script may have destroyed is gone, or has a successor. */
  readonly seemsReplaced: (node: NodeRef) => Promise<boolean>;
}

const POLL_MS = 1000;

/** Runs scripts on the deploying machine. One that has begun is waited for, whatever stops the run. */
export class OnExecutor implements Runner {
  constructor(private readonly use: Uses) {}

  async awaitReady(node: NodeRef, stage: Stage, waits: Waits): Promise<() => boolean> {
    const { view, clock, job } = this.use;
    await this.outwaitEarlier(node, waits);
    // The job may have restarted the node.
    const deadline = clock.now() + (stage === 'verify' ? job.timeoutOf(stage) : 0);
    await waits.until({ subject: node.name, keys: [node.id], deadline, quiet: true }, () =>
      isReady(view.nodes.get(node.id)) ? undefined : 'it is not ready',
    );
    return () => true;
  }

  async runStage({ node, stage, resumed, onLine }: StageCall): Promise<StageResult> {
    const { machine, records, waits, job, seemsReplaced } = this.use;
    if (!resumed) return this.run(node, stage, onLine);
    const { local } = records.of(node) ?? {};
    const { replacedBy } = job.manifest.job;
    if (replacedBy) await this.outwaitEarlier(node, waits);
    const isReplaced = replacedBy && (await seemsReplaced(node));
    const outputs = local && (await machine.takeOutputs(local));
    if (isReplaced) return { is: 'passed', outputs };
    const message = `the process that ran ${SCRIPT_NAMES[stage]} has ended without its result`;
    return { is: 'unknown', message, atWork: localAtWork(this.use, records.of(node)) && true, outputs };
  }

  async runAhead(node: NodeRef, script: AheadScript, _resumed: boolean, onLine: OnLine): Promise<AheadResult> {
    this.use.waits.signal.throwIfAborted();
    return this.run(node, script, onLine);
  }

  private async outwaitEarlier(node: NodeRef, waits: Waits): Promise<void> {
    await waits.until({ subject: node.name, everyMs: POLL_MS }, () => {
      const local = localAtWork(this.use, this.use.records.of(node));
      return local && `an earlier script for it may still be at work: ${describeLocal(local)}`;
    });
  }

  private async run(
    node: NodeRef,
    script: Stage | AheadScript,
    onLine: OnLine,
  ): Promise<Ending & Pick<StageResult, 'outputs'>> {
    const { view, machine, records, claims, job } = this.use;
    const { job: spec } = job.manifest;
    const [task, text] = script === 'job' || script === 'reboot' ? ['script', spec.script] : [script, spec[script]];
    const timeoutMs = job.timeoutOf(script);
    const started = await machine.start({
      text: runnable(text ?? '', script === 'unless' ? script : undefined),
      env: { ...spec.env, ...(await environmentOf(view, records, node)) },
      timeoutMs,
      onLine: (line) => onLine(task, line),
    });
    try {
      await records.update(node, (record) => ({ ...record, local: started.process }));
      await claims.fence();
    } catch (error) {
      started.cancel();
      throw error;
    }
    const code = await started.go();
    const outputs = await machine.takeOutputs(started.process);
    // What records a pass also forgets the process, so that no crash comes between the two.
    if (code === 0) return { is: 'passed', outputs };
    const late = `${SCRIPT_NAMES[script]} did not end in ${formatDuration(timeoutMs)}`;
    if (code === 'timeout' && machine.isRunning(started.process))
      return { is: 'failed', message: `${late}, and a process of it cannot be stopped`, atWork: true, outputs };
    await records.update(node, (record) => ({ ...record, local: undefined }));
    return code === 'timeout'
      ? { is: 'failed', message: `${late}, and was stopped`, outputs }
      : { ...exited(SCRIPT_NAMES[script], code), outputs };
  }
}
