import { NodeJob } from '../node-job/node-job';
import { Access } from '../preflight/access';
import { SituationReader } from '../preflight/situation-reader';
import type { RunSpec } from '../run-spec';
import type { Services } from '../services';
import type { Parts } from './parts';

export interface Preflight {
  readonly spec: RunSpec;
  readonly job?: NodeJob;
  readonly reader: SituationReader;
  readonly access: Access;
}

export function preflightFor({ nomad }: Services, { view, consul, journal }: Parts, spec: RunSpec): Preflight {
  const job = spec.manifest.kind === 'maintenance' ? new NodeJob(spec.manifest) : undefined;
  const reader = new SituationReader({ spec, nomad, view, consul, journal });
  return { spec, job, reader, access: new Access({ spec, nomad, view, consul, job }) };
}
