import { groupKey, type NodeRef } from '../../model/cluster';
import type { NodeResult, RunEvent, RunReport, Step } from '../../model/events';
import type { Finding } from '../../model/finding';
import type { PastTurn } from '../../model/history';
import type { Plan } from '../../model/plan';
import { clip } from '../../model/words';
import { RunState } from '../run-state';
import { wentWrong } from '../run-summary';
import { type Scripted, whereOutputIs, withoutOutput } from '../script-output';
import { CopySeries } from './copy-series';
import { PHASE_OF, type Phase } from './phases';
import { Tails } from './tails';

const MOST = { spans: 24, findingsOfOneCode: 100, actions: 300, actionLength: 500 };

export interface Span {
  readonly phase: Phase;
  readonly from: number;
  /** Absent while it lasts. */
  to?: number;
}

/** What one node has been through. */
export interface Track extends NodeRef {
  readonly spans: Span[];
  /** Those that have ended, the oldest first. */
  readonly turns: PastTurn[];
  wave?: number;
  result?: NodeResult;
}

/** Gathers what a page shows of one run. Its size follows the number of nodes and groups, and not the run's length. */
export class Timeline {
  readonly tracks = new Map<string, Track>();
  readonly tails = new Tails();
  readonly copies = new Map<string, CopySeries>();
  readonly actions: { readonly time: number; readonly message: string }[] = [];
  readonly state = new RunState(0);
  /** Whether older actions, or findings of a frequent kind, were left out. */
  readonly cut = { actions: false, findings: false };
  startedAt?: number;
  content: Plan['content'];
  /** Set once the run has ended. Its logs and findings are kept with the others. */
  report?: RunReport;
  private readonly found = new Map<string, Map<string, Finding>>();

  private readonly printed = new Set<string>();

  /** It keeps none of the output of a run that is `withheld`. */
  constructor(private readonly withheld?: Scripted) {}

  get findings(): Finding[] {
    return [...this.found.values()].flatMap((same) => [...same.values()]);
  }

  /** Where to find a node's output, if it has printed any that the page may not show. */
  whereOutputIs({ id, name }: NodeRef): string | undefined {
    return this.withheld && this.printed.has(id) ? whereOutputIs(this.withheld, name) : undefined;
  }

  add(given: RunEvent): void {
    if (this.withheld && given.type === 'log') this.printed.add(given.node.id);
    const event = this.withheld ? withoutOutput(given) : given;
    if (!event) return;
    const { time } = event;
    this.startedAt ??= time;
    this.state.take(event);
    switch (event.type) {
      case 'planned':
        return this.plan(event.plan);
      case 'wave':
      case 'start':
        for (const node of event.nodes) {
          Object.assign(this.track(node), { result: undefined, wave: event.type === 'wave' ? event.wave : undefined });
        }
        return;
      case 'step':
        for (const node of event.nodes) enter(this.track(node), event.step, time);
        return;
      case 'rest':
        return leave(this.track(event.node), time);
      case 'copies': {
        const { job, group, count, running, healthy } = event;
        const point = { time, count, running, healthy };
        const known = this.copies.get(groupKey(job, group));
        if (known) known.add(point);
        else this.copies.set(groupKey(job, group), new CopySeries(job, group, point));
        return;
      }
      case 'rebalance':
        return this.act(time, 'began to rebalance');
      case 'action':
        return this.act(time, event.message);
      case 'log':
        return this.tails.add(this.track(event.node).id, `${event.task} | ${event.line}`);
      case 'finding':
        return this.addFinding(event.finding);
      case 'node':
        this.end(event.node, time);
        return;
      case 'finished':
        return this.finish(event.report, time);
      case 'waiting':
    }
  }

  private track({ id, name }: NodeRef): Track {
    const track = this.tracks.get(id) ?? { id, name, spans: [], turns: [] };
    this.tracks.set(id, track);
    return track;
  }

  private plan({ content, waves, findings }: Plan): void {
    this.report = undefined;
    this.content = content;
    for (const node of waves.flatMap((wave) => wave.nodes)) this.track(node);
    for (const finding of findings) this.addFinding(finding);
  }

  private act(time: number, message: string): void {
    this.actions.push({ time, message: clip(message, MOST.actionLength) });
    if (this.actions.length <= MOST.actions) return;
    this.actions.shift();
    this.cut.actions = true;
  }

  private addFinding(finding: Finding): void {
    const kind = `${finding.severity} ${finding.code}`;
    const same = this.found.get(kind) ?? new Map<string, Finding>();
    this.found.set(kind, same);
    if (same.size < MOST.findingsOfOneCode || same.has(finding.message)) same.set(finding.message, finding);
    else this.cut.findings = true;
  }

  private end({ log = [], ...result }: NodeResult, time: number): NodeResult {
    const track = this.track(result);
    leave(track, time);
    track.result = result;
    this.tails.end(result.id, wentWrong(result) ? 'failed' : 'passed', log);
    return result;
  }

  private finish(report: RunReport, time: number): void {
    for (const node of report.earlier ?? []) this.end(node, time);
    const nodes = report.nodes.map((node) => this.end(node, time));
    for (const track of this.tracks.values()) leave(track, time);
    for (const finding of report.findings) this.addFinding(finding);
    this.report = { ...report, nodes, findings: report.findings.filter(({ code }) => code === 'restored') };
  }
}

function enter(track: Track, step: Step, time: number): void {
  const { spans } = track;
  const last = spans.at(-1);
  if (track.result || (last?.phase === PHASE_OF[step] && last.to === undefined)) return;
  leave(track, time);
  // A node that goes back and forth keeps its first span and its latest ones.
  if (spans.length === MOST.spans) spans.splice(1, 1);
  spans.push({ phase: PHASE_OF[step], from: time });
}

function leave({ spans }: Track, time: number): void {
  const last = spans.at(-1);
  if (last) last.to ??= time;
}
