import { group as groupBy } from 'd3-array';
import type { NodeResult, RunEvent, RunReport, Step } from '../model/events';
import { isRefusal, type Finding } from '../model/finding';
import type { Plan } from '../model/plan';
import { count, formatDuration, names, some, stopwatch } from '../model/words';
import { findingLines } from './findings';
import { firstOf, textOf, toned, type Line } from './lines';
import { planLines, planText } from './plan-text';
import { RunState } from './run-state';
import { resultOf, toneOf, tookOf, wentWrong } from './run-summary';
import { summaryLines } from './run-text';
import { describeStep } from './steps';

const HEARTBEAT_MS = 30_000;
/** Most waits are over in a moment, and their reasons change several times a second. */
const WAIT_MS = { first: 2000, changed: 10_000 };
/** For the waits that every turn has, such as for a script or a replacement. */
const USUAL_WAIT_MS = { first: 15_000, changed: 30_000 };

/** Those that get a line without `verbose`. */
const MAIN_STEPS: ReadonlySet<Step> = new Set(['prepare', 'grace', 'move', 'job', 'reboot', 'replace']);

/** How many events of each kind are printed between two heartbeats of a wave. A small wave never gets there. */
const QUOTAS = { step: 100, waiting: 60, action: 100, log: 500, finding: 30, node: 50, failure: 50 };
type Kind = keyof typeof QUOTAS;

export interface ProgressOptions {
  /** A live view shows steps, waits and logs, so they get no lines unless `verbose`. */
  readonly live?: boolean;
  readonly verbose?: boolean;
  /** Having nothing to do is normal, and needs no heartbeat. */
  readonly idles?: boolean;
}

/** Turns a run's events into the lines of its log. */
export class ProgressLog {
  readonly state: RunState;
  private readonly printed = new Map<Kind, number>();
  private readonly seen = new Set<string>();
  private readonly toldWaits = new Map<string, { readonly reason: string; readonly at: number }>();
  private leftOut = 0;
  private lastLine: number;
  private lastRefill: number;
  private shownPlan?: string;
  /** Whether anything has been logged under the plan. */
  private logged = false;

  constructor(
    now: number,
    private readonly options: ProgressOptions = {},
  ) {
    this.state = new RunState(now);
    this.lastLine = this.lastRefill = now;
  }

  /** Sets the clock to zero, as after a question. */
  restart(now: number): void {
    this.state.startedAt = this.lastLine = this.lastRefill = now;
  }

  /** Nothing if this very plan has been shown, as it has when somebody was asked about it. */
  plan(plan: Plan, { scripts = false } = {}): Line[] {
    const text = planText(plan);
    if (text === this.shownPlan) return [];
    this.shownPlan = text;
    this.logged = false;
    for (const finding of plan.findings) this.seen.add(keyOf(finding));
    return [...planLines(plan, { scripts }), ''];
  }

  take(event: RunEvent): Line[] {
    if (event.type === 'waiting' && !event.reason) this.toldWaits.delete(event.subject);
    const closing = event.type === 'wave' || event.type === 'finished' ? this.refill(event.time) : [];
    this.state.take(event);
    const lines = [...closing, ...this.linesOf(event)];
    if (lines.length > 0) this.lastLine = event.time;
    return lines;
  }

  /** Call it every second or so. It gives the waits, and a heartbeat after a silence or if lines are left out. */
  tick(now: number): Line[] {
    const leftOut = now - this.lastRefill >= HEARTBEAT_MS ? this.refill(now) : [];
    if (this.options.live) return leftOut;
    const resting = this.options.idles && this.state.inFlight.size === 0;
    const silent = now - this.lastLine >= HEARTBEAT_MS && !resting;
    const lines = leftOut.length > 0 || silent ? [...leftOut, ...this.heartbeat(now)] : this.newWaits(now);
    if (lines.length > 0) this.lastLine = now;
    return lines;
  }

  private newWaits(now: number): Line[] {
    return [...this.state.waits.values()].flatMap(({ subject, reason, routine, usual, since }) => {
      if (routine) return [];
      const { first, changed } = usual && !this.options.verbose ? USUAL_WAIT_MS : WAIT_MS;
      const told = this.toldWaits.get(subject);
      if (told ? told.reason === reason || now - told.at < changed : now - since < first) return [];
      this.toldWaits.set(subject, { reason, at: now });
      return this.allows('waiting') ? [this.stamped(now, `waiting for ${subject}: ${reason}`)] : [];
    });
  }

