import type { NodeRef } from '../../model/cluster';
import { warning } from '../../model/finding';
import type { Stage } from '../../model/node-record';
import { readOutputs } from '../../model/outputs';
import type { Kit } from '../kit';
import { SCRIPT_NAMES } from '../node-job/endings';

/** Call it before the stage's result is recorded: after a kill between the two, the stage is only read again. */
export async function keepOutputs(
  { records, reporter }: Kit,
  node: NodeRef,
  stage: Stage,
  file: Buffer | undefined,
): Promise<void> {
  const record = records.of(node);
  if (!record || !file?.length) return;
  const { outputs, faults } = readOutputs(file, records.outputsOf(record));
  await records.setOutputs(node, outputs);
  if (faults.length === 0) return;
  reporter.addFinding(
    warning({
      code: 'bad-output',
      subject: node.name,
      message: `a part of what ${SCRIPT_NAMES[stage]} wrote to MAINTENANCE_OUTPUT for ${node.name} is left out`,
      details: faults,
      remedy: 'write short lines such as kernel=6.1.0',
    }),
  );
}
