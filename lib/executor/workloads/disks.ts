// A migrating disk counts as arrived only when it has been seen there.
import { uniqBy } from 'es-toolkit';
import { listDisk, firstMissing, bytesIn } from '../../cluster/disk-listing';
import { eachAtOnce } from '../../model/async';
import {
  type Demand,
  type NodeRef,
  type Allocation,
  groupOf,
  describeAllocation,
  groupKey,
  type JobGroup,
  copiesOf,
} from '../../model/cluster';
import { refusal, warning, type Finding } from '../../model/finding';
import type { DiskRecord } from '../../model/progress';
import { clip } from '../../model/words';
import { acceptsLoss, acceptRemedy, guardsDisk } from '../../planner/local-data';
import { isGoingDown } from '../../planner/owners';
import type { RunKit } from '../kit';
import { haltAtDeadline } from '../waits';
import type { GroupRef } from './health-targets';

/** A plan must not keep the clients busy for long. The others are looked at before they move. */
const MOST_PLANNED = 50;
const LOOK_EVERY_MS = 1000;

/** What has become of one disk. */
type Fate = { readonly waits: string } | { readonly lost: string } | undefined;

export class Disks {
  constructor(private readonly use: RunKit) {}

  async findings(demands: readonly Demand[]): Promise<Finding[]> {
    const looks = await eachAtOnce(this.guarded(demands).slice(0, MOST_PLANNED), ({ demand, copy }) =>
      this.look(demand, copy),
    );
    const found = uniqBy(
      looks.flatMap(({ finding }) => finding ?? []),
      ({ message }) => message,
    );
    return isGoingDown(this.use.terms.manifest) ? found.map((each) => ({ ...each, severity: 'warning' })) : found;
  }

  /** Before a node's services move. Gives the refusal of each whose disk Nomad could not copy. */
  async beforeMoving(demands: readonly Demand[]): Promise<Finding[]> {
    const { records, reporter, scope } = this.use;
    const refusals = await eachAtOnce(this.guarded(demands), async ({ demand, copy }) => {
      const { finding, bytes } = await this.look(demand, copy);
      if (finding?.severity === 'refusal') return [finding];
      if (finding) reporter.addFinding(finding);
      await records.setDisk({
        job: copy.job,
        group: copy.group,
        node: copy.nodeId,
        scope,
        allocation: copy.id,
        count: demand.group.count,
        bytes,
      });
      return [];
    });
    return refusals.flat();
  }

  /** For a node whose work has ended. Waits until every disk has left it, and gives why one has not arrived. */
  async lossOn(node: NodeRef, deadline: number): Promise<string | undefined> {
    const { policy, view, records, waits } = this.use;
    const own = (): DiskRecord[] => [...records.disks.values()].filter((disk) => disk.node === node.id);
    if (
      policy.force ||
      !policy.drains ||
      (!view.hasMigratingDisks && !view.legacies.has(node.id) && own().length === 0)
    )
      return undefined;
    let lost: string[] = [];
    const late = await waits.until({ subject: node.name, everyMs: LOOK_EVERY_MS, deadline, quiet: true }, async () => {
      const ended = (await view.refreshAllocationsOn(node.id)).filter(({ legacy }) => legacy);
      await view.loadJobs([...own(), ...ended].map(({ job }) => job));
      const fates = await eachAtOnce(own(), async (disk) => {
        const fate = await this.fateOf(
          disk,
          node,
          ended.find(({ id }) => id === disk.allocation),
        );
        if (!fate) await records.clearDisks((each) => each.allocation === disk.allocation);
        return fate;
      });
      lost = fates.flatMap((fate) => (fate && 'lost' in fate ? fate.lost : []));
      return [
        ...fates.map((fate) => fate && 'waits' in fate && fate.waits),
        ...ended.map((old) => this.whyAwaited(old)),
      ].find((why) => typeof why === 'string');
    });
    if (lost.length > 0) return lost.join('; ');
    if (late)
      haltAtDeadline(
        policy,
        `the data on ${node.name}`,
        late,
        "run it again once that has moved, or accept 'disk-left-behind' for the job",
      );
    return undefined;
  }

  private guarded(demands: readonly Demand[]): { demand: Demand; copy: Allocation }[] {
    return demands
      .filter((demand) => guardsDisk(this.use.terms.manifest, demand))
      .flatMap((demand) => demand.allocations.map((copy) => ({ demand, copy })));
  }

