import { uniqBy } from 'es-toolkit';
import type { DrainManifest } from '../../manifest/manifest';
import type { NodeRef } from '../../model/cluster';
import type { NodeResult, RunEvent, RunReport } from '../../model/events';
import { type Finding, refusal } from '../../model/finding';
import { hasFailed } from '../../model/node-record';
import { command } from '../../model/shell';
import type { FlatRecord, RunStatus } from '../../model/status';
import { names } from '../../model/words';
import { outcomeOf, skippedRemedy, whyNotDone } from '../../planner/outcome';
import { triage } from '../../planner/triage';
import type { Services } from '../services';
import { termsOf } from '../terms';
import { processesOf } from './open-run';
import { type Parts, partsFor, preflightFor } from './parts';
import { recordedRun } from './status';

const POLL_MS = 1000;

type Ending = Omit<RunReport, 'version' | 'endedAt'>;

interface Request {
  /** Those that the manifest selects. Without them, all the nodes of the drain. */
  readonly nodes?: readonly NodeRef[];
  readonly onEvent: (event: RunEvent) => void;
}

/** `drain --monitor`: waits for the drain that another process runs, and changes nothing. */
export async function monitor(
  services: Services,
  manifest: DrainManifest,
  { nodes, onEvent }: Request,
): Promise<Ending> {
  const { clock } = services;
  const { name } = manifest;
  const parts = partsFor(services, name);
  const startedAt = clock.date();
  const wanted = nodes && new Set(nodes.map((node) => node.id));
  // How the records stood when a process was first seen. If it leaves them like that, it was refused or cancelled.
  let atFirstProcess: string | undefined;
  for (let stillFor = 0, seen = false; ;) {
    const found = await recordedRun(parts);
    const owners = processesOf(parts);
    const hasProcess = owners.length > 0;
    const isMoving = (node: FlatRecord): boolean =>
      !hasFailed(node) && (owners.some(({ scope }) => scope === node.scope) || parts.claims.turnOn(node) === name);
    const held = (found?.nodes ?? []).filter((node) => node.hold && (wanted?.has(node.id) ?? true));
    const heldIds = new Set(held.map((node) => node.id));
    const unreached = (nodes ?? []).filter((node) => !heldIds.has(node.id));
    const left = held.filter((node) => node.state !== 'drained');
    const records = JSON.stringify([found?.run?.updatedAt, held.map(({ id, state, endedAt }) => [id, state, endedAt])]);
    if (hasProcess) atFirstProcess ??= records;
    const gaveUp = found?.processes === undefined && records === atFirstProcess;
    // A node has no hold until its turn, so only the drain's process tells that more may come.
    const mayReachMore = hasProcess && (!nodes || unreached.length > 0);
    stillFor = mayReachMore || left.some(isMoving) ? 0 : stillFor + 1;
    seen ||= hasProcess || held.length > 0 || isUnfinished(found);
    // A drain that has only just started shows nothing yet, or looks like a detached one, so look twice.
    if (stillFor >= 2 || (nodes && left.length + unreached.length === 0)) {
      const selected = nodes ?? held;
      const restIsLeft = !nodes && (held.length === 0 || isUnfinished(found) || gaveUp);
      const findings = !seen
        ? [noDrain(name)]
        : restIsLeft && left.length === 0
          ? [notDraining(name, `the nodes that the drain ${name} has not drained`)]
          : await whyNotDrained(services, parts, selected, {
              ...manifest,
              // A node that is down may have been left for lack of time, and not for being down.
              onSkipped: isUnfinished(found) && !found?.run?.onlySkipped ? 'fail' : manifest.onSkipped,
            });
      const missed = findings.length > 0 && seen ? unreached : [];
      const results = [...held.map(resultOf), ...missed.map((node) => ({ ...node, result: 'not-reached' as const }))];
      return { name, startedAt, nodes: results, outcome: outcomeOf('finished', findings), findings };
    }
    const reason = `${names([...left, ...unreached]) || 'its nodes are'} not empty yet`;
    if (stillFor === 0 || left.length > 0)
      onEvent({ type: 'waiting', time: clock.date(), subject: `the drain ${name}`, reason });
    await clock.sleep(POLL_MS);
  }
}

function isUnfinished(found: RunStatus | undefined): boolean {
  const status = found?.run?.status ?? 'done';
  // A process that has died before it recorded anything.
  const neverBegan = found?.processes?.some(
    ({ startedAt }) =>
      startedAt > (found.run?.updatedAt ?? Infinity) &&
      startedAt > Math.max(...found.nodes.map(({ endedAt = 0 }) => endedAt)),
  );
  return Boolean(found?.aborted || neverBegan) || (status !== 'done' && status !== 'released');
}

/** It cannot know which system jobs the drain was to leave, so it counts none. */
async function whyNotDrained(
  services: Services,
  parts: Parts,
  matched: readonly NodeRef[],
  manifest: DrainManifest,
): Promise<Finding[]> {
  const terms = termsOf({ ...manifest, policy: { ...manifest.policy, ignoreSystemJobs: true } }, {});
  const { reader } = preflightFor(services, parts, terms);
  await parts.view.loadNodes();
  await reader.readWorkOnDrained(matched);
  // Other drains of this name have the rest of its records.
  const ids = new Set(matched.map(({ id }) => id));
  const progress = { nodes: new Map([...parts.records.nodes].filter(([id]) => ids.has(id))) };
  const situation = { ...reader.current(new Set()), matched, progress };
  const { resumed, queue, failed } = triage(situation);
  const left = [...failed, ...resumed, ...queue];
  const findings = whyNotDone(situation).map((finding) =>
    finding.code === 'skipped'
      ? { ...finding, remedy: skippedRemedy({ adhoc: true }) }
      : notDraining(manifest.name, names(left)),
  );
  return uniqBy(findings, ({ code }) => code);
}

const noDrain = (name: string): Finding =>
  refusal({
    code: 'no-drain',
    subject: name,
    message: `no drain named ${name} is under way, or holds any of these nodes`,
    remedy: `give --name the name that \`${command('status')}\` shows, or drain without --monitor`,
  });

const notDraining = (name: string, undrained: string): Finding =>
  refusal({
    code: 'not-draining',
    subject: name,
    message: `nothing is emptying ${undrained}`,
    remedy: 'drain without --detach or --monitor, which returns when the nodes are empty',
  });

function resultOf({ id, name, state, message, startedAt, endedAt, moves }: FlatRecord): NodeResult {
  const result = state === 'drained' || state === 'failed' || state === 'unknown' ? state : 'held';
  return { id, name, result, message, startedAt, endedAt, moves };
}
