// The variables that hold a parked job's tasks back.
import type { JobDocument } from '../../clients/job-document';
import type { Place, Variables } from '../../clients/variables';
import { eachAtOnce } from '../../model/async';
import type { JobRef } from '../../model/cluster';
import type { Stage } from '../../model/node-record';
import { gateOf, isPoststop, stageOf } from './parked-job';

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

export class Gates {
  /** Closed by this process after their tasks had started, so nobody opens them again. */
  private readonly spent = new Set<string>();

  constructor(private readonly variables: Variables) {}

  async open(gates: readonly Gate[]): Promise<void> {
    for (const { place } of gates) this.spent.delete(place.path);
    await eachAtOnce(gates, ({ place }) => this.variables.write(place, { open: 'true' }));
  }

  async closeBehind(gate: Gate): Promise<void> {
    await this.variables.remove(gate.place);
    this.spent.add(gate.place.path);
  }

  async close(gates: readonly Gate[]): Promise<void> {
    const open = gates.filter(({ place }) => !this.spent.delete(place.path));
    await eachAtOnce(open, ({ place }) => this.variables.remove(place));
  }

  async anyOpen(gates: readonly Gate[]): Promise<boolean> {
    return (await Promise.all(gates.map(({ place }) => this.variables.read(place)))).some(Boolean);
  }
}
