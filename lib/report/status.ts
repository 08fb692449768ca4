import { group as groupBy } from 'd3-array';
import { groupKey } from '../model/cluster';
import { naturalOrder } from '../model/collections';
import { hasFailed, isInFlight, isUndo } from '../model/node-record';
import { awaitedApproval, describePoint } from '../model/progress';
import { command } from '../model/shell';
import type { NodeStatus, RunStatus, Status } from '../model/status';
import { describeWho } from '../model/who';
import { count, formatDuration, formatTime, adviceToGoOn, some } from '../model/words';
import { endFactOf } from './estimate';
import { columns, sections, toned, type Line } from './lines';
import { liveFrame, type Screen } from './live-frame';
import { blocks, code, COMMENT_BYTES, more, sentence, table, within } from './markdown';
import { cellsOf, isHeld, needsAttention, NODE_COLUMNS, stateOf } from './node-status';
import { doneOrUndone, revisionIn } from './run-summary';

type Fact = string | false | undefined;

const MOST_IN_OVERVIEW = 20;

const ago = (time: number, now: number): string => `${formatDuration(Math.max(1000, now - time))} ago`;
const nodesOf = ({ nodes, unreached = [] }: RunStatus): NodeStatus[] => [...nodes, ...unreached];

function leaseOf({ leases = [] }: Status, now: number): string {
  const each = leases.map(
    ({ run, holder, renewedAt }) => `${run} holds a lease (${holder}, renewed ${ago(renewedAt, now)})`,
  );
  return each.join('; ') || 'no run holds a lease';
}

function headingOf({ run, aborted, handed, underWay }: RunStatus, now: number): string {
  if (!run && handed) return `${handed.source ? 'a source of' : 'stored for'} the controller, and not yet begun`;
  if (!run && underWay && !aborted) return 'queued: its process has yet to begin with a node';
  if (!run) return aborted ? 'abort requested' : 'no run is recorded, only its nodes';
  const undo = isUndo(run.work);
  const manner = [run.strategy, run.overlap && 'overlap', run.cordon && `${run.cordon} cordons`];
  const kind = [run.kind, revisionIn({ ...run, undo }), ...manner].filter(Boolean).join(', ');
  const isDead = run.status === 'running' && !underWay;
  const state = isDead ? 'unfinished, and no process is at work on it' : doneOrUndone(run.status, undo);
  const status = aborted && run.status !== 'aborted' ? `${state}, abort requested` : state;
  return `${status} (${kind}; updated ${ago(run.updatedAt, now)})`;
}

function tallyOf(found: RunStatus): string | undefined {
  const nodes = nodesOf(found);
  const total = Math.max(found.total ?? 0, nodes.length);
  if (total === 0) return undefined;
  const states = [...groupBy(nodes, stateOf)].map(([state, same]) => `${same.length} ${state}`);
  if (total > nodes.length) states.push(`${total - nodes.length} not reached`);
  return `${count(total, 'node')}: ${states.join(', ')}; ${nodes.filter(isHeld).length || 'none'} held`;
}

function controllerFacts({ handed, controller }: RunStatus, now: number): Fact[] {
  const { state, why, remedy, nextFiring, skipped } = controller ?? {};
  const what = handed && revisionIn({ ...handed, undo: isUndo(handed.work) });
  const revision = what ? `${what} was ` : '';
  return [
    handed &&
      !handed.source &&
      `${revision}handed to the controller by ${describeWho(handed.by)}, ${ago(handed.at, now)}`,
    state &&
      `the controller says: ${[doneOrUndone(state, isUndo(handed?.work)), why, remedy].filter(Boolean).join('; ')}`,
    nextFiring !== undefined && `its schedule fires next at ${formatTime(nextFiring)}`,
    skipped && `the firing at ${formatTime(skipped.at)} was skipped: ${skipped.why}`,
  ];
}

/** The commands that take a run further. A pause and an approval name their own. */
function adviceOf(found: RunStatus, underWay: boolean, awaitsResume: boolean): Fact[] {
  const { name, run, nodes, aborted, handed, controller } = found;
  const on = (verb: string): string => `\`${command(verb, name)}\``;
  const byController = Boolean(handed ?? controller);
  const retry = `run ${on('retry')}, ${adviceToGoOn(byController ? 'controller' : 'deploy')}`;
  if (nodes.some(hasFailed)) {
    return [
      run?.kind === 'maintenance' && `to see the output, run ${on('logs')}`,
      `to try again, ${retry}`,
      `to return what has failed as it is, run \`${command(
        'release',
        name,
        ...nodes
          .filter(hasFailed)
          .slice(0, MOST_IN_OVERVIEW)
          .map((node) => node.name),
      )}\``,
    ];
  }
  if (underWay || awaitsResume || !run || run.status === 'done' || run.status === 'released') return [];
  if (aborted) return [`to let it go on, ${retry}`];
  const undo = nodes.some(isHeld) ? `; to undo what it holds, ${on('abort')}` : '';
  return [!byController && `to go on, run the same apply or deploy again${undo}`];
}

