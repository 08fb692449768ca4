// The only code that changes a node's eligibility or Nomad's drain. A node is cordoned while any run holds it. Each run
// writes its hold before it looks at the others', so of two that race, at least one sees the other.
import type { NodeUpdate, RunRecords } from '../../journal/run-records';
import type { Manifest } from '../../manifest/manifest';
import { eachAtOnce } from '../../model/async';
import type { Node, NodeRef } from '../../model/cluster';
import { Problem, warning } from '../../model/finding';
import {
  closedByOthers,
  drainedByOthers,
  type Hold,
  type HoldKind,
  holds,
  isHeldForItsTurn,
  onlySteers,
} from '../../model/node-record';
import type { OtherHold } from '../../model/progress';
import { command } from '../../model/shell';
import type { Kit } from '../kit';
import type { ConsulMaintenance } from './consul-maintenance';

interface Uses extends Kit {
  readonly consulMaintenance: ConsulMaintenance;
}

interface Taking {
  /** Stored in the same write as the hold. It is given the record as it was before. */
  readonly also?: NodeUpdate;
  /** Leave out the nodes that are closed already, or that another process has claimed. */
  readonly onlyOpen?: boolean;
}

interface HoldEnding {
  /** The run whose hold it is, if not this one. */
  readonly records?: RunRecords;
  /** Stored in the same write as the end of the hold. */
  readonly also?: NodeUpdate;
}

/** Does nothing to a record whose hold somebody has ended meanwhile. */
export const changeHold =
  (change: Partial<Hold>): NodeUpdate =>
  (record) =>
    record.hold ? { ...record, hold: { ...record.hold, ...change } } : record;

export function drainMeta(manifest: Manifest): Record<string, string> {
  if (manifest.kind === 'maintenance') return { message: `maintenance ${manifest.name}` };
  return { message: manifest.reason ?? `drain ${manifest.name}`, ...manifest.meta };
}

export function releasedMidway(run: string, node: NodeRef): Problem {
  return Problem.of({ code: 'released', subject: run, message: `somebody released ${node.name} in the middle` });
}

/** `released`: it is open because somebody has ended our hold. */
type Reopening = 'closed' | 'released' | undefined;

export class Cordons {
  /** For each node: how many of our own changes are under way, and how many there have been. */
  private readonly changes = new Map<string, { underWay: number; ever: number }>();
  private readonly closing = new Map<string, Promise<Reopening>>();

  constructor(private readonly use: Uses) {}

  /** The other runs that keep a node closed for more than steering. */
  otherHolders({ id }: NodeRef, records = this.use.records): OtherHold[] {
    return this.use.journal.holdsOn(id, records).filter(({ record }) => !onlySteers(record.hold));
  }

  /** Whether another run has closed it, or is opening it, only to steer work. */
  isSteeredByOthers({ id }: NodeRef, ...kinds: HoldKind[]): boolean {
    return this.use.journal.holdsOn(id, this.use.records).some(({ record }) => kinds.includes(record.hold.kind));
  }

  /** Records a hold, with whether a cordon was there before any run's, and then cordons. Gives the nodes it took. */
  async take(nodes: readonly NodeRef[], hold: Hold, taking: Taking = {}): Promise<NodeRef[]> {
    return nodes.length === 0 ? [] : this.changing(nodes, () => this.hold(nodes, hold, taking));
  }

  /** Whether this process is opening or closing it, so that an open node is no surprise. */
  isChanging({ id }: NodeRef): boolean {
    return (this.changes.get(id)?.underWay ?? 0) > 0;
  }

  private async hold(nodes: readonly NodeRef[], hold: Hold, { also, onlyOpen }: Taking): Promise<NodeRef[]> {
    const { journal, records, view, claims } = this.use;
    // A cordon that we see is another run's if that run held the node just before, or just after.
    await journal.refresh();
    const earlier = new Map(nodes.map(({ id }) => [id, journal.holdsOn(id, records)[0]]));
    await view.confirmNodes(nodes);
    const seen = new Map(nodes.map(({ id }) => [id, view.nodes.get(id)]));
    await journal.refresh();

    const taken = nodes.filter(({ id }) => !onlyOpen || (seen.get(id)?.eligible && !claims.holderOf('turn', id)));
    // A node that we hold needs no second cordon, unless our hold only steers and another run may open it.
    const toClose = taken.filter(
      (ref) => seen.get(ref.id)?.eligible !== false || (!isHeldForItsTurn(records.of(ref)) && !this.steersAlone(ref)),
    );
    await eachAtOnce(taken, (ref) => {
      const node = seen.get(ref.id);
      const theirs = (journal.holdsOn(ref.id, records)[0] ?? earlier.get(ref.id))?.record.hold;
      return records.update(ref, (record) => {
        const first = record.hold ?? theirs;
        const cordonedBefore = (node && !node.eligible && (!first || closedByOthers(first, node))) || undefined;
        const drainBefore = node?.lastDrain?.startedAt;
        return { ...(also?.(record) ?? record), hold: { ...record.hold, cordonedBefore, drainBefore, ...hold } };
      });
    });
    await eachAtOnce(toClose, (node) => this.close(node));
    return taken;
  }

