// No data is left behind unasked.
import { readAcceptance } from '../manifest/accept';
import type { Manifest } from '../manifest/manifest';
import type { Policy } from '../manifest/policy';
import {
  type Snapshot,
  type Demand,
  type Job,
  writesToNode,
  type JobGroup,
  type Node,
  type NodeRule,
  copiesOf,
} from '../model/cluster';
import { note, refusal, warning, type Finding } from '../model/finding';
import { isSystemPath } from '../model/host-paths';
import { shellWord } from '../model/shell';
import { names } from '../model/words';
import { isListed } from './globs';
import { termsFor, mayRunShort, isGoingDown } from './owners';
import { volumesFor, otherPlaces } from './places';
import type { Situation } from './situation';

const RISK = 'disk-left-behind';
const MIGRATE = 'set migrate = true in its ephemeral_disk to take the data along';

/** Whether somebody has said that it can do without its data. */
export function acceptsLoss({ accept = [], policy }: Manifest, { job, group }: JobGroup): boolean {
  if (policy.force || termsFor(policy, job, group)?.stay === false) return true;
  return accept.map(readAcceptance).some((each) => each.code === RISK && isListed([each.jobs], job));
}

/** Whether it has a disk that must move along, and that would not survive a wait for a place. */
export const guardsDisk = (manifest: Manifest, member: JobGroup): boolean =>
  member.group.disk === 'migrating' && !acceptsLoss(manifest, member);

/** What these copies keep on their nodes outside their allocations, in words. */
function dataOnNodes({ nodes }: Snapshot, { group, allocations }: Demand): string[] {
  // Whoever declares a host volume below /tmp means to keep something there.
  const holdsData = (path = ''): boolean => !isSystemPath(path) || /^\/tmp(\/|$)/.test(path);
  const volumes = (group.hostVolumes ?? []).filter(
    (claim) =>
      claim.writable &&
      allocations.some(({ nodeId }) => {
        const node = nodes.get(nodeId);
        const found = volumesFor(claim, node);
        return found.length === 0 || found.some((name) => holdsData(node?.hostVolumes?.[name]));
      }),
  );
  const seen = [...volumes.map(({ source }) => `the host volume "${source}"`), ...(group.containerData ?? [])];
  // No jobspec shows where a task without a container writes, so its owner's word counts, even if set aside.
  return seen.length === 0 && !group.disk && group.terms?.stay ? ['the files of its node'] : seen;
}

export const keepsDataOnNodes = (snapshot: Snapshot, demand: Demand): boolean =>
  dataOnNodes(snapshot, demand).length > 0;

/** Whether its copies wait for their own nodes. That comes before `accept`, which may be meant for other jobs. */
export function staysInPlace(snapshot: Snapshot, policy: Policy, demand: Demand): boolean {
  const { job, group } = demand;
  if (policy.force || !mayRunShort(policy, job, group) || termsFor(policy, job, group)?.stay === false) return false;
  return keepsDataOnNodes(snapshot, demand);
}

/** Why its job cannot be edited to keep its copies on their nodes, if it cannot. */
export function pinObstacle(snapshot: Snapshot, { job, group }: Demand): string | undefined {
  if (job.multiregion) return 'it is multiregion, so an edit would be deployed in every region';
  if (job.groups.some((each) => each.manualHealth)) return 'its deployments wait for a person to judge health';
  const homes = copiesOf(snapshot, job.key, group.name).map(({ nodeId }) => nodeId);
  return new Set(homes).size < homes.length ? 'two of its copies share a node' : undefined;
}

const namesNodes = ({ target, operand }: NodeRule): boolean =>
  /\bunique\./.test(target) && ['=', '==', 'is', 'set_contains_any'].includes(operand);

/**
 * `needed` if Nomad has another place for its copies. `wise` if it has none, but a node that joins while one waits could
 * be one. A pin that is only wise is done without where it cannot be made.
 */
export function pinNeed(manifest: Manifest, snapshot: Snapshot, demand: Demand): 'needed' | 'wise' | undefined {
  const { rules = [], hostVolumes = [] } = demand.group;
  if (!demand.stays) return undefined;
  if (otherPlaces(snapshot, demand).length > 0) return 'needed';
  const isTied = rules.some(namesNodes) || hostVolumes.some(({ sticky }) => sticky);
  return isTied || isGoingDown(manifest) || pinObstacle(snapshot, demand) ? undefined : 'wise';
}

/** What a stop would part these copies from, in words. */
function dataLost(manifest: Manifest, snapshot: Snapshot, demand: Demand, waits: boolean): string[] {
  const { disk } = demand.group;
  const onNodes = dataOnNodes(snapshot, demand);
  const isPinned = (): boolean => Boolean(demand.stays) && !isGoingDown(manifest) && !pinObstacle(snapshot, demand);
  const isReplaced = manifest.kind === 'maintenance' && manifest.job.replacedBy !== undefined;
  const isKept = onNodes.length === 0 || (!isReplaced && (isPinned() || otherPlaces(snapshot, demand).length === 0));
  // A copy that has had to wait starts with an empty disk, even on its own node.
  return [
    ...(isKept ? [] : onNodes),
    ...(disk === 'sticky' || (disk && (waits || demand.stays)) ? [`its ${disk} disk`] : []),
  ];
}

