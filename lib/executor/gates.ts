// The variables that hold a parked job's tasks back.
import type { JobDocument } from '../clients/job-document';
import type { Place } from '../clients/variables';
import { eachAtOnce } from '../model/async';
import type { JobRef } from '../model/cluster';
import type { Stage } from '../model/progress';
import { gateOf, isPoststop, stageOf } from './parked-job';
import type { Session } from './session';

export interface Gate {
  readonly stage: Stage;
  readonly group: string;
  readonly task: string;
  readonly sidecar: boolean;
  readonly place: Place;
}

export function gatesOf(ref: JobRef, job: JobDocument | undefined): Gate[] {
  return (job?.TaskGroups ?? []).flatMap(({ Name: group, Tasks }) =>
    Tasks.filter((task) => !isPoststop(task)).map(({ Name: task, Lifecycle }) => ({
      stage: stageOf(group),
      group,
      task,
      sidecar: Boolean(Lifecycle?.Sidecar),
      place: gateOf(ref, group, task),
    })),
  );
}

export async function openGates({ nomad }: Session, gates: readonly Gate[]): Promise<void> {
  await eachAtOnce(gates, ({ place }) => nomad.variables.write(place, { open: 'true' }));
}

export async function closeGates({ nomad }: Session, gates: readonly Gate[]): Promise<void> {
  await eachAtOnce(gates, ({ place }) => nomad.variables.remove(place));
}

export async function readGates({ nomad }: Session, ref: JobRef): Promise<Gate[]> {
  return gatesOf(ref, await nomad.job(ref));
}
