// What looks after a run in the background, from its start until its conclusion.
import type { View } from '../../cluster/view';
import type { CopyCounts } from '../workloads/copy-counts';
import type { Reopenings } from './reopenings';
import type { SignOfLife } from './sign-of-life';

interface Uses {
  readonly view: View;
  readonly reopenings: Reopenings;
  readonly signOfLife: SignOfLife;
  readonly copyCounts: CopyCounts;
  /** Only where jobs are parked. It ends with the run's waits. */
  readonly unparkSilentNodes?: () => Promise<void>;
}

export class Watches {
  private unparking?: Promise<void>;

  constructor(private readonly use: Uses) {}

  start(): void {
    const { view, reopenings, signOfLife, unparkSilentNodes } = this.use;
    view.onOpened = reopenings.closeAgain;
    signOfLife.keepUp();
    this.unparking = unparkSilentNodes?.();
  }

  /** Resolves when nothing changes the cluster in the background any more. */
  async end(): Promise<void> {
    const { view, reopenings, copyCounts } = this.use;
    view.onOpened = undefined;
    copyCounts.end();
    await Promise.all([reopenings.settled(), this.unparking]);
  }
}
