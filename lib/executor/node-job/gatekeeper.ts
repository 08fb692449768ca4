import type { JobRef } from '../../model/cluster';
import type { Kit } from '../kit';
import { hasStarted, wasCutOff } from './endings';
import type { Gate, Gates } from './gates';
import { isWrapped } from './parked-job';
import type { TaskStates } from './task-states';

interface Uses extends Kit {
  readonly gates: Gates;
  readonly taskStates: TaskStates;
}

const REOPENED_FOR_MS = 5000;

/** Keeps each gate open no longer than it must be, since a task whose gate is open starts again after a reboot. */
export class Gatekeeper {
  /** When to close each open gate, given that its task has started. */
  private readonly closeAt = new Map<Gate, number>();
  private readonly restarts = new Set<string>();
  /** The reboot's own gate stays open: its task must start again, to read the new boot ID. */
  private readonly tended: readonly Gate[];

  constructor(
    private readonly use: Uses,
    private readonly parked: JobRef,
    private readonly gates: readonly Gate[],
  ) {
    this.tended = gates.filter((gate) => gate.stage !== 'reboot');
  }

  open(bootId?: string): Promise<void> {
    for (const gate of this.tended) this.closeAt.set(gate, 0);
    const due = (gate: Gate): boolean => gate.stage === 'reboot' || this.use.taskStates.isGated(this.parked, [gate]);
    return this.use.gates.open(this.gates.filter(due), bootId);
  }

  async tend(): Promise<void> {
    const { clock, gates, taskStates } = this.use;
    for (const gate of this.tended) {
      const task = taskStates.taskOf(this.parked, gate);
      if (!task || !hasStarted(task)) continue;
      // After its agent has restarted, a task runs on, but Nomad collects its exit only once it is past the gate again.
      const stalled = !isWrapped(gate.group) && task.events.at(-1)?.type === 'Template' && !wasCutOff(task);
      const history = stalled && `${gate.place.path} ${JSON.stringify(task.events)}`;
      if (history && !this.restarts.has(history)) {
        this.restarts.add(history);
        this.closeAt.set(gate, clock.now() + REOPENED_FOR_MS);
        await gates.open([gate]);
      } else if (clock.now() >= (this.closeAt.get(gate) ?? Infinity)) {
        await gates.closeBehind(gate);
        this.closeAt.delete(gate);
      }
    }
  }
}
