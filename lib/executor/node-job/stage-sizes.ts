// How much room each wrapped stage gets. Under root, `raw_exec` kills a task that takes more memory.
import { sum } from 'd3-array';
import type { MaintenanceJobSpec } from '../../manifest/job';
import type { Size } from '../../model/cluster';
import type { Script, Stage } from '../../model/node-record';

/** `least` is for a small node. A package manager that loads its metadata needs `usual`. */
const DEFAULTS = {
  job: { cpu: 100, least: 512, usual: 1024 },
  reboot: { cpu: 20, least: 64, usual: 128 },
  rebootWithWhen: { cpu: 20, least: 64, usual: 512 },
  verify: { cpu: 50, least: 256, usual: 512 },
};
/** For a wrapper with no script. */
export const LOOKING_SIZE: Size = { cpu: 20, memory: 64 };
/** The rest is left for a jobspec, and for system jobs that stay. */
const SHARE_OF_NODE = 0.6;

export const MEMORY_PROPS: Readonly<Record<Script, string>> = {
  job: "the job's resources.memory",
  unless: "the job's resources.memory",
  prepare: "the job's resources.memory",
  reboot: "the job's reboot.resources.memory",
  verify: "the job's verifyResources.memory",
  command: '--memory',
};

/** These run beside the node's work, so they ask for little. */
export const aheadSize = ({ resources }: MaintenanceJobSpec): Size => ({
  cpu: resources?.cpu ?? DEFAULTS.job.cpu,
  memory: resources?.memory ?? DEFAULTS.job.least,
});

export function stageSizes(job: MaintenanceJobSpec, node: Size): Record<Stage, Size> {
  const stages = {
    job: { used: job.script, given: job.resources, ...DEFAULTS.job },
    reboot: {
      used: job.reboot,
      given: job.reboot?.resources,
      ...(job.reboot?.when ? DEFAULTS.rebootWithWhen : DEFAULTS.reboot),
    },
    verify: { used: job.verify, given: job.verifyResources, ...DEFAULTS.verify },
  };
  const used = Object.values(stages).filter((stage) => stage.used);
  const spare = node.memory * SHARE_OF_NODE - sum(used, ({ given, least }) => given?.memory ?? least);
  const wanted = sum(used, ({ given, least, usual }) => (given?.memory ? 0 : usual - least));
  const share = Math.max(0, Math.min(1, spare / (wanted || 1)));
  const sizeOf = ({ given, cpu, least, usual }: (typeof stages)[Stage]): Size => ({
    cpu: given?.cpu ?? cpu,
    memory: given?.memory ?? Math.floor(least + (usual - least) * share),
  });
  return { job: sizeOf(stages.job), reboot: sizeOf(stages.reboot), verify: sizeOf(stages.verify) };
}
