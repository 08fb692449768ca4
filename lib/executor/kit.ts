// What nearly every part of the executor takes. Anything that changes the cluster is handed over by name beside it.
import type { ConsulView } from '../cluster/consul-view';
import type { View } from '../cluster/view';
import type { Claims } from '../journal/claims';
import type { Journal } from '../journal/journal';
import type { RunRecords } from '../journal/run-records';
import type { Batching } from '../model/batching';
import type { Reporter } from './reporter';
import type { Services } from './services';
import type { Terms } from './terms';
import type { TurnNotes } from './turn-notes';
import type { Waits } from './waits';

export interface Kit extends Pick<Services, 'nomad' | 'clock' | 'machine'> {
  readonly view: View;
  readonly consul?: ConsulView;
  readonly batching: Batching;
  readonly journal: Journal;
  /** Those of this command's own name. */
  readonly records: RunRecords;
  readonly claims: Claims;
  readonly reporter: Reporter;
  readonly notes: TurnNotes;
  readonly waits: Waits;
}

/** For the parts of a run, which also go by its terms. */
export interface RunKit extends Kit, Pick<Terms, 'policy' | 'scope'> {
  readonly terms: Terms;
}
