// A node is cordoned while any run holds it. Each run writes its hold before it looks at the others', so of two that
// race, at least one sees the other.
import type { Ledger } from '../journal/ledger';
import { eachAtOnce } from '../model/async';
import type { NodeRef } from '../model/cluster';
import { warning } from '../model/finding';
import { drainedByOthers, holds, type Claim, type Hold, type NodeRecord } from '../model/progress';
import { command } from '../model/words';
import type { Session } from './session';
import { endConsulMaintenance } from './steps/consul';

const NO_HOLD = {
  hold: undefined,
  cordonedBefore: undefined,
  drainBefore: undefined,
  drainSet: undefined,
  urgent: undefined,
  scope: undefined,
};

export function otherHolders(session: Session, { id }: NodeRef, ledger = session.ledger): Claim[] {
  return session.journal.claimsOn(id, ledger).filter((claim) => holds(claim.record));
}

/** Records the hold, and whether a cordon was there before any run's. It does not cordon. */
export async function takeHolds(
  session: Session,
  nodes: readonly NodeRef[],
  hold: Hold,
  change: (node: NodeRef) => Partial<NodeRecord> = () => ({}),
): Promise<void> {
  if (nodes.length === 0) return;
  const { journal, ledger, view } = session;
  // A cordon that we see is another run's if that run held the node just before, or just after.
  await journal.refresh();
  const earlier = new Map(nodes.map(({ id }) => [id, journal.claimsOn(id, ledger)[0]]));
  await view.refreshNodes(nodes);
  const seen = new Map(nodes.map(({ id }) => [id, view.nodes.get(id)]));
  await journal.refresh();

  await eachAtOnce(nodes, (ref) => {
    const node = seen.get(ref.id);
    const own = session.record(ref);
    const first = own?.hold ? own : (journal.claimsOn(ref.id, ledger)[0] ?? earlier.get(ref.id))?.record;
    const cordonedBefore = node && !node.eligible && (!first || first.cordonedBefore || drainedByOthers(first, node));
    const before = { cordonedBefore: cordonedBefore || undefined, drainBefore: node?.lastDrain?.startedAt };
    return ledger.update(ref, { hold, ...before, ...change(ref) });
  });
}

/** Undoes what a hold did. Gives whether the node is open afterwards. */
export async function endHold(session: Session, ref: NodeRef, ledger: Ledger = session.ledger): Promise<boolean> {
  const { nomad, journal, view } = session;
  const record = ledger.nodes.get(ref.id);
  if (!record?.hold) return view.nodes.get(ref.id)?.eligible ?? false;
  await endConsulMaintenance(session, record, ledger);
  await ledger.update(ref, { hold: 'releasing', consulSet: undefined });
  const [node, foreign] = await Promise.all([
    view.refreshNode(ref.id),
    session.consul?.foreignMaintenance(),
    journal.refresh(),
  ]);

  const theirs = node && drainedByOthers(record, node);
  const [holder] = otherHolders(session, ref, ledger);
  const closed = !node || record.cordonedBefore || theirs || holder !== undefined;
  const waitsForConsul = !closed && foreign?.has(ref.id);
  const ownDrain = record.drainSet && !theirs && (node?.lastDrain?.run ?? ledger.name) === ledger.name;
  if (closed || waitsForConsul) {
    if (node?.draining && ownDrain) await nomad.endDrain(ref.id, false);
  } else {
    await (node.draining ? nomad.endDrain(ref.id, true) : nomad.setEligible(ref.id, true));
    await journal.refresh();
    if (otherHolders(session, ref, ledger).length > 0) await nomad.setEligible(ref.id, false);
  }

  if (waitsForConsul) {
    await ledger.update(ref, { hold: 'consul', drainSet: undefined });
    const message = `${ref.name} stays cordoned while it is in Consul maintenance (${foreign?.get(ref.id)})`;
    const remedy = `when that has ended, the next run opens it, as does \`${command('release', ledger.name, ref.name)}\``;
    session.addFinding(warning({ code: 'in-consul-maintenance', subject: ref.name, message, remedy }));
    return false;
  }
  if (node && closed && record.hold !== 'waiting') {
    session.say(
      `${ref.name} stays cordoned: ${holder ? `the run ${holder.run} holds it too` : 'somebody else closed it'}`,
    );
  }
  await ledger.update(ref, NO_HOLD);
  return !closed;
}

/** For a node that was only cordoned. */
export async function reopen(session: Session, ref: NodeRef, ledger: Ledger = session.ledger): Promise<void> {
  await endHold(session, ref, ledger);
  await forgetIfBlank(ledger, ref);
}

/** Forgets a node about which there is nothing to remember. */
export async function forgetIfBlank(ledger: Ledger, ref: NodeRef): Promise<void> {
  const record = ledger.nodes.get(ref.id);
  if (record?.state !== 'pending' || record.hold || record.parked || record.hooked || record.stage || record.metaSet)
    return;
  await ledger.forget(ref);
}

/** Nomad's own drain, so that its UI and other tools see that the node is out. */
export async function setDrain(session: Session, ref: NodeRef, meta: Readonly<Record<string, string>>): Promise<void> {
  const node = session.view.nodes.get(ref.id);
  const record = session.record(ref);
  if (!node || !record) return;
  const cordonedBefore = record.cordonedBefore || drainedByOthers(record, node) || undefined;
  if (!record.drainSet || cordonedBefore) await session.ledger.update(ref, { drainSet: true, cordonedBefore });
  await session.nomad.startDrain(ref.id, session.name, meta);
}
