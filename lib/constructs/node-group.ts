import { Construct } from 'constructs';
import type { NodeGroupProps } from '../manifest/props';
import { nodeGroupSchema } from '../manifest/selector';
import { declareSettings, showSettings } from './settings';

/** Selects nodes. It is matched against the cluster each time Terraform plans. */
export class NodeGroup extends Construct {
  /** Keeps TypeScript from taking any construct for this one. */
  declare private readonly brand: never;

  constructor(scope: Construct, id: string, props: NodeGroupProps) {
    super(scope, id);
    showSettings(this, declareSettings(this, 'NodeGroup', nodeGroupSchema, props ?? {}));
  }
}
