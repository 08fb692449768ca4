// Follows the Consul maintenance that others set.
import { hasKey } from '../../clients/filter';
import { ApiError } from '../../clients/http';
import { parseManifest } from '../../manifest/manifest';
import type { Policy } from '../../manifest/policy';
import { eachAtOnce } from '../../model/async';
import { isReady, type NodeRef } from '../../model/cluster';
import type { Outcome, RunEvent, RunReport } from '../../model/events';
import { badInput, findingsOf, Problem, type Finding } from '../../model/finding';
import { hasFailed, holds } from '../../model/progress';
import { count, names } from '../../model/words';
import { takeHolds, forgetIfBlank } from '../holds';
import type { Services } from '../services';
import { Session } from '../session';
import { apply } from './apply';
import { releaseNodes } from './release';

export interface SyncOptions {
  readonly action: 'meta' | 'cordon' | 'drain';
  /** With more nodes in maintenance than this, no more are acted on. By default a quarter of all, and at least 1. */
  readonly maxNodes?: number;
  readonly watch: boolean;
  readonly policy: Policy;
}

const SYNC_NAME = 'consul-sync';
const META_KEY = 'consul_maintenance';
const POLL_MS = 2000;
const RETRY_MS = 30_000;

export function consulSync(services: Services, options: SyncOptions): Promise<RunReport> {
  const outer = new Session(services, SYNC_NAME);
  // Each pass has a session of its own, whose end is not the end of this one.
  const emit = (event: RunEvent): void => {
    if (event.type === 'node') outer.results.set(event.node.id, event.node);
    if (event.type !== 'finished') services.emit(event);
  };
  return outer.operate(async () => {
    const { consul, clock } = outer;
    if (!consul) throw badInput('Consul', 'Consul is not configured', 'set CONSUL_HTTP_ADDR');
    let last = { state: '', until: 0, complaint: '' };
    while (!services.signal.aborted) {
      const state = await consul.foreignMaintenance().then(
        (nodes) => [...nodes.keys()].sort().join(),
        () => 'unreachable',
      );
      if (state !== last.state || clock.now() >= last.until) {
        const { outcome, findings } = await pass({ ...services, emit }, options);
        if (!options.watch) {
          outer.findings.push(...findings);
          return outcome;
        }
        const refusals = findings.filter((finding) => finding.severity === 'refusal');
        const complaint = JSON.stringify(refusals);
        if (complaint !== last.complaint) for (const finding of refusals) outer.emit({ type: 'finding', finding });
        last = { state, complaint, until: clock.now() + RETRY_MS * (outcome === 'done' ? 10 : 1) };
      }
      await clock.sleep(POLL_MS, services.signal);
    }
    return options.watch ? 'done' : 'halted';
  });
}

async function pass(
  services: Services,
  options: SyncOptions,
): Promise<{ outcome: Outcome; findings: readonly Finding[] }> {
  const session = new Session(services, SYNC_NAME);
  let toDrain: NodeRef[] = [];
  const report = await session.operate(async () => {
    const wanted = await undoAndChoose(session, options);
    if (options.action === 'meta') await publish(session, wanted);
    else if (options.action === 'cordon') await cordon(session, wanted);
    else
      toDrain = wanted.filter((node) => session.record(node)?.state !== 'drained' && !hasFailed(session.record(node)));
    return session.findings.some((finding) => finding.severity === 'refusal') ? 'halted' : 'done';
  });
  if (toDrain.length === 0) return report;
  const nodes = { ids: toDrain.map((node) => node.id) };
  const manifest = parseManifest(
    { version: 1, kind: 'drain', name: SYNC_NAME, nodes, reason: 'in Consul maintenance' },
    SYNC_NAME,
  );
  const drained = await apply(services, { ...manifest, policy: options.policy }, { adhoc: true });
  return {
    outcome: report.outcome === 'done' ? drained.outcome : report.outcome,
    findings: [...report.findings, ...drained.findings],
  };
}

/** Undoes our changes on nodes whose maintenance has ended, and gives those that are in it. */
async function undoAndChoose(session: Session, { maxNodes }: SyncOptions): Promise<NodeRef[]> {
  const { view, ledger } = session;
  await Promise.all([view.loadNodes(), session.journal.open(SYNC_NAME)]);
  if ((await session.services.consul?.nodeNames())?.length === 0) {
    throw Problem.of({
      code: 'permission-denied',
      subject: 'Consul',
      message: 'Consul shows no node to this token',
      remedy: 'give CONSUL_HTTP_TOKEN read on all nodes',
    });
  }
  const inMaintenance = (await session.consul?.foreignMaintenance()) ?? new Map<string, string>();
  // A node that is down may have left Consul's list with its maintenance still on.
  const ended = [...ledger.nodes.values()].filter(
    ({ id }) => !inMaintenance.has(id) && (isReady(view.nodes.get(id)) || !view.nodes.has(id)),
  );
  await eachAtOnce(
    ended.filter((record) => record.metaSet),
    async (record) => {
      if (view.nodes.has(record.id) && !(await setMeta(session, record, null))) return;
      await ledger.update(record, { metaSet: undefined });
      await forgetIfBlank(ledger, record);
    },
  );
  const held = ended.filter((record) => record.hold).map((record) => record.id);
  if (held.length > 0) await releaseNodes(session, { nodes: held, lenient: true });

  const nodes = [...inMaintenance.keys()].map((id) => view.nodes.get(id)).filter(isReady);
  const most = maxNodes ?? Math.max(1, Math.floor([...view.nodes.values()].filter(isReady).length / 4));
  if (nodes.length <= most) return nodes;
  throw Problem.of({
    code: 'too-many-in-maintenance',
    subject: SYNC_NAME,
    message: `${count(nodes.length, 'node')} in Consul maintenance is above the cap of ${most}, so no more are followed`,
    details: [names(nodes, 20)],
    remedy: 'if that is meant, raise --max-nodes',
  });
}

async function publish(session: Session, nodes: readonly NodeRef[]): Promise<void> {
  if (nodes.length === 0) return;
  const having = new Set(await session.nomad.nodeIds(hasKey('Meta', META_KEY)));
  await eachAtOnce(
    nodes.filter(({ id }) => !having.has(id)),
    async (node) => {
      await session.ledger.update(node, { metaSet: true });
      await setMeta(session, node, 'true');
    },
  );
}

/** It goes through the node's own agent, so one that does not answer must not hold up the others. */
async function setMeta(session: Session, node: NodeRef, value: string | null): Promise<boolean> {
  session.started = true;
  try {
    await session.nomad.setNodeMeta(node.id, { [META_KEY]: value });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    for (const finding of findingsOf(error)) session.addFinding({ ...finding, subject: node.name });
    return false;
  }
  session.say(`${value ? 'set' : 'removed'} the meta ${META_KEY} on ${node.name}`);
  return true;
}

async function cordon(session: Session, all: readonly NodeRef[]): Promise<void> {
  const nodes = all.filter((node) => !holds(session.record(node)) || session.view.nodes.get(node.id)?.eligible);
  session.started ||= nodes.length > 0;
  await takeHolds(session, nodes, 'consul');
  await eachAtOnce(nodes, ({ id }) => session.nomad.setEligible(id, false));
  for (const node of nodes)
    session.report(node, { result: 'held', message: 'cordoned while it is in Consul maintenance' });
}
