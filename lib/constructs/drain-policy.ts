import { Construct } from 'constructs';
import { policySchema } from '../manifest/policy';
import type { DrainPolicyProps } from '../manifest/props';
import { declareSettings, showSettings } from './settings';

/** How many nodes go out at once, and how their work is moved. Changing it starts no run. */
export class DrainPolicy extends Construct {
  /** Keeps TypeScript from taking any construct for this one. */
  declare private readonly brand: never;

  constructor(scope: Construct, id: string, props: DrainPolicyProps = {}) {
    super(scope, id);
    showSettings(this, declareSettings(this, 'DrainPolicy', policySchema, props));
  }
}