  private linesOf(event: RunEvent): Line[] {
    const say = (kind: Kind, line: Line, ...rest: Line[]): Line[] =>
      this.allows(kind) ? [this.stamped(event.time, line), ...rest] : [];
    const { live, verbose } = this.options;
    switch (event.type) {
      case 'planned':
        return this.plan(event.plan);
      case 'wave':
        return [this.stamped(event.time, toned('strong', `starts with ${names(event.nodes, 10)}`))];
      case 'start':
        return verbose ? say('step', toned('strong', `${names(event.nodes, 10)}: starting`)) : [];
      case 'step': {
        const { step, nodes, copies } = event;
        const doing = copies
          ? `moving ${copies} ${copies === 1 ? 'copy' : 'copies'}`
          : describeStep(step, this.state.undo);
        return verbose || (!live && MAIN_STEPS.has(step)) ? say('step', `${names(nodes)}: ${doing}`) : [];
      }
      case 'rebalance':
        return say('action', toned('strong', `rebalances ${count(event.groups, 'group')}`));
      case 'rest':
      case 'copies':
      case 'waiting':
        return [];
      case 'action':
        return event.routine && !verbose ? [] : say('action', event.message);
      case 'log':
        return live && !verbose ? [] : say('log', toned('faint', `${event.node.name} ${event.task} | ${event.line}`));
      case 'node':
        return say(wentWrong(event.node) ? 'failure' : 'node', nodeLine(event.node));
      case 'finding': {
        if (this.seen.has(keyOf(event.finding))) return [];
        const [first = '', ...rest] = findingLines(event.finding, 'error');
        const lines = say('finding', first, ...rest);
        if (lines.length > 0) this.seen.add(keyOf(event.finding));
        return lines;
      }
      case 'finished':
        return this.summary(event.report);
    }
  }

  /** Why a run stopped is worth repeating, unless the plan just above has said it. */
  private summary(report: RunReport): Line[] {
    const findings = report.findings.filter((each) => !this.seen.has(keyOf(each)) || (isRefusal(each) && this.logged));
    return [...(this.logged ? [''] : []), ...summaryLines({ ...report, findings })];
  }

  private heartbeat(now: number): Line[] {
    const { inFlight, waits, ended, total } = this.state;
    const steps = [...groupBy(inFlight.values(), (each) => each.step)].map(
      ([step, same]) =>
        `${some(
          same.map((each) => each.node.name),
          3,
        )} ${describeStep(step, this.state.undo)}`,
    );
    const tally = total > 0 ? [`${ended.size} of ${count(total, 'node')} finished`] : [];
    return [
      this.stamped(now, ['still working', ...tally, ...steps].join('; ')),
      ...firstOf(
        [...waits.values()],
        5,
        ({ subject, reason, since }) => `  waiting ${formatDuration(now - since)} for ${subject}: ${reason}`,
        (left) => `  and for ${left} more`,
      ),
    ];
  }

  private allows(kind: Kind): boolean {
    const printed = this.printed.get(kind) ?? 0;
    this.printed.set(kind, printed + 1);
    if (printed >= QUOTAS[kind]) this.leftOut++;
    return printed < QUOTAS[kind];
  }

  private refill(now: number): Line[] {
    const { leftOut } = this;
    this.printed.clear();
    this.leftOut = 0;
    this.lastRefill = now;
    return leftOut > 0 ? [this.stamped(now, `${count(leftOut, 'line')} left out; --events records them all`)] : [];
  }

  private stamped(now: number, line: Line): Line {
    this.logged = true;
    const { wave } = this.state;
    const text = `[${stopwatch(now - this.state.startedAt)}] ${wave ? `wave ${wave.number}/${wave.of} ` : ''}${textOf(line)}`;
    return typeof line === 'string' ? text : { ...line, text };
  }
}

const keyOf = ({ code, subject, message }: Finding): string => `${code}\0${subject}\0${message}`;

function nodeLine(node: NodeResult): Line {
  const took = tookOf(node);
  const moves = node.moves ? `, ${count(node.moves, 'move')}` : '';
  const remark = node.message ?? '';
  const text = `${node.name}: ${resultOf(node)}${took && ` after ${took}`}${moves}${node.rebooted ? ', rebooted' : ''}${remark && ` (${remark})`}`;
  return toned(toneOf(node) ?? 'good', text);
}
