// What `status` says of one node: the journal's record, held against the cluster as it is now.
import { namesJob } from '../model/cluster';
import { hasFailed, isInFlight, isUndo, MENDED_BY_HAND, type HoldKind } from '../model/node-record';
import { command } from '../model/shell';
import type { NodeStatus, RunStatus } from '../model/status';
import { formatTime } from '../model/words';
import { resultOf } from './run-summary';
import { describeStep } from './steps';

const HOLDS: Readonly<Record<HoldKind, string>> = {
  waiting: 'cordoned until its turn',
  wave: 'held',
  kept: 'held until released',
  consul: 'held until Consul maintenance ends',
  releasing: 'being reopened',
};

const STATES: Readonly<Record<NodeStatus['state'], string>> = {
  pending: 'to do',
  begun: 'begun with nothing evicted',
  out: 'being emptied',
  running: 'running',
  returning: 'returning',
  done: 'done',
  drained: 'drained',
  failed: 'failed',
  unknown: 'unknown',
};

export const NODE_COLUMNS = ['Node', 'ID', 'State', 'Time', 'Revision', 'In the cluster', 'Remark', 'Next'];

export const isGone = ({ now }: NodeStatus): boolean => now?.status === 'gone';

/** Somebody has opened it behind the run's back. */
const isOpened = ({ hold, now }: NodeStatus): boolean =>
  Boolean(now?.eligible) && hold !== undefined && hold !== 'releasing' && hold !== 'waiting';

export const isHeld = (node: NodeStatus): boolean => node.hold !== undefined && !isGone(node) && !node.now?.eligible;

export const needsAttention = (node: NodeStatus): boolean =>
  node.hold !== undefined || hasFailed(node) || isInFlight(node);

export function stateOf(node: NodeStatus): string {
  if (isGone(node) && !hasFailed(node)) return 'gone';
  if (node.spared && (node.state === 'pending' || node.state === 'done')) return 'with nothing to undo';
  if (isUndo(node.work) && (node.state === 'done' || node.state === 'failed' || node.state === 'unknown'))
    return resultOf({ result: node.state, undo: true });
  if (node.state === 'drained' && isOpened(node)) return 'open again';
  if (node.state === 'pending' && node.current && node.message !== undefined) return 'to be tried again';
  if (node.state === 'done' && !node.current)
    return node.revision === undefined ? 'still on an earlier revision' : `still on revision ${node.revision}`;
  return node.state === 'returning' && !node.hold ? 'waiting for its system jobs' : STATES[node.state];
}

function aheadStateOf({ ahead, parked, local }: NodeStatus): string | undefined {
  if (!ahead || ahead.needless) return undefined;
  if (ahead.passed === 'prepare') return 'prepared';
  if (ahead.late) return 'too full to be asked or prepared before its drain';
  if (ahead.passed) return 'needs the job';
  return (parked ?? local) && 'being asked or prepared';
}

function activityOf(node: NodeStatus, { live, run }: RunStatus): string {
  const undo = isUndo(run?.work);
  const step = live?.inFlight.find((each) => each.node.id === node.id)?.step;
  if (step && isInFlight(node)) return describeStep(step, undo);
  if (node.state === 'running' && node.stage && !isGone(node)) return describeStep(node.stage, undo && node.current);
  return [stateOf(node), aheadStateOf(node)].filter(Boolean).join(', ');
}

function placeOf(node: NodeStatus): string {
  const { hold, now, unmatched } = node;
  if (isGone(node)) return 'Nomad no longer has it';
  const closed = hold ? HOLDS[hold] : now?.eligible === false && 'cordoned by somebody else';
  return [
    now && now.status !== 'ready' && now.status,
    isOpened(node) ? 'open, though this run holds it' : !now?.eligible && closed,
    unmatched && 'no longer selected',
  ]
    .filter(Boolean)
    .join(', ');
}

function reasonOf(node: NodeStatus, { live }: RunStatus): string {
  const waits = live?.waits ?? [];
  const own = waits.find(({ subject }) => subject === node.name);
  if (own) return `waits: ${own.reason}`;
  // A wait for a job does not say for whose sake it is, so it is a node's only if no other node is in flight.
  const isAlone = (node.state === 'begun' || node.state === 'out') && live?.inFlight.length === 1;
  const shared = isAlone ? waits.find(({ subject }) => namesJob(subject)) : undefined;
  return shared ? `waits for ${shared.subject}: ${shared.reason}` : (node.message ?? '');
}

function nextOf(node: NodeStatus, { name, underWay }: RunStatus): string {
  const on = (verb: string): string => `\`${command(verb, name, node.name)}\``;
  if (hasFailed(node)) return on(isGone(node) ? 'release' : 'retry');
  if (underWay) return node.state === 'running' ? on('logs --follow') : '';
  return node.hold === 'kept' || (node.hold && node.state === 'drained') ? on('release') : '';
}

/** Under `NODE_COLUMNS`, from the ID on. */
export function cellsOf(node: NodeStatus, run: RunStatus): string[] {
  // The record of a node that was mended by hand keeps the time of its failure.
  const endedAt = node.message === MENDED_BY_HAND ? undefined : node.endedAt;
  const time = isInFlight(node) ? node.startedAt : endedAt;
  const revision = node.revision ?? (node.current && isInFlight(node) ? run.run?.revision : undefined);
  return [
    node.id.slice(0, 8),
    activityOf(node, run),
    time === undefined ? '' : `${isInFlight(node) ? 'since ' : ''}${formatTime(time)}`,
    revision ?? '',
    placeOf(node),
    reasonOf(node, run),
    nextOf(node, run),
  ];
}