/** Whether a machine that goes down anyway keeps these copies to the end, since stopping them could lose their data. */
export function isLeftRunning(manifest: Manifest, snapshot: Snapshot, demand: Demand): boolean {
  if (!isGoingDown(manifest)) return false;
  if (demand.stays) return dataLost(manifest, snapshot, demand, true).length > 0;
  return !acceptsLoss(manifest, demand) && (demand.group.disk === 'sticky' || keepsDataOnNodes(snapshot, demand));
}

const acceptFlag = ({ key }: Job): string => `add \`--accept ${shellWord(`${RISK}:${key}`)}\``;

export const acceptRemedy = (job: Job, adhoc = false): string =>
  `if it can do without that data, ${adhoc ? acceptFlag(job) : `set \`accept: [${JSON.stringify(`${RISK}:${job.key}`)}]\` on the run`}`;

export function leftRunningFinding(snapshot: Snapshot, demand: Demand): Finding {
  const { key: subject, job, group, stays } = demand;
  const data = [...dataOnNodes(snapshot, demand), ...(group.disk ? [`its ${group.disk} disk`] : [])];
  const message = `${subject} is left running, since it has data in ${data.join(' and ')}`;
  return warning({
    code: 'disk-left-behind',
    subject,
    message,
    remedy: stays ? 'to stop it with care, drain the node without --self' : acceptRemedy(job, true),
  });
}

/** `waits`: its copies have no room elsewhere, and are stopped all the same. */
export function dataFindings(
  { manifest, snapshot, adhoc }: Pick<Situation, 'manifest' | 'snapshot'> & { readonly adhoc?: boolean },
  demand: Demand,
  waits: boolean,
): Finding[] {
  const { key: subject, job, group, stays } = demand;
  if (!group.terms?.stay && !group.disk && !writesToNode(group)) return [];
  const lost = dataLost(manifest, snapshot, demand, waits);
  const places = otherPlaces(snapshot, demand);
  if (lost.length === 0) {
    const message = `${subject} is pinned to its nodes by a temporary edit of its job, since Nomad could place it on ${names(places.filter(({ id }) => !group.pinnedTo?.includes(id))) || 'a node that joins'}`;
    return pinNeed(manifest, snapshot, demand) ? [note({ code: 'pinned', subject, message })] : [];
  }
  const onlyDisk = lost.length === 1 && lost[0] === `its ${group.disk} disk`;
  const without = `start without its data in ${lost.join(' and ')}`;
  const { why, keep } = onlyDisk ? aboutDisk(demand) : aboutNode(manifest, snapshot, demand, places, adhoc);
  // What stays is never moved, so only its disk can be given up.
  const mayAccept = !stays || onlyDisk;
  if (mayAccept && acceptsLoss(manifest, demand))
    return [warning({ code: 'disk-left-behind', subject, message: `${subject} will ${without}`, details: [why] })];
  const remedy = mayAccept ? `${keep}; or, ${acceptRemedy(job, adhoc)}` : keep;
  return [
    refusal({ code: 'disk-left-behind', subject, message: `${subject} would ${without}`, details: [why], remedy }),
  ];
}

interface Explanation {
  readonly why: string;
  /** How to keep the data. */
  readonly keep: string;
}

function aboutDisk({ group, stays }: Demand): Explanation {
  const why = 'a copy that waits for a place starts with an empty disk, even on its own node';
  if (stays)
    return { why, keep: 'keep that data in its volume, and take sticky and migrate out of its ephemeral_disk' };
  return group.disk === 'sticky'
    ? { why: 'a sticky disk is emptied whenever its copy leaves a cordoned node', keep: MIGRATE }
    : { why, keep: 'make room for it on another node' };
}

function aboutNode(
  manifest: Manifest,
  snapshot: Snapshot,
  demand: Demand,
  places: readonly Node[],
  adhoc?: boolean,
): Explanation {
  if (manifest.kind === 'maintenance' && manifest.job.replacedBy) {
    const letGo = demand.stays
      ? '; to move it without the data, take it out of allowUnplaced or set its terms aside, and accept the loss'
      : '';
    return { why: 'the job destroys its node', keep: `move its data first, or leave its nodes out${letGo}` };
  }
  const why = `Nomad may place it on ${names(places)}, now or while its own node is out`;
  if (!demand.stays) {
    const { job, group } = demand;
    const allow = adhoc
      ? `add \`--allow-unplaced ${shellWord(job.key)}\``
      : `set \`allowUnplaced: [${JSON.stringify(job.key)}]\` in the policy`;
    return {
      why,
      keep: `to have it wait for its node, ${allow}${group.terms?.stay ? '' : ', or give it the meta maintenance_stay = "true" and a constraint on its nodes, since that deploy replaces it'}`,
    };
  }
  const apart = demand.group.count > 1 ? 'distinct_hosts and ' : '';
  return {
    why: `${why}, and it cannot be pinned: ${pinObstacle(snapshot, demand)}`,
    keep: `tie it to its nodes in its jobspec, with ${apart}a constraint on \${node.unique.id}`,
  };
}
