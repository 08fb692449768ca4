import type { NodeSelector } from './selector';
import type { MapValue } from './values';

/** Says how a node is rebooted after its job. */
export interface RebootOptions {
  /**
   * What reboots the node.
   * @default 'systemctl reboot'
   */
  readonly command?: string;
  /**
   * A script that exits with 0 for a reboot and 1 for none. Anything else fails the node.
   * @default - always
   */
  readonly when?: string;
  /**
   * Prints a value that changes with each boot.
   * @default 'cat /proc/sys/kernel/random/boot_id'
   */
  readonly bootIdCommand?: string;
  /**
   * How long the node may take to come back.
   * @default '15m'
   */
  readonly timeout?: string;
  /**
   * What `command` and `when` may use.
   * @default - 20 MHz, 128 MB (512 with `when`)
   */
  readonly resources?: JobResources;
}

/** What a script may use. On a small node, the default memory shrinks so that the whole job fits. */
export interface JobResources {
  /**
   * In MHz.
   * @default - none
   */
  readonly cpu?: number;
  /**
   * In MB. If Nomad runs as root, `raw_exec` kills a task that uses more, with code 137.
   * @default - none
   */
  readonly memory?: number;
}

/** Says what runs on each node. Give exactly one of `script`, `scriptFile`, `jobspec` and `jobspecFile`. */
export interface MaintenanceJobProps {
  /**
   * The text of a script.
   *
   * It runs by its shebang line, or else under `sh -e`, where a failure in a pipe stops it too.
   * @default - none
   * @see docs/constructs.md#scripts
   */
  readonly script?: string;
  /**
   * A file with the script.
   * @default - none
   */
  readonly scriptFile?: string;
  /**
   * A batch or sysbatch job: HCL, or JSON with or without `Job` around it, as text or an object. It runs as a sysbatch
   * job, with one copy of each group.
   * @default - none
   */
  readonly jobspec?: string | Readonly<Record<string, unknown>>;
  /**
   * A file with the jobspec.
   * @default - none
   */
  readonly jobspecFile?: string;
  /**
   * Values for an HCL jobspec's variables.
   * @default {}
   */
  readonly variables?: Readonly<Record<string, unknown>>;
  /**
   * The job's meta, and a parameterized jobspec's parameters.
   * @default {}
   */
  readonly meta?: Readonly<Record<string, MapValue>>;
  /**
   * Environment variables for every task. Nomad expands names such as `${node.datacenter}`.
   * @default {}
   */
  readonly env?: Readonly<Record<string, MapValue>>;
  /**
   * The scripts' task driver. It must run the host's shell, so not `docker`, `podman`, `java` or `qemu`.
   * @default 'raw_exec'
   */
  readonly driver?: string;
  /**
   * Where the job is registered.
   * @default - the jobspec's, or `'default'`
   */
  readonly namespace?: string;
  /**
   * What the script may use. A jobspec states its own.
   * @default - 100 MHz, 1024 MB
   */
  readonly resources?: JobResources;
  /**
   * How long each script or the jobspec may take. Then the node fails, but its task is not killed.
   *
   * A script on the deploying machine is ended.
   * @default '30m'
   */
  readonly timeout?: string;
  /**
   * A script that must pass, after any reboot, before the node returns.
   * @default - none
   */
  readonly verify?: string;
  /**
   * What `verify` may use.
   * @default - 50 MHz, 512 MB
   */
  readonly verifyResources?: JobResources;
  /**
   * A script that takes the job back. Writing or changing it starts no run.
   *
   * It runs in a Maintenance with `state: 'undone'`.
   * @default - none
   * @see docs/recipes.md#undo-a-patch
   */
  readonly undo?: string;
  /**
   * Reboots the node after the job. Give `true`, or an object.
   * @default false
   */
  readonly reboot?: boolean | RebootOptions;
  /**
   * A script whose exit code 0 says that the node needs nothing, so it is never drained.
   *
   * Any other code means that the job runs, but a code from 126 up, a missing command or a syntax error fails the node.
   * @default - none
   * @see docs/constructs.md#asking-and-preparing
   */
  readonly unless?: string;
  /**
   * A script that runs while the node still serves, such as a download.
   *
   * If it fails, the node fails with nothing evicted.
   * @default - none
   */
  readonly prepare?: string;
  /**
   * How many nodes run `unless` or `prepare` at once.
   * @default 10
   */
  readonly aheadAtOnce?: number;
  /**
   * `'executor'` runs every script on the deploying machine, once for each node.
   * @default 'node'
   * @see docs/constructs.md#on-the-deploying-machine
   */
  readonly runOn?: 'node' | 'executor';
  /**
   * Criteria for the new nodes, if the script destroys the machine. It needs `runOn: 'executor'`.
   * @default - none
   * @see docs/constructs.md#replacing-machines
   */
  readonly replacedBy?: NodeSelector;
}