  private async look(
    { key: subject, job, group }: Demand,
    copy: Allocation,
  ): Promise<{ finding?: Finding; bytes: number }> {
    const { terms, nomad, view } = this.use;
    const disk = await listDisk(nomad, copy, group);
    if (disk === 'denied') {
      const message = `the token may not look at the disk of ${subject}, so the run cannot tell whether it arrives`;
      return {
        finding: warning({
          code: 'disk-unseen',
          subject,
          message,
          remedy: `give the token read-fs in namespace "${job.namespace}"`,
        }),
        bytes: 0,
      };
    }
    const [stuck] = (disk ?? []).flatMap(({ uncopyable }) => uncopyable);
    if (!stuck) return { bytes: bytesIn(disk ?? []) };
    const message = `${subject} would start with an empty disk, since Nomad cannot copy the socket or pipe ${JSON.stringify(clip(stuck, 200))} on ${view.nodes.get(copy.nodeId)?.name}`;
    const remedy = `have the task keep that in alloc/tmp; or, ${acceptRemedy(job, terms.adhoc)}`;
    return { finding: refusal({ code: 'disk-left-behind', subject, message, remedy }), bytes: 0 };
  }

  private memberOf({ job: key, group: name }: GroupRef): JobGroup | undefined {
    const job = this.use.view.job(key);
    const group = groupOf(job, name);
    return job && group && !job.stopped && !acceptsLoss(this.use.terms.manifest, { job, group })
      ? { job, group }
      : undefined;
  }

  /** Whoever stopped it, Nomad has yet to fetch its disk from here. */
  private whyAwaited(old: Allocation): string | undefined {
    const { view } = this.use;
    if (!this.memberOf(old)) return undefined;
    if (old.legacy?.awaitsHeir) return `${describeAllocation(old)} has failed, and its replacement will need its disk`;
    const heir = view.allocation(old.legacy?.heir ?? '');
    const isCopying = heir?.wanted && heir.clientStatus === 'pending' && !heir.restarting && heir.nodeId !== old.nodeId;
    return isCopying
      ? `the disk of ${describeAllocation(old)} is being copied to ${view.nodes.get(heir.nodeId)?.name}`
      : undefined;
  }

  private async fateOf(disk: DiskRecord, node: NodeRef, old: Allocation | undefined): Promise<Fate> {
    const { nomad, view } = this.use;
    const member = this.memberOf(disk);
    if (!member || (member.group.count < disk.count && !old?.legacy?.heir)) return undefined;
    const subject = groupKey(disk.job, disk.group);
    const waits = old && this.whyAwaited(old);
    if (waits) return { waits };
    if (!old) return this.fateOfForgotten(disk, node, member);
    const source = await listDisk(nomad, old, member.group);
    // That has been warned of before the stop.
    if (source === 'denied') return undefined;
    if ((source ? bytesIn(source) : disk.bytes) === 0) return undefined;
    const where = source
      ? `its data is in alloc/${old.id} under Nomad's data_dir on ${node.name}, until Nomad collects that`
      : `${node.name} no longer has it`;
    const lost = (why: string): Fate => ({ lost: `the disk of ${subject} has not arrived: ${why}; ${where}` });
    const id = old.legacy?.heir;
    if (!id) return lost('its replacement had to wait for a place');
    const [stuck] = (source ?? []).flatMap(({ uncopyable }) => uncopyable);
    if (stuck) return lost(`Nomad cannot copy ${JSON.stringify(clip(stuck, 80))}`);
    if (!view.allocation(id)) await view.refreshAllocationsOf(disk.job);
    if (this.whyAwaited(old)) return { waits: `the disk of ${subject} is being copied` };
    const target = await listDisk(nomad, { id, namespace: old.namespace }, member.group, source);
    if (!Array.isArray(target))
      return view.allocation(id)
        ? { waits: `the new disk of ${subject} cannot be read` }
        : lost('its replacement is gone');
    const missing = source ? firstMissing(source, target) : bytesIn(target) < disk.bytes / 2 && 'its data';
    return missing ? lost(`allocation ${id.slice(0, 8)} lacks most of ${missing}`) : undefined;
  }

  /** Nomad has collected the old allocation, and with it the name of its heir. So each copy must have about as much. */
  private async fateOfForgotten(disk: DiskRecord, node: NodeRef, { job, group }: JobGroup): Promise<Fate> {
    const { nomad, view } = this.use;
    if (disk.bytes === 0) return undefined;
    const copies = copiesOf(view, job.key, group.name);
    const disks = await eachAtOnce(copies, (copy) => listDisk(nomad, copy, group));
    if (disks.length >= group.count && disks.every((each) => Array.isArray(each) && bytesIn(each) >= disk.bytes / 2))
      return undefined;
    return {
      lost: `the disk of ${groupKey(job.key, group.name)} was not seen to arrive, and Nomad has forgotten the old one; it was in alloc/${disk.allocation} under Nomad's data_dir on ${node.name}`,
    };
  }
}
