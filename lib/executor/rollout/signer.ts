import type { RunRecords } from '../../journal/run-records';
import { allOf } from '../../model/async';
import type { Actor } from '../../model/progress';
import type { Archive } from '../archive';
import type { Reporter } from '../reporter';
import type { RunSpec } from '../run-spec';
import type { Services } from '../services';
import { signatureOf } from '../signature';

interface Uses extends Pick<Services, 'nomad' | 'clock' | 'who'> {
  readonly spec: RunSpec;
  readonly records: RunRecords;
  readonly reporter: Reporter;
  readonly archive: Archive;
}

/** Records who takes the run up, and with which settings. */
export class Signer {
  private actor?: Actor;

  constructor(private readonly use: Uses) {}

  async sign(): Promise<void> {
    const { spec, records, reporter, archive } = this.use;
    // First, so that earlier turns go into the history under the name of whoever did them.
    await archive.keepTurns();
    const actor = (this.actor = { ...(await signatureOf(this.use)), scope: spec.scope });
    reporter.about = { ...reporter.about, by: actor.by };
    if (spec.leased) await allOf(records.setActor(actor), archive.keepOutline(spec));
  }

  /** Copies the turns that have ended to the history. */
  keepTurns(): Promise<void> {
    return this.use.archive.keepTurns(this.actor);
  }
}
