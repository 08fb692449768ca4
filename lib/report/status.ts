import { groupBy, naturalOrder } from '../model/collections';
import { hasFailed, isInFlight, type HoldKind } from '../model/node-record';
import { awaitedApproval, describePoint } from '../model/progress';
import type { RunStatus, Status } from '../model/status';
import { describeWho } from '../model/who';
import { command, count, formatDuration, some } from '../model/words';
import { columns, sections, toned, type Line } from './lines';
import { blocks, code, COMMENT_BYTES, more, sentence, table, within } from './markdown';
import { remarkOf } from './run-report';

type NodeStatus = RunStatus['nodes'][number];

const MOST_IN_OVERVIEW = 20;

const HOLDS: Readonly<Record<HoldKind, string>> = {
  waiting: 'cordoned until its turn',
  wave: 'held',
  kept: 'held until released',
  consul: 'held until Consul maintenance ends',
  releasing: 'being reopened',
};

const needsEyes = (node: NodeStatus): boolean => node.hold !== undefined || hasFailed(node) || isInFlight(node);
const ago = (time: number, now: number): string => `${formatDuration(Math.max(1000, now - time))} ago`;

const stateOf = (node: NodeStatus): string =>
  node.state === 'done' && !node.current
    ? 'done with earlier work'
    : node.state === 'returning' && !node.hold
      ? 'proving'
      : node.state;

function leaseOf({ lease }: Status, now: number): string {
  if (!lease) return 'no run holds the lease';
  return `${lease.run} holds the lease (${lease.holder}, renewed ${ago(lease.renewedAt, now)})`;
}

function headingOf({ name, run, aborted }: RunStatus, { lease }: Status, now: number): string {
  if (!run) return aborted ? 'abort requested' : 'no run is recorded, only its nodes';
  const manner = [run.strategy, run.overlap && 'overlap', run.cordon && `${run.cordon} cordons`];
  const kind = [run.kind, run.revision !== undefined && `revision ${run.revision}`, ...manner]
    .filter(Boolean)
    .join(', ');
  const state =
    run.status === 'running' && lease?.run !== name ? 'unfinished, and no process holds its lease' : run.status;
  const status = aborted && run.status !== 'aborted' ? `${state}, abort requested` : state;
  return `${status} (${kind}; updated ${ago(run.updatedAt, now)})`;
}

function factsOf(
  { name, run, nodes, surged, paused, approvals = [] }: RunStatus,
  { lease }: Status,
  now: number,
): string[] {
  const awaited = awaitedApproval(approvals, run);
  const resume = `\`${command('resume', name)}\``;
  const waitingFor = run?.status === 'running' && lease?.run === name ? (run.waitingFor ?? []) : [];
  const states = [...groupBy(nodes, stateOf)].map(([state, same]) => `${same.length} ${state}`);
  const held = nodes.filter((node) => node.hold).length;
  return [
    run?.message,
    nodes.length > 0 && `${count(nodes.length, 'node')}: ${states.join(', ')}; ${held || 'none'} held`,
    ...waitingFor.map((reason) => `the next ${run?.strategy ? 'node' : 'wave'} waits: ${reason}`),
    paused && `paused by ${describeWho(paused.by)}, ${ago(paused.at, now)}; to lift that, run ${resume}`,
    ...approvals
      .slice(-5)
      .map(
        (each) =>
          each.given && `approved ${describePoint(each)} by ${describeWho(each.given.by)}, ${ago(each.given.at, now)}`,
      ),
    awaited && `waits for an approval ${describePoint(awaited)}; to give it, run ${resume}`,
    surged.length > 0 && `jobs with a temporary surge edit: ${some(surged, 10)}`,
    nodes.some(hasFailed) &&
      `to try again, run \`${command('retry', name)}\`; to return nodes, \`${command('release', name)}\``,
  ].filter((fact): fact is string => Boolean(fact));
}

function listed(run: RunStatus, everyNode: boolean): NodeStatus[] {
  const rank = (node: NodeStatus): number => (hasFailed(node) ? 0 : isInFlight(node) ? 1 : node.hold ? 2 : 3);
  return run.nodes
    .filter((node) => everyNode || needsEyes(node))
    .sort((a, b) => rank(a) - rank(b) || naturalOrder(a.name, b.name));
}

function aheadStateOf({ ahead, parked, local }: NodeStatus): string | undefined {
  if (!ahead || ahead.needless) return undefined;
  if (ahead.passed === 'prepare') return 'prepared';
  if (ahead.late) return 'too full to be asked or prepared before its drain';
  if (ahead.passed) return 'needs the job';
  return (parked ?? local) && 'being asked or prepared';
}

const cellsOf = (node: NodeStatus): string[] => [
  node.id.slice(0, 8),
  node.state === 'running' && node.stage
    ? `running ${node.stage}`
    : [stateOf(node), aheadStateOf(node)].filter(Boolean).join(', '),
  node.hold ? HOLDS[node.hold] : '',
  remarkOf({ ...node, result: 'held' }),
];

/** Without `everyNode`, only those that are held, in flight or failed are listed. */
export function statusLines(status: Status, now: number, everyNode: boolean): Line[] {
  const runs = status.runs.map((run) => {
    const nodes = listed(run, everyNode);
    const shown = everyNode ? nodes : nodes.slice(0, MOST_IN_OVERVIEW);
    const rows = columns(shown.map((node) => [node.name, ...cellsOf(node)]));
    const left = nodes.length - shown.length;
    return [
      toned('strong', `${run.name}: ${headingOf(run, status, now)}`),
      ...factsOf(run, status, now).map((fact) => `  ${fact}`),
      ...shown.map((node, i) => toned(hasFailed(node) ? 'bad' : undefined, `    ${rows[i]}`)),
      ...(left > 0 ? [`    and ${left} more; \`${command('status', run.name)}\` lists them all`] : []),
    ];
  });
  return sections(...runs, runs.length > 0 ? [] : ['no runs are recorded'], [toned('faint', leaseOf(status, now))]);
}

export function statusMarkdown(status: Status, now: number, everyNode: boolean): string {
  return within(COMMENT_BYTES, (most) => {
    const runs = status.runs.slice(0, most).map((run) => {
      const nodes = listed(run, everyNode);
      const rows = nodes.slice(0, most).map((node) => [code(node.name), ...cellsOf(node).map(sentence)]);
      const facts = factsOf(run, status, now).map(sentence);
      return blocks(
        `### ${code(run.name)}: ${sentence(headingOf(run, status, now))}`,
        facts.length > 0 ? `**Summary:** ${facts.join('<br>')}` : '',
        table(['Node', 'ID', 'State', 'Hold', 'Remark'], rows, nodes.length),
      );
    });
    const none = status.runs.length === 0 ? 'No runs are recorded.' : '';
    return blocks(...runs, more(status.runs.length - most), none, `**Lease:** ${sentence(leaseOf(status, now))}`);
  });
}
