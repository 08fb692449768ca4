// The temporary edit that keeps a group's copies on their nodes. It holds all that is needed to undo it, so that any run
// can, in whatever copy of the job somebody has made.
import { notOnNode, type Constraint, type GroupDocument, type JobDocument } from './job-document';

const MARK = 'nomad-maintenance-pin';
/** Before a node's ID, so that the node does not match. */
const BARRED = 'not-yet:';
const SETTINGS = new RegExp(`^${MARK}:auto_revert=(true|false):progress_deadline=(\\d+)$`);

const isOurs = ({ LTarget, RTarget }: Constraint): boolean => LTarget === MARK || Boolean(RTarget?.startsWith(MARK));

export const isPinned = (job: JobDocument): boolean => job.TaskGroups.some((group) => group.Constraints?.some(isOurs));

const entriesOf = ({ Constraints }: GroupDocument): string[] | undefined =>
  Constraints?.find((each) => each.RTarget?.startsWith(`${MARK},`))
    ?.RTarget?.split(',')
    .slice(1);

/** The IDs of the nodes that a group is pinned to. */
export const pinOf = (group: GroupDocument): string[] | undefined =>
  entriesOf(group)?.map((each) => each.replace(BARRED, ''));

/** Those of them that it is kept off for now. */
export const barsOf = (group: GroupDocument): string[] =>
  (entriesOf(group) ?? []).filter((each) => each.startsWith(BARRED)).map((each) => each.replace(BARRED, ''));

export function withPin(
  job: JobDocument,
  name: string,
  nodeIds: readonly string[],
  barred: readonly string[] = [],
): JobDocument {
  const TaskGroups = job.TaskGroups.map((each) => {
    const group = withoutDeadline(unpinned(each));
    const nodes = group.Name === name ? nodeIds.map((id) => (barred.includes(id) ? BARRED + id : id)) : entriesOf(each);
    if (!nodes) return group;
    const among = { LTarget: '${node.unique.id}', Operand: 'set_contains_any', RTarget: [MARK, ...nodes].join() };
    const apart = { LTarget: MARK, Operand: 'distinct_hosts', RTarget: 'true' };
    return { ...group, Constraints: [...(group.Constraints ?? []), among, ...((group.Count ?? 1) > 1 ? [apart] : [])] };
  });
  // With the owner's tag, `nomad job revert` to that tag would find this version first.
  return { ...job, TaskGroups, VersionTag: undefined };
}

export const withoutPin = (job: JobDocument): JobDocument => ({
  ...job,
  TaskGroups: job.TaskGroups.map(unpinned),
  VersionTag: undefined,
});

/** Nomad opens a deployment for a copy that waits. If any group let that fail, it could revert the pin away. */
function withoutDeadline(group: GroupDocument): GroupDocument {
  if (!group.Update) return group;
  const { AutoRevert, ProgressDeadline } = group.Update;
  const settings = notOnNode(`${MARK}:auto_revert=${AutoRevert ?? false}:progress_deadline=${ProgressDeadline ?? 0}`);
  return {
    ...group,
    Constraints: [...(group.Constraints ?? []), settings],
    Update: { ...group.Update, AutoRevert: false, ProgressDeadline: 0 },
  };
}

/** A setting that the owner has changed since stays theirs. */
function unpinned(group: GroupDocument): GroupDocument {
  const { Constraints: all, Update: now } = group;
  if (!all?.some(isOurs)) return group;
  const [, reverts, deadline] = all.map(({ RTarget }) => SETTINGS.exec(RTarget ?? '')).find(Boolean) ?? [];
  const Update =
    now && deadline
      ? {
          ...now,
          AutoRevert: now.AutoRevert || reverts === 'true',
          ProgressDeadline: now.ProgressDeadline || Number(deadline),
        }
      : now;
  const Constraints = all.filter((each) => !isOurs(each));
  return { ...group, Constraints: Constraints.length > 0 ? Constraints : null, Update };
}
