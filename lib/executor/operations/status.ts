import { ApiError } from '../../clients/http';
import { readNote } from '../../journal/controller-notes';
import { liveViewOf, outlineOf, revisionsIn } from '../../journal/displays';
import { readLease } from '../../journal/lease';
import type { RunRecords } from '../../journal/run-records';
import { nodeGroupSchema } from '../../manifest/selector';
import { eachAtOnce } from '../../model/async';
import type { NodeRef } from '../../model/cluster';
import { naturalOrder } from '../../model/collections';
import { Problem } from '../../model/finding';
import { toFlat } from '../../model/flat-record';
import { sameDigests } from '../../model/node-record';
import type { NodeNow, NodeStatus, RunStatus, Status } from '../../model/status';
import { select } from '../preflight/selection';
import type { Services } from '../services';
import { isUnderWay } from './liveness';
import { openRun } from './open-run';
import { partsFor, type Parts } from './parts';

/** The journal, held against the cluster as it is now. */
export async function status(services: Services, name?: string): Promise<Status> {
  const parts = partsFor(services, name ?? '');
  const [found] = await Promise.all([readRecords(services, parts, name), parts.view.loadNodes()]);
  return { ...found, runs: await eachAtOnce(found.runs, (run) => withCluster(services, parts, run)) };
}

/** By the journal alone. */
export const recordedStatus = (services: Services, name: string): Promise<Status> =>
  readRecords(services, partsFor(services, name), name);

async function readRecords({ nomad }: Services, { journal, records }: Parts, name?: string): Promise<Status> {
  const [lease] = await Promise.all([
    readLease(nomad.variables),
    name === undefined ? journal.refresh() : openRun(journal, name),
  ]);
  return {
    version: 1,
    lease: lease && { run: lease.run, holder: lease.holder, renewedAt: lease.renewedAt },
    runs: (name === undefined ? journal.runs() : [records]).map(statusOf).sort((a, b) => naturalOrder(a.name, b.name)),
  };
}

function statusOf(records: RunRecords): RunStatus {
  const { name, run, abort, pause, approvals, nodes, surges, presences, actor, handed } = records;
  return {
    name,
    run,
    aborted: abort !== undefined,
    paused: pause,
    approvals: approvals.size > 0 ? [...approvals.values()].sort((a, b) => a.after - b.after) : undefined,
    nodes: [...nodes.values()]
      .map(toFlat)
      .map((record) => ({ ...record, current: !run || !record.work || sameDigests(record.work, run.work) }))
      .sort((a, b) => naturalOrder(a.name, b.name)),
    processes: presences.size > 0 ? [...presences.values()] : undefined,
    surged: [...surges.values()].map((surge) => surge.job),
    startedBy: actor && { by: actor.by, at: actor.at },
    handed,
  };
}

async function withCluster(services: Services, { journal, view }: Parts, found: RunStatus): Promise<RunStatus> {
  const { nomad } = services;
  const { name, run, handed, startedBy } = found;
  const records = journal.records(name);
  const [outline, underWay, controller] = await Promise.all([
    outlineOf(nomad.variables, name).read(),
    isUnderWay(services, records),
    (handed ?? startedBy?.by.controller) ? readNote(nomad.variables, name).catch(unreadable) : undefined,
  ]);
  // A drain that is over waits for no node.
  const hasGroup = run && (run.kind === 'maintenance' || !['done', 'released', 'aborted'].includes(run.status));
  const selector = hasGroup ? nodeGroupSchema.safeParse(outline?.nodes).data : undefined;
  const matched = selector && (await select({ nomad, view }, selector).catch(unreadable));
  const ids = matched && new Set(matched.map(({ id }) => id));
  const labels = new Map(revisionsIn(outline, records).map(({ work, revision }) => [work.revision, revision]));
  const nowOf = ({ id }: NodeRef): NodeNow => {
    const { status = 'gone', eligible } = view.nodes.get(id) ?? {};
    return { status, eligible };
  };
  const nodes = found.nodes.map((node) => ({
    ...node,
    revision: labels.get(node.work?.revision ?? ''),
    now: nowOf(node),
    unmatched: (ids && !ids.has(node.id)) || undefined,
  }));
  const unreached = matched
    ?.filter(({ id }) => !records.nodes.has(id))
    .map(({ id, name }): NodeStatus => ({ id, name, state: 'pending', current: true, now: nowOf({ id, name }) }));
  const total = unreached ? nodes.length + unreached.length : Math.max(nodes.length, hasGroup ? run.groupSize : 0);
  const live = underWay ? await liveViewOf(nomad.variables, name).read() : undefined;
  return { ...found, nodes, unreached, total, underWay, live, controller };
}

/** What a token may not read, or what is damaged, is left out. */
function unreadable(error: unknown): undefined {
  if (error instanceof Problem && !(error instanceof ApiError && error.transient)) return undefined;
  throw error;
}
