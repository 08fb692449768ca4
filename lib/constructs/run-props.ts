import type { ITerraformDependable } from 'cdktf';
import type { Hooks, Notification } from '../manifest/props';
import type { DrainPolicy } from './drain-policy';
import type { NodeGroup } from './node-group';
import type { NomadCluster } from './nomad-cluster';

/** New capacity to wait for before any node is touched. */
export interface WaitFor {
  /** The new nodes. */
  readonly nodes: NodeGroup;
  /**
   * How many of them must be ready.
   * @default 1
   */
  readonly count?: number;
  /**
   * How long to wait for them.
   * @default '15m'
   */
  readonly timeout?: string;
}

/** The props that Maintenance and NodeDrain both take. */
export interface RunProps {
  /** The nodes to work on. */
  readonly nodes: NodeGroup;
  /**
   * How many nodes go out at once, and how their work is moved.
   * @default - one node at a time, as in a DrainPolicy with no props
   */
  readonly policy?: DrainPolicy;
  /**
   * The name under which the cluster records the run's progress. Under a new name, every node starts afresh.
   * @default - the construct's path, such as `prod/monthly`
   */
  readonly name?: string;
  /**
   * How to reach Nomad and Consul.
   * @default - the NOMAD_* and CONSUL_* environment variables
   */
  readonly cluster?: NomadCluster;
  /**
   * Resources, modules or other runs that Terraform must apply first.
   * @default []
   */
  readonly dependsOn?: readonly ITerraformDependable[];
  /**
   * What to do about a matching node that is not ready, or that somebody else has cordoned or holds.
   * @default - 'fail', but a node that is down only warns, unless it was given by name or ID, or every node was skipped
   */
  readonly onSkipped?: 'warn' | 'fail';
  /**
   * Risks that the run would otherwise refuse, each as `CODE` or `CODE:JOB-PATTERN`. The codes are
   * `disk-left-behind` and `consul-unseen`, and with no pattern `hides-failure`, `script-reboots` and `script-drains`.
   * @default []
   */
  readonly accept?: readonly string[];
  /**
   * New nodes that must be ready before any node is touched.
   * @default - no wait
   */
  readonly waitFor?: WaitFor;
  /**
   * Commands to run on the deploying machine for each node.
   * @default - none
   */
  readonly hooks?: Hooks;
  /**
   * Chat webhooks that are told how the run goes. If a post fails, the run warns and goes on.
   * @default []
   */
  readonly notify?: readonly Notification[];
  /**
   * Who carries the run out. With `'controller'`, the deploy stores the reviewed run in the cluster and succeeds, and
   * `nomad-maintenance serve` does the work. Nothing can then depend on the run. It cannot be a Terraform value.
   * @default 'deploy'
   */
  readonly runBy?: 'deploy' | 'controller';
}
