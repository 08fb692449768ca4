// The variables that hold a parked job's tasks back.
import { isPoststop, type JobDocument, type TaskDocument } from '../../clients/job-document';
import type { Place, Variables } from '../../clients/variables';
import { eachAtOnce } from '../../model/async';
import type { JobRef } from '../../model/cluster';
import type { Script } from '../../model/node-record';
import { WAITING_GROUP } from './first-in-line';
import { BOOT_BEFORE, gatePlaceOf, scriptOf } from './parked-job';

export interface Gate {
  readonly stage: Script;
  readonly group: string;
  readonly task: string;
  readonly sidecar: boolean;
  /** It has no lifecycle hook. */
  readonly main: boolean;
  /** Its task waits for the boot ID in the variable before it reboots. */
  readonly asksForBoot: boolean;
  readonly place: Place;
}

/**
 * The one place that tells wrappers apart. A job parked under journal format 1 may have a reboot that keeps the boot ID
 * on the node and acts as soon as its gate opens. A parked job never changes, so that shows only in the job itself.
 */
const asksForBoot = (task: TaskDocument): boolean =>
  (task.Templates ?? []).some((template) => template.DestPath === BOOT_BEFORE);

/** The gate whose task does nothing, even if it has started, until a boot ID is on record. */
export const heldForBootId = (gates: readonly Gate[], recorded: string | undefined): Gate | undefined =>
  recorded === undefined ? gates.find((gate) => gate.asksForBoot) : undefined;

export function gatesOf(ref: JobRef, job: JobDocument | undefined): Gate[] {
  return (job?.TaskGroups ?? []).flatMap(({ Name: group, Tasks }) =>
    Tasks.filter((task) => !isPoststop(task) && group !== WAITING_GROUP).map((task) => ({
      stage: scriptOf(group),
      group,
      task: task.Name,
      sidecar: Boolean(task.Lifecycle?.Sidecar),
      main: !task.Lifecycle,
      asksForBoot: asksForBoot(task),
      place: gatePlaceOf(ref, group, task.Name),
    })),
  );
}

export class Gates {
  /** Closed by this process after their tasks had started, so nobody opens them again. */
  private readonly spent = new Set<string>();

  constructor(private readonly variables: Variables) {}

  async open(gates: readonly Gate[], boot?: string): Promise<void> {
    for (const { place } of gates) this.spent.delete(place.path);
    await eachAtOnce(gates, ({ place }) => this.variables.write(place, { open: 'true', ...(boot && { boot }) }));
  }

  async closeBehind(gate: Gate): Promise<void> {
    await this.variables.remove(gate.place);
    this.spent.add(gate.place.path);
  }

  async close(gates: readonly Gate[]): Promise<void> {
    const open = gates.filter(({ place }) => !this.spent.delete(place.path));
    await eachAtOnce(open, ({ place }) => this.variables.remove(place));
  }

  /** Whether a reboot's gate is open, and its task has yet to be told the boot ID. */
  async awaitsBootId(gates: readonly Gate[]): Promise<boolean> {
    const gate = gates.find((each) => each.asksForBoot);
    const variable = gate && (await this.variables.read(gate.place));
    return variable !== undefined && !variable.items.boot;
  }

  async anyOpen(gates: readonly Gate[]): Promise<boolean> {
    return (await Promise.all(gates.map(({ place }) => this.variables.read(place)))).some(Boolean);
  }
}
