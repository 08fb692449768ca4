import { ApiError } from '../../clients/http';
import { readNote } from '../../journal/controller-notes';
import { liveViewOf, outlineOf, revisionsIn } from '../../journal/displays';
import type { RunRecords } from '../../journal/run-records';
import { digestsOf } from '../../manifest/identity';
import { isHandedOver, isRelease } from '../../manifest/kinds';
import type { Manifest } from '../../manifest/manifest';
import { nodeGroupSchema } from '../../manifest/selector';
import { eachAtOnce } from '../../model/async';
import type { NodeRef } from '../../model/cluster';
import { naturalOrder } from '../../model/collections';
import { Problem } from '../../model/finding';
import { toFlat } from '../../model/flat-record';
import { isUndo, sameDigests } from '../../model/node-record';
import type { Review } from '../../model/plan';
import type { NodeNow, NodeStatus, ProcessStatus, RunStatus, Status } from '../../model/status';
import { blockers } from '../../planner/blockers';
import { outcomeOf, whyNotDone } from '../../planner/outcome';
import { droppedPin } from '../../planner/stays';
import { triage } from '../../planner/triage';
import { hasNothingToUndo } from '../../planner/undo';
import { select } from '../preflight/selection';
import type { Services } from '../services';
import { openRunOrStarting } from './open-run';
import { outlook } from './outlook';
import { type Parts, partsFor } from './parts';

/** The journal, held against the cluster as it is now. */
export async function status(services: Services, name?: string): Promise<Status> {
  const parts = partsFor(services, name ?? '');
  const [found] = await Promise.all([readRecords(parts, name), parts.view.loadNodes()]);
  return { ...found, runs: await eachAtOnce(found.runs, (run) => withCluster(services, parts, run)) };
}

async function readRecords(parts: Parts, name?: string): Promise<Status> {
  const { journal, records, claims } = parts;
  await (name === undefined ? Promise.all([claims.owners.refresh(), journal.refresh()]) : openRunOrStarting(parts));
  const leases = leasesIn({ claims });
  const runs = (name === undefined ? journal.runs() : [records]).map((run) => statusOf(run, leases));
  return { version: 1, lease: leases[0], leases, runs: runs.sort((a, b) => naturalOrder(a.name, b.name)) };
}

const leasesIn = ({ claims }: Pick<Parts, 'claims'>): ProcessStatus[] =>
  claims.owners.listed
    .map(({ run, holder, startedAt, renewedAt, scope }) => ({ run, holder, startedAt, renewedAt, scope }))
    .sort((a, b) => naturalOrder(a.run, b.run));

function statusOf(records: RunRecords, leases: readonly ProcessStatus[]): RunStatus {
  const processes = leases.filter(({ run }) => run === records.name);
  const { name, run, abort, pause, approvals, nodes, surges, actor, handed } = records;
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
    processes: processes.length > 0 ? processes : undefined,
    surged: [...surges.values()].map((surge) => surge.job),
    staying: records.stays.size > 0 ? [...records.stays.values()] : undefined,
    startedBy: actor && { by: actor.by, at: actor.at },
    handed,
  };
}

async function withCluster(services: Services, { journal, view, claims }: Parts, found: RunStatus): Promise<RunStatus> {
  const { nomad } = services;
  const { name, run, handed, startedBy } = found;
  const records = journal.records(name);
  const underWay = claims.owners.likelyAlive.some((owner) => owner.run === name);
  const [outline, controller] = await Promise.all([
    outlineOf(nomad.variables, name).read(),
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
  const spared = ({ id }: NodeRef): true | undefined =>
    (isUndo(run?.work) && hasNothingToUndo(records.nodes.get(id))) || undefined;
  const nodes = found.nodes.map((node) => ({
    ...node,
    revision: labels.get(node.work?.revision ?? ''),
    now: nowOf(node),
    spared: spared(node),
    unmatched: (ids && !ids.has(node.id)) || undefined,
  }));
  const unreached = matched
    ?.filter(({ id }) => !records.nodes.has(id))
    .map(({ id, name }): NodeStatus => ({
      id,
      name,
      state: 'pending',
      current: true,
      spared: spared({ id, name }),
      now: nowOf({ id, name }),
    }));
  const total = unreached ? nodes.length + unreached.length : Math.max(nodes.length, hasGroup ? run.groupSize : 0);
  const live = underWay ? await liveViewOf(nomad.variables, name).read() : undefined;
  const staying =
    found.staying &&
    (await eachAtOnce(found.staying, async (stay) => {
      await view.refreshVersions(stay.job).catch(unreadable);
      return { ...stay, nodeName: view.nodes.get(stay.node)?.name, dropped: droppedPin(view, stay, name) && true };
    }));
  return { ...found, nodes, unreached, total, underWay, live, controller, staying };
}

/** What a token may not read, or what is damaged, is left out. */
function unreadable(error: unknown): undefined {
  if (error instanceof Problem && !(error instanceof ApiError && error.transient)) return undefined;
  throw error;
}

export const findRun = (services: Services, name: string): Promise<RunStatus | undefined> =>
  recordedRun(partsFor(services, name));

/** Nothing if there is no such run. A second call reads only what has changed. */
export async function recordedRun(parts: Parts): Promise<RunStatus | undefined> {
  const { journal, records, claims } = parts;
  await claims.owners.refresh();
  await journal.openOnly(records.name);
  const found = statusOf(records, leasesIn(parts));
  return records.pages.exists || found.processes ? found : undefined;
}

/** Whether the apply that was given this ticket got to its end. */
export async function hasFinished(services: Services, manifest: Manifest, ticket: string): Promise<boolean> {
  const { journal, records } = partsFor(services, manifest.name);
  await journal.open(manifest.name);
  const { run, handed } = records;
  // A `release` closes a drain that never finished, too.
  const end = isRelease(manifest) ? 'released' : 'done';
  return handed?.ticket === ticket || (run?.ticket === ticket && run.status === end);
}

/** Whether a deploy would succeed with nothing to do, whoever has done the work. */
export async function isDone(services: Services, manifest: Manifest, review?: Review): Promise<boolean> {
  if (isHandedOver(manifest))
    return sameDigests((await findRun(services, manifest.name))?.handed?.work, digestsOf(manifest));
  const { idle, situation } = await outlook(services, manifest, review);
  const findings = isRelease(manifest) ? [] : [...blockers(situation, triage(situation)), ...whyNotDone(situation)];
  return idle && outcomeOf('finished', findings) === 'done';
}