  private steersAlone(ref: NodeRef): boolean {
    return holds(this.use.records.of(ref)) && this.use.claims.owners.alive.length === 0;
  }

  /** For a node that this run holds already. */
  close({ id }: NodeRef): Promise<void> {
    return this.use.nomad.setEligible(id, false);
  }

  /** On a node that somebody has reopened, each replacement would land and be stopped in turn. */
  async keepClosed(node: NodeRef): Promise<void> {
    if ((await this.closeIfReopened(node)) === 'released') throw releasedMidway(this.use.records.name, node);
  }

  closeIfReopened(node: NodeRef): Promise<Reopening> {
    if (!this.use.view.nodes.get(node.id)?.eligible) return Promise.resolve(undefined);
    const closing = this.closing.get(node.id) ?? this.closeAgain(node).finally(() => this.closing.delete(node.id));
    this.closing.set(node.id, closing);
    return closing;
  }

  private async closeAgain(ref: NodeRef): Promise<Reopening> {
    const { view, journal, records, reporter } = this.use;
    const ever = this.changes.get(ref.id)?.ever;
    // In this order, since a release is recorded before it opens the node.
    const node = await view.confirmNode(ref);
    await journal.refresh();
    if (!node?.eligible || this.isChanging(ref) || this.changes.get(ref.id)?.ever !== ever) return undefined;
    if (!holds(records.of(node))) return 'released';
    const message = `somebody reopened ${node.name}, which ${records.name} has taken out; it is closed again`;
    const remedy = `to stop the run, use \`${command('abort', records.name)}\``;
    reporter.addFinding(warning({ code: 'reopened', subject: node.name, message, remedy }));
    await this.close(node);
    await view.confirmNode(ref);
    return 'closed';
  }

  /** While a task is at work. A drain with a deadline, such as `drain_on_shutdown` sets, would kill it. */
  async keepDrained(ref: NodeRef, meta: Readonly<Record<string, string>>): Promise<void> {
    const { nomad, view, records } = this.use;
    await this.closeIfReopened(ref);
    if (!view.nodes.get(ref.id)?.drainHasDeadline) return;
    const node = await view.refreshNode(ref.id);
    if (!node?.drainHasDeadline) return;
    // An agent that drains itself waits for its drain to be over, and parked work would keep any drain going.
    if (node.lastDrain?.onShutdown) await nomad.endDrain(ref.id, false, records.name);
    else await this.setDrain(ref, meta);
  }

  /** Whether the node is open, or only our hold and other runs' steering keep it closed. */
  async mayOpen(node: Node): Promise<boolean> {
    if (node.eligible) return true;
    const { records, consul, journal, view } = this.use;
    const [foreign] = await Promise.all([consul?.foreignMaintenance(), journal.refresh()]);
    const hold = records.of(node)?.hold ?? journal.holdsOn(node.id, records)[0]?.record.hold;
    // Another run's cordon may have ended since the node was read.
    if (!hold) return (await view.confirmNode(node))?.eligible ?? false;
    return !closedByOthers(hold, node) && !foreign?.has(node.id) && this.otherHolders(node).length === 0;
  }

  /** Opens a node for as long as `task` takes. Ask `mayOpen` first. */
  async openFor<T>(node: Node, task: () => Promise<T>): Promise<T> {
    const { records } = this.use;
    // Another run's steering may end meanwhile, and a cordon that nobody holds would stay for good.
    const borrows = !node.eligible && !records.of(node)?.hold;
    if (borrows) await this.take([node], { kind: 'waiting' });
    const ours = records.of(node)?.hold !== undefined;
    const result = await this.changing([node], async () => {
      try {
        if (!node.eligible) await this.open(node);
        return await task();
      } finally {
        if (ours) await this.close(node);
      }
    });
    if (borrows) await this.end(node);
    return result;
  }