function factsOf(found: RunStatus, now: number): string[] {
  const { name, run, nodes, surged, paused, approvals = [], startedBy, live, underWay = false } = found;
  const awaited = awaitedApproval(approvals, run);
  const resume = `\`${command('resume', name)}\``;
  const waitingFor = run?.status === 'running' && underWay ? (run.waitingFor ?? []) : [];
  const facts: Fact[] = [
    run?.status === 'halted' && run.message
      ? `why it ${run.mayGoOn ? 'had ' : ''}halted: ${run.message}`
      : run?.message,
    tallyOf(found),
    live?.wave && `in wave ${live.wave.number} of ${live.wave.of}`,
    startedBy && `started by ${describeWho(startedBy.by)}, ${ago(startedBy.at, now)}`,
    endFactOf(found, now),
    ...controllerFacts(found, now),
    ...waitingFor.map((reason) => `the next node waits: ${reason}`),
    ...(live?.waits ?? [])
      .filter(({ subject, reason }) => !waitingFor.includes(reason) && !nodes.some((node) => node.name === subject))
      .slice(0, 5)
      .map(
        ({ subject, reason, since }) =>
          `waiting ${formatDuration(Math.max(1000, now - since))} for ${subject}: ${reason}`,
      ),
    paused && `paused by ${describeWho(paused.by)}, ${ago(paused.at, now)}; to lift that, run ${resume}`,
    ...approvals
      .slice(-5)
      .map(
        (each) =>
          each.given && `approved ${describePoint(each)} by ${describeWho(each.given.by)}, ${ago(each.given.at, now)}`,
      ),
    awaited && `waits for an approval ${describePoint(awaited)}; to give it, run ${resume}`,
    surged.length > 0 && `jobs with a temporary surge edit: ${some(surged, 10)}`,
    ...(found.staying ?? []).slice(0, 10).map(({ job, group, node, nodeName = node, pinned, dropped }) => {
      const pin = dropped
        ? `; it has no pin now, and may have started elsewhere without its data; see to that, then run \`${command('retry', name)}\``
        : pinned
          ? ', pinned by a temporary edit of its job'
          : '';
      return `${groupKey(job, group)} stays with ${nodeName}${pin}`;
    }),
    ...adviceOf(found, underWay, paused !== undefined || awaited !== undefined),
  ];
  return facts.filter((fact): fact is string => Boolean(fact));
}

function listed(run: RunStatus, everyNode: boolean): NodeStatus[] {
  const rank = (node: NodeStatus): number => (hasFailed(node) ? 0 : isInFlight(node) ? 1 : node.hold ? 2 : 3);
  return nodesOf(run)
    .filter((node) => everyNode || needsAttention(node))
    .sort((a, b) => rank(a) - rank(b) || naturalOrder(a.name, b.name));
}

/** Without `everyNode`, only those that are held, in flight or failed are listed. */
export function statusLines(status: Status, now: number, everyNode: boolean): Line[] {
  const runs = status.runs.map((run) => {
    const nodes = listed(run, everyNode);
    const shown = everyNode ? nodes : nodes.slice(0, MOST_IN_OVERVIEW);
    const cells = shown.map((node) => [node.name, ...cellsOf(node, run)]);
    const titles = NODE_COLUMNS.map((title, i) => (cells.some((row) => row[i]) ? title : ''));
    const [head, ...rows] = columns([titles, ...cells]);
    const left = nodes.length - shown.length;
    return [
      toned('strong', `${run.name}: ${headingOf(run, now)}`),
      ...factsOf(run, now).map((fact) => `  ${fact}`),
      ...(head ? [toned('faint', `    ${head}`)] : []),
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
      const rows = nodes.slice(0, most).map((node) => [code(node.name), ...cellsOf(node, run).map(sentence)]);
      const facts = factsOf(run, now).map(sentence);
      return blocks(
        `### ${code(run.name)}: ${sentence(headingOf(run, now))}`,
        facts.length > 0 ? `**Summary:** ${facts.join('<br>')}` : '',
        table(NODE_COLUMNS, rows, nodes.length),
      );
    });
    const none = status.runs.length === 0 ? 'No runs are recorded.' : '';
    return blocks(...runs, more(status.runs.length - most), none, `**Lease:** ${sentence(leaseOf(status, now))}`);
  });
}

/** The frame that `--watch` redraws: a run that is under way looks as it does in its own terminal. */
export function watchFrame(status: Status, now: number, screen: Screen): Line[] {
  const underWayFirst = status.runs.toSorted((a, b) => Number(b.underWay ?? false) - Number(a.underWay ?? false));
  const lines = underWayFirst.flatMap((run) => [
    toned('strong', `${run.name}: ${headingOf(run, now)}`),
    ...factsOf({ ...run, live: undefined }, now).map((fact) => `  ${fact}`),
    ...(run.live ? liveFrame(run.live, now, screen) : []),
  ]);
  return lines.slice(0, Math.max(1, screen.rows - 1));
}
