// No data is left behind unasked.
import { readAcceptance, type Acceptable } from '../manifest/accept';
import type { Manifest } from '../manifest/manifest';
import type { Demand, Job, Node, Snapshot } from '../model/cluster';
import { Problem, refusal, warning, type Finding } from '../model/finding';
import { isSystemPath } from '../model/host-paths';
import { shellWord } from '../model/shell';
import { names } from '../model/words';
import { isOutForRun, missingCopies } from './floor';
import { isListed } from './globs';
import { otherPlaces, volumesFor } from './places';
import type { Situation } from './situation';

const RISK = 'disk-left-behind';
const STICKY_DISK = 'its sticky disk';

function accepts({ accept = [], policy }: Manifest, risk: Acceptable, job: Job): boolean {
  return policy.force || accept.map(readAcceptance).some((each) => each.code === risk && isListed([each.jobs], job));
}

/** What these copies keep on their nodes, in words. */
function dataOf({ nodes }: Snapshot, { group, allocations }: Demand): string[] {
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
  return [
    ...volumes.map(({ source }) => `the host volume "${source}"`),
    ...(group.containerData ?? []),
    ...(group.disk === 'sticky' ? [STICKY_DISK] : []),
  ];
}

/** The nodes that this run has out are no places if the copies that it stopped there are waiting for them. */
function placesFor(situation: Situation, demand: Demand, leaving: readonly Demand[]): Node[] {
  const places = otherPlaces(situation.snapshot, demand, leaving);
  const spokenFor =
    demand.group.distinctHosts &&
    places.length <= missingCopies(situation.snapshot, demand) &&
    places
      .map(({ id }) => situation.progress.nodes.get(id))
      .every((own) => isOutForRun(own) || own?.state === 'drained');
  return spokenFor ? [] : places;
}

/** Whether a machine that goes down anyway keeps these copies to the end, since stopping them could lose their data. */
export function isLeftRunning(manifest: Manifest, snapshot: Snapshot, demand: Demand): boolean {
  if (manifest.kind !== 'drain' || !manifest.goingDown || accepts(manifest, RISK, demand.job)) return false;
  const data = dataOf(snapshot, demand);
  if (data.length === 0) return false;
  const mayWait = isListed(manifest.policy.allowUnplaced, demand.job) && !data.includes(STICKY_DISK);
  return !mayWait || otherPlaces(snapshot, demand, []).length > 0;
}

const acceptFlag = ({ key }: Job): string => `--accept ${shellWord(`${RISK}:${key}`)}`;

export function leftRunningFinding(snapshot: Snapshot, demand: Demand): Finding {
  const { key: subject, job } = demand;
  const message = `${subject} is left running, since it has data in ${dataOf(snapshot, demand).join(' and ')}`;
  return warning({
    code: 'disk-left-behind',
    subject,
    message,
    remedy: `to move it without that data, add \`${acceptFlag(job)}\``,
  });
}

/** Ends the drain of a machine that goes down, before Nomad's own drain can move what was left. */
export function haltIfLeftRunning(snapshot: Snapshot, left: readonly Demand[]): void {
  if (left.length > 0)
    throw new Problem(left.map((demand) => ({ ...leftRunningFinding(snapshot, demand), severity: 'refusal' })));
}

export function dataFindings(situation: Situation, demand: Demand, leaving: readonly Demand[]): Finding[] {
  const { manifest, snapshot, adhoc } = situation;
  const { key: subject, job, group } = demand;
  const data = dataOf(snapshot, demand);
  if (data.length === 0) return [];
  const places = placesFor(situation, demand, leaving);
  // A sticky disk does not survive a wait for its own node either.
  const lost = places.length > 0 ? data : data.filter((each) => each === STICKY_DISK);
  if (lost.length === 0) return [];
  const sticky = lost.includes(STICKY_DISK);
  const onDisk = sticky && lost.length === 1;
  const migrate = 'set migrate = true in its ephemeral_disk to take the data along';
  const details = onDisk ? undefined : [`Nomad may place it on ${names(places)}, now or while its own node is out`];
  const without = `start without its data in ${lost.join(' and ')}`;
  if (accepts(manifest, RISK, job))
    return [
      warning({
        code: 'disk-left-behind',
        subject,
        message: `${subject} will ${without}`,
        details,
        remedy: sticky ? migrate : undefined,
      }),
    ];
  const tie =
    group.count === 1
      ? 'a constraint on ${node.unique.id}'
      : 'distinct_hosts and a set_contains_any constraint on ${node.unique.id}';
  const keep = `to have it wait for its node, tie it there with ${tie}, and list the job in allowUnplaced`;
  const accept = adhoc ? `add \`${acceptFlag(job)}\`` : `set \`accept: [${JSON.stringify(`${RISK}:${job.key}`)}]\``;
  const remedy = `${[...(sticky ? [migrate] : []), ...(onDisk ? [] : [keep])].join('; ')}; or, if it can do without that data, ${accept}`;
  return [refusal({ code: 'disk-left-behind', subject, message: `${subject} would ${without}`, details, remedy })];
}
