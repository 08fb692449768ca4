import { Construct } from 'constructs';
import { clusterSchema } from '../manifest/cluster';
import type { NomadClusterProps } from '../manifest/props';
import { declareSettings } from './settings';

/** How to reach Nomad and Consul, for the runs that get it as `cluster`. Paths are relative to cdktf.json. */
export class NomadCluster extends Construct {
  /** Keeps TypeScript from taking any construct for this one. */
  declare private readonly brand: never;

  constructor(scope: Construct, id: string, props: NomadClusterProps = {}) {
    super(scope, id);
    declareSettings(this, 'NomadCluster', clusterSchema, props);
  }
}
