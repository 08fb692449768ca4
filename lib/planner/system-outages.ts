// A system job's copy is never replaced elsewhere, so one that runs on few nodes, such as an ingress, can go down.
import { groupKey, isReady, runsSteadily, type JobGroup, type Snapshot } from '../model/cluster';
import { warning, type Finding } from '../model/finding';
import { names } from '../model/words';
import type { DraftWave } from './draft';
import { mayRunOn } from './room';
import type { Situation } from './situation';
import { mustLeave } from './work-left';

/** `atOnce` nodes may be out together. */
export function systemOutageFindings(
  { manifest: { kind, policy }, snapshot }: Situation,
  waves: readonly DraftWave[],
  atOnce: number,
): Finding[] {
  const waveOf = new Map(waves.flatMap((wave) => wave.nodes.map(({ id }) => [id, wave])));
  const groups = snapshot
    .systemJobs()
    .flatMap((job) => (job.stopped ? [] : job.groups.map((group) => ({ job, group }))));
  return groups.flatMap(({ job, group }) => {
    const copies = snapshot.allocationsOf(job.key).filter((each) => each.group === group.name && each.wanted);
    const serving = copies.filter((each) => runsSteadily(each) && isReady(snapshot.nodes.get(each.nodeId)));
    if (serving.length === 0 || !serving.every((each) => waveOf.has(each.nodeId) && mustLeave(policy, each))) return [];
    const own = new Set(serving.map(({ nodeId }) => waveOf.get(nodeId)));
    const will = kind === 'drain' || own.size === 1;
    const may =
      policy.strategy === 'continuous' &&
      serving.length <= atOnce &&
      new Set([...own].map((each) => each?.topology)).size === 1;
    const hosts = new Set(copies.map(({ nodeId }) => nodeId));
    if (!(will || may) || !servesOthers(snapshot, { job, group }, hosts)) return [];
    const subject = groupKey(job.key, group.name);
    const where = names(serving.flatMap(({ nodeId }) => snapshot.nodes.get(nodeId) ?? []));
    return warning({
      code: 'system-job-down',
      subject,
      message: `the system job ${subject} serves only on ${where}, so it ${will ? 'will' : 'may'} be down during the ${kind}`,
      remedy:
        serving.length > 1 && kind !== 'drain'
          ? `set maxUnavailable below ${serving.length}, or let it run on more nodes`
          : 'let it run on another node first',
    });
  });
}

/** An agent that every node has, and that registers no service, works only for its own node. */
function servesOthers({ nodes }: Snapshot, { job, group }: JobGroup, hosts: ReadonlySet<string>): boolean {
  const without = [...nodes.values()].filter((node) => isReady(node) && !hosts.has(node.id));
  return group.registers !== undefined || without.some((node) => group.constrained || !mayRunOn(job, node));
}
