import type { ITerraformDependable } from 'cdktf';
import type { Hooks, Notification } from '../manifest/props';
import type { DrainPolicy } from './drain-policy';
import type { NodeGroup } from './node-group';
import type { NomadCluster } from './nomad-cluster';

/** New capacity to wait for before any node is touched. */
export interface WaitFor {
  readonly nodes: NodeGroup;
  /**
   * How many of them must be ready.
   * @default 1
   */
  readonly count?: number;
  /** @default '15m' */
  readonly timeout?: string;
}

/** What Maintenance and NodeDrain both take. */
export interface RunProps {
  readonly nodes: NodeGroup;
  /** @default - one node at a time, as in a DrainPolicy with no props */
  readonly policy?: DrainPolicy;
  /**
   * What progress is recorded under in the cluster. Under a new name, every node starts afresh.
   * @default - the construct's path, such as `prod/monthly`
   */
  readonly name?: string;
  /** @default - the NOMAD_* and CONSUL_* environment variables */
  readonly cluster?: NomadCluster;
  /**
   * What must be applied first: resources, modules or other runs.
   * @default []
   */
  readonly dependsOn?: readonly ITerraformDependable[];
  /**
   * What to do about a matching node that is down, or that somebody else has cordoned.
   * @default 'warn'
   */
  readonly onSkipped?: 'warn' | 'fail';
  /** @default - no wait */
  readonly waitFor?: WaitFor;
  /** @default - none */
  readonly hooks?: Hooks;
  /**
   * Chat webhooks to post to. A post that fails only warns.
   * @default []
   */
  readonly notify?: readonly Notification[];
}
