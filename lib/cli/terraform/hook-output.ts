// What a hook prints. Terraform has shown the plan already, so the hook repeats it only if it has changed.
import { Writable } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import type { RunEvent } from '../../model/events';
import { cannotRun, type Plan, type Review } from '../../model/plan';
import { findingList } from '../../report/findings';
import { render } from '../../report/lines';
import { verdictOf } from '../../report/plan-summary';
import { createOutput, type Output } from '../output';
import { redactAll } from '../secrets';

export interface HookOutput extends Output {
  /** Like `emit`, but of a plan that is as it was previewed it prints only the verdict and the warnings. */
  readonly emitAfter: (review: Review | undefined) => Output['emit'];
}

export function createHookOutput(streams: Record<'stdout' | 'stderr', NodeJS.WritableStream> = process): HookOutput {
  let muted = false;
  const stdout = new Writable({
    write(chunk: Buffer, _encoding, done): void {
      if (!muted) streams.stdout.write(chunk);
      done();
    },
  });
  const output = createOutput({ streams: { stdout, stderr: streams.stderr } });

  const emitAfter =
    (review: Review | undefined) =>
    (event: RunEvent): void => {
      if (event.type !== 'planned' || !isAsPreviewed(event.plan, review)) return output.emit(event);
      // The output still needs the event, to count the nodes.
      muted = true;
      output.emit(event);
      muted = false;
      const plan = redactAll(event.plan);
      stdout.write(`${render([`${plan.name}: ${verdictOf(plan)}`, ...findingList(plan.findings, 'refused')])}\n`);
    };
  return { ...output, emitAfter };
}

function isAsPreviewed(plan: Plan, review: Review | undefined): boolean {
  if (cannotRun(plan)) return false;
  const planned = plan.waves.flatMap((wave) => wave.nodes.map(({ id }) => id));
  const previewed = review?.nodes?.map(({ id }) => id);
  return isDeepStrictEqual(planned, previewed);
}
