// Reads again what no event tells of, so that the rollout decides on the cluster as it is.
import { uniq } from 'es-toolkit';
import type { ConsulView } from '../../cluster/consul-view';
import type { View } from '../../cluster/view';
import type { Journal } from '../../journal/journal';
import type { RunRecords } from '../../journal/run-records';
import { allOf } from '../../model/async';
import { outdatedSystemJobs } from '../../planner/versions';
import type { Cordons } from '../cordons/cordons';
import { openAfterOthersMaintenance } from '../cordons/others-maintenance';
import type { ReturnedNodes } from '../health/returned-nodes';
import type { Servers } from '../health/servers';
import type { Outcomes } from '../node/outcomes';
import type { SituationReader } from '../preflight/situation-reader';
import type { RunSpec } from '../run-spec';
import type { Checks } from './checks';
import type { TokenLife } from './token-life';

interface Uses {
  readonly spec: RunSpec;
  readonly view: View;
  readonly consul?: ConsulView;
  readonly journal: Journal;
  readonly records: RunRecords;
  readonly reader: SituationReader;
  readonly cordons: Cordons;
  readonly servers: Servers;
  readonly returned: ReturnedNodes;
  readonly outcomes: Outcomes;
  readonly checks: Checks;
  readonly tokenLife: TokenLife;
}

export async function refresh(use: Uses): Promise<void> {
  const { spec, view, journal, records, reader, servers, returned, outcomes, checks, tokenLife } = use;
  const halfDeployed = uniq([...outdatedSystemJobs(view).values()].map((each) => each.key));
  await allOf(
    journal.refresh(),
    reader.readConsul(),
    servers.refresh(outcomes.finished),
    returned.check(),
    checks.look(),
    tokenLife.renew(),
    ...halfDeployed.map((key) => view.refreshCopyVersionsIfStale(key)),
  );
  if (spec.leased) await openAfterOthersMaintenance(use, records);
}
