// Follows the Consul maintenance that others set.
import { hasKey } from '../../clients/filter';
import { ApiError } from '../../clients/http';
import { parseManifest } from '../../manifest/manifest';
import type { Policy } from '../../manifest/policy';
import { eachAtOnce } from '../../model/async';
import { isReady, type NodeRef } from '../../model/cluster';
import type { Outcome, RunEvent, RunReport } from '../../model/events';
import { badInput, type Finding, findingsOf, Problem, refusal } from '../../model/finding';
import { hasFailed, holds } from '../../model/node-record';
import { count, names } from '../../model/words';
import { failureFinding } from '../../planner/blockers';
import type { Services } from '../services';
import { apply } from './apply';
import { type Parts, partsFor, runCommand } from './parts';
import { releaseNodes } from './release';

export interface SyncOptions {
  readonly action: 'meta' | 'cordon' | 'drain';
  /** With more nodes in maintenance than this, no more are acted on. By default a quarter of all, and at least 1. */
  readonly maxNodes?: number;
  readonly watch: boolean;
  readonly policy: Policy;
  readonly accept?: readonly string[];
}

const SYNC_NAME = 'consul-sync';
const META_KEY = 'consul_maintenance';
const POLL_MS = 2000;
const RETRY_MS = 30_000;

export function consulSync(services: Services, options: SyncOptions): Promise<RunReport> {
  const outer = partsFor(services, SYNC_NAME);
  // Each pass has a report of its own, whose end is not the end of this one.
  const emit = (event: RunEvent): void => {
    if (event.type === 'node') outer.reporter.results.set(event.node.id, event.node);
    if (event.type !== 'finished') services.emit(event);
  };
  return runCommand(services, outer, async () => {
    const { consul, reporter } = outer;
    const { clock } = services;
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
          reporter.findings.push(...findings);
          return outcome === 'done' ? 'finished' : outcome;
        }
        const refusals = findings.filter((finding) => finding.severity === 'refusal');
        const complaint = JSON.stringify(refusals);
        if (complaint !== last.complaint) for (const finding of refusals) reporter.emit({ type: 'finding', finding });
        last = { state, complaint, until: clock.now() + RETRY_MS * (outcome === 'done' ? 10 : 1) };
      }
      await clock.sleep(POLL_MS, services.signal);
    }
    return options.watch ? 'finished' : 'halted';
  });
}

async function pass(
  services: Services,
  options: SyncOptions,
): Promise<{ outcome: Outcome; findings: readonly Finding[] }> {
  const parts = partsFor(services, SYNC_NAME);
  let toDrain: NodeRef[] = [];
  const report = await runCommand(services, parts, async () => {
    const wanted = await undoAndChoose(services, parts, options);
    if (options.action === 'meta') await publish(services, parts, wanted);
    else if (options.action === 'cordon') await cordon(parts, wanted);
    else toDrain = notDrained(parts, wanted);
    return 'finished';
  });
  if (toDrain.length === 0) return report;
  const nodes = { ids: toDrain.map((node) => node.id) };
  const manifest = parseManifest(
    { version: 1, kind: 'drain', name: SYNC_NAME, nodes, reason: 'in Consul maintenance', accept: options.accept },
    SYNC_NAME,
  );
  const drained = await apply(services, { ...manifest, policy: options.policy }, { adhoc: true });
  return {
    outcome: report.outcome === 'done' ? drained.outcome : report.outcome,
    findings: [...report.findings, ...drained.findings],
  };
}

/** One that has failed waits for a person, and one that somebody has reopened is drained again. */
function notDrained({ view, records, reporter }: Parts, nodes: readonly NodeRef[]): NodeRef[] {
  return nodes.filter((node) => {
    const record = records.of(node);
    if (record && hasFailed(record)) reporter.addFinding(refusal(failureFinding(SYNC_NAME, record)));
    return !hasFailed(record) && (record?.state !== 'drained' || view.nodes.get(node.id)?.eligible);
  });
}

/** Undoes our changes on nodes whose maintenance has ended, and gives those that are in it. */
async function undoAndChoose(services: Services, parts: Parts, { maxNodes }: SyncOptions): Promise<NodeRef[]> {
  const { view, consul, journal, records } = parts;
  await Promise.all([view.loadNodes(), journal.open(SYNC_NAME)]);
  if ((await services.consul?.nodeNames())?.length === 0) {
    throw Problem.of({
      code: 'permission-denied',
      subject: 'Consul',
      message: 'Consul shows no node to this token',
      remedy: 'give CONSUL_HTTP_TOKEN read on all nodes',
    });
  }
  const inConsulMaintenance = (await consul?.foreignMaintenance()) ?? new Map<string, string>();
  // A node that is down may have left Consul's list with its maintenance still on.
  const ended = [...records.nodes.values()].filter(
    ({ id }) => !inConsulMaintenance.has(id) && (isReady(view.nodes.get(id)) || !view.nodes.has(id)),
  );
  await eachAtOnce(
    ended.filter((record) => record.metaSet),
    async (record) => {
      if (view.nodes.has(record.id) && !(await setMeta(services, parts, record, null))) return;
      await records.update(record, (each) => ({ ...each, metaSet: undefined }));
    },
  );
  const held = ended.filter((record) => record.hold).map((record) => record.id);
  if (held.length > 0) await releaseNodes(services, parts, { nodes: held, ignoreMissing: true, keepController: true });

  const nodes = [...inConsulMaintenance.keys()].map((id) => view.nodes.get(id)).filter(isReady);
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

async function publish(services: Services, parts: Parts, nodes: readonly NodeRef[]): Promise<void> {
  if (nodes.length === 0) return;
  const having = new Set(await services.nomad.nodeIds(hasKey('Meta', META_KEY)));
  await eachAtOnce(
    nodes.filter(({ id }) => !having.has(id)),
    async (node) => {
      await parts.records.update(node, (record) => ({ ...record, metaSet: true }));
      await setMeta(services, parts, node, 'true');
    },
  );
}

/** It goes through the node's own agent, so one that does not answer must not hold up the others. */
async function setMeta(
  { nomad }: Services,
  { reporter }: Parts,
  node: NodeRef,
  value: string | null,
): Promise<boolean> {
  reporter.started = true;
  try {
    await nomad.setNodeMeta(node.id, { [META_KEY]: value });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    for (const finding of findingsOf(error))
      reporter.addFinding({ ...finding, subject: node.name, message: `${node.name}: ${finding.message}` });
    return false;
  }
  reporter.say(`${value ? 'set' : 'removed'} the meta ${META_KEY} on ${node.name}`);
  return true;
}

async function cordon({ view, records, reporter, cordons }: Parts, all: readonly NodeRef[]): Promise<void> {
  const nodes = all.filter((node) => !holds(records.of(node)) || view.nodes.get(node.id)?.eligible);
  reporter.started ||= nodes.length > 0;
  await cordons.take(nodes, { kind: 'consul' });
  for (const node of nodes)
    reporter.result(node, { result: 'held', message: 'cordoned while it is in Consul maintenance' });
}
