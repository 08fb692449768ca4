import type { ITerraformDependable } from 'cdktf';
import type { Hooks, Notification, OneOrMore, Values } from '../manifest/props';
import type { DrainPolicy } from './drain-policy';
import type { NodeGroup } from './node-group';
import type { NomadCluster } from './nomad-cluster';

/** New capacity to wait for before any node is touched. */
export interface WaitFor {
  /** A NodeGroup of the new nodes. */
  readonly nodes: NodeGroup;
  /**
   * How many must be ready.
   * @default 1
   */
  readonly count?: number;
  /**
   * How long to wait.
   * @default '15m'
   */
  readonly timeout?: string;
}

/** The props that Maintenance and NodeDrain both take. */
export interface RunProps {
  /**
   * Which nodes to take.
   *
   * A node must match every criterion, and any one value of a list.
   * @see docs/constructs.md#nodegroup
   */
  readonly nodes: NodeGroup;
  /**
   * How the nodes are drained.
   * @default - one node at a time
   * @see docs/policy.md
   */
  readonly policy?: DrainPolicy;
  /**
   * The name under which the cluster records progress. Under a new one, every node starts afresh.
   * @default - a construct's path; elsewhere required
   */
  readonly name?: string;
  /**
   * How to reach Nomad and Consul.
   * @default - the environment
   * @see docs/constructs.md#nomadcluster
   */
  readonly cluster?: NomadCluster;
  /**
   * Only in constructs: resources, modules or runs to apply first.
   * @default []
   */
  readonly dependsOn?: OneOrMore<ITerraformDependable>;
  /**
   * Whether a skipped node should `'warn'` or `'fail'`.
   *
   * Unset, it fails. But a node that is down only warns, unless it was given by name or ID, or every node was skipped.
   * @default - none
   */
  readonly onSkipped?: 'warn' | 'fail';
  /**
   * Risks to take, each as `CODE` or `CODE:JOB-PATTERN`.
   *
   * The codes are `disk-left-behind` and `consul-unseen`, and with no pattern `hides-failure`, `script-reboots` and
   * `script-drains`.
   * @default []
   * @see docs/findings.md
   */
  readonly accept?: Values;
  /**
   * New capacity to wait for before any node is touched.
   * @default - none
   */
  readonly waitFor?: WaitFor;
  /**
   * Scripts to run on the deploying machine for each node.
   * @default - none
   * @see docs/constructs.md#hooks
   */
  readonly hooks?: Hooks;
  /**
   * Webhooks to tell how the run goes.
   * @default []
   * @see docs/constructs.md#notifications
   */
  readonly notify?: OneOrMore<Notification>;
  /**
   * With `'controller'`, a deploy only stores the run for `nomad-maintenance serve`.
   *
   * Nothing can then depend on the run.
   * @default 'deploy'
   * @see docs/terraform.md#for-the-controller
   */
  readonly runBy?: 'deploy' | 'controller';
}