  /** Nomad's own drain, so that its UI and other tools see that the node is out. With `force` it stops all but system jobs. */
  async setDrain(ref: NodeRef, meta: Readonly<Record<string, string>>, force = false): Promise<void> {
    const { nomad, view, records } = this.use;
    const node = view.nodes.get(ref.id);
    const hold = records.of(ref)?.hold;
    if (!node || !hold) return;
    await records.update(ref, changeHold({ drainSet: true, cordonedBefore: closedByOthers(hold, node) || undefined }));
    await nomad.startDrain(ref.id, records.name, meta, force);
  }

  /** Nomad looks at a node again only for a drain that is new. The node stays closed throughout. */
  async renewDrain(ref: NodeRef, meta: Readonly<Record<string, string>>): Promise<void> {
    const { nomad, view, records } = this.use;
    await nomad.endDrain(ref.id, false, records.name);
    await this.setDrain(ref, meta);
    await view.confirmNode(ref);
  }

  /** Undoes what a hold did. Gives whether the node is open afterwards. */
  end(ref: NodeRef, ending: HoldEnding = {}): Promise<boolean> {
    return this.changing([ref], () => this.release(ref, ending));
  }

  private async release(ref: NodeRef, { records = this.use.records, also }: HoldEnding): Promise<boolean> {
    const { nomad, journal, view, consul, reporter } = this.use;
    const hold = records.of(ref)?.hold;
    if (!hold) return view.nodes.get(ref.id)?.eligible ?? false;
    if (hold.consulSet) await this.use.consulMaintenance.end(ref, records);
    await records.update(ref, changeHold({ kind: 'releasing', consulSet: undefined }));
    const [node, foreign] = await Promise.all([view.confirmNode(ref), consul?.foreignMaintenance(), journal.refresh()]);

    const theirs = node && drainedByOthers(hold, node);
    // A node that has had its turn opens, whoever would rather steer work past it.
    const holders = (): OtherHold[] =>
      journal
        .holdsOn(ref.id, records)
        .filter(({ record }) => holds(record) && (hold.kind === 'waiting' || !onlySteers(record.hold)));
    const [holder] = holders();
    const closed = !node || hold.cordonedBefore || theirs || holder !== undefined;
    const waitsForConsul = !closed && foreign?.has(ref.id);
    const ownDrain = hold.drainSet && !theirs && (node?.lastDrain?.run ?? records.name) === records.name;
    if (closed || waitsForConsul) {
      if (node?.draining && ownDrain) await nomad.endDrain(ref.id, false);
    } else {
      await this.open(node);
      await journal.refresh();
      if (holders().length > 0) await this.close(ref);
      // Closed in the mirror and held by nobody, it would read as somebody else's cordon.
      else if (!view.nodes.get(ref.id)?.eligible) await view.confirmNode(ref);
    }

    if (waitsForConsul) {
      await records.update(ref, changeHold({ kind: 'consul', drainSet: undefined }));
      const message = `${ref.name} stays cordoned while it is in Consul maintenance (${foreign?.get(ref.id)})`;
      const remedy = `when that has ended, the next run opens it, as does \`${command('release', records.name, ref.name)}\``;
      reporter.addFinding(warning({ code: 'in-consul-maintenance', subject: ref.name, message, remedy }));
      return false;
    }
    if (node && closed && hold.kind !== 'waiting') {
      const why = holder ? `the run ${holder.run} holds it too` : 'somebody else closed it';
      reporter.say(`${ref.name} stays cordoned: ${why}`);
    }
    await records.update(ref, (record) => ({ ...(also?.(record) ?? record), hold: undefined }));
    return !closed;
  }

  async endAll(nodes: readonly NodeRef[], records = this.use.records): Promise<void> {
    await this.use.batching.countingInFlight(nodes.length, () =>
      eachAtOnce(nodes, (node) => this.end(node, { records })),
    );
  }

  private async changing<T>(nodes: readonly NodeRef[], task: () => Promise<T>): Promise<T> {
    const tallies = nodes.map(({ id }) => {
      const tally = this.changes.get(id) ?? { underWay: 0, ever: 0 };
      this.changes.set(id, Object.assign(tally, { underWay: tally.underWay + 1, ever: tally.ever + 1 }));
      return tally;
    });
    try {
      // A cordon that is on its way must not land after this change.
      await Promise.allSettled(nodes.flatMap(({ id }) => this.closing.get(id) ?? []));
      return await task();
    } finally {
      for (const tally of tallies) tally.underWay--;
    }
  }

  private open({ id, draining }: Node): Promise<void> {
    return draining ? this.use.nomad.endDrain(id, true) : this.use.nomad.setEligible(id, true);
  }
}
