import type { NodeRef } from '../../model/cluster';
import type { NodeResult, RunEvent, RunReport } from '../../model/events';
import type { Finding } from '../../model/finding';
import type { LiveView } from '../../model/live';
import type { Plan } from '../../model/plan';
import type { ServiceStory, Story } from '../../model/story';
import { clip } from '../../model/words';
import { RunState } from '../run-state';
import { wentWrong } from '../run-summary';
import { type Scripted, whereOutputIs, withoutOutput } from '../script-output';
import { resultOfTurn } from '../whole-revision';
import { Tails } from './tails';
import { spansOf, type Track } from './tracks';

const MOST = { findingsOfOneCode: 100, actions: 300, actionLength: 500 };

export type { Span, Track } from './tracks';

/**
 * What a page shows of one run. Its turns and charts come from the revision's story. The events of this process add
 * what is not stored, such as logs.
 */
export class Timeline {
  readonly tracks = new Map<string, Track>();
  readonly tails = new Tails();
  /** Those that came off worst are first. */
  services: readonly ServiceStory[] = [];
  servicesLeftOut = 0;
  /** Set if no process watches the services any more. */
  servicesSeenAt?: number;
  readonly actions: { readonly time: number; readonly message: string }[] = [];
  readonly state = new RunState(0);
  /** Whether older actions, or findings of a frequent kind, were left out. */
  readonly cut = { actions: false, findings: false };
  startedAt?: number;
  content: Plan['content'];
  estimate: Plan['estimate'];
  /** The messages of the plan's findings, which say what was expected and not what happened. */
  forecasts: ReadonlySet<string> = new Set();
  /** Set once the run has ended. Its logs and findings are kept with the others. */
  report?: RunReport;
  private readonly found = new Map<string, Map<string, Finding>>();
  /** What this process has said of each node. */
  private readonly results = new Map<string, NodeResult>();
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
          this.results.delete(node.id);
          Object.assign(this.track(node), { result: undefined, wave: event.type === 'wave' ? event.wave : undefined });
        }
        return;
      case 'rebalance':
        return this.act(time, 'began to rebalance');
      case 'action':
        return this.act(time, event.message);
      case 'log':
        return this.tails.add(this.track(event.node).id, `${event.task} | ${event.line}`);
      case 'finding':
        return this.addFinding(event.finding);
      case 'node':
        this.end(event.node);
        return;
      case 'finished':
        return this.finish(event.report);
      case 'step':
      case 'rest':
      case 'copies':
      case 'waiting':
    }
  }

  /** For a run that another process carries out. */
  see({ wave, inFlight, waits }: LiveView): void {
    this.state.wave = wave;
    for (const each of inFlight) this.state.inFlight.set(each.node.id, each);
    for (const each of waits) this.state.waits.set(each.subject, each);
  }

  /** In place of any earlier story. Unless the run is `underWay`, a node in flight is held, as of `endedAt`. */
  tell(story: Story, underWay: boolean, endedAt?: number): void {
    for (const track of this.tracks.values()) Object.assign(track, { spans: [], turns: [] });
    for (const turn of story.turns) {
      const track = this.track(turn);
      track.turns.push(turn);
      track.spans.push(...spansOf(turn.steps));
    }
    const failed = new Set(story.failed);
    for (const track of this.tracks.values()) {
      const [own, last] = [this.results.get(track.id), track.turns.at(-1)];
      const result = last && (!own || last.endedAt > (own.endedAt ?? Infinity)) ? resultOfTurn(last) : own;
      const isCleared = result && wentWrong(result) && result.endedAt === last?.endedAt && !failed.has(track.id);
      track.result = isCleared ? undefined : result;
    }
    this.addFlights(story, underWay, endedAt);
    this.services = story.services;
    this.servicesLeftOut = story.servicesLeftOut ?? 0;
    this.servicesSeenAt = underWay ? undefined : story.seenAt;
    for (const { startedAt } of [story, ...story.turns, ...story.inFlight])
      if (startedAt !== undefined) this.startedAt = Math.min(startedAt, this.startedAt ?? Infinity);
  }

  /** A record has a step only from its next change, and the live view has it at once. */
  private addFlights(story: Story, underWay: boolean, endedAt?: number): void {
    const stored = new Map(story.inFlight.map((turn) => [turn.id, turn]));
    const live = underWay ? [...this.state.inFlight.values()].filter(({ node }) => !stored.has(node.id)) : [];
    for (const node of [...story.inFlight, ...live.map((each) => each.node)]) {
      const track = this.track(node);
      const own = this.results.get(node.id);
      const { steps = [], startedAt, moves } = stored.get(node.id) ?? {};
      const { step, since = -Infinity } = this.state.inFlight.get(node.id) ?? {};
      const latest = Math.max(steps.at(-1)?.startedAt ?? -Infinity, track.turns.at(-1)?.endedAt ?? -Infinity);
      const spans = spansOf(step && since > latest ? [...steps, { step, startedAt: since }] : steps);
      const last = spans.at(-1);
      if (last && (own ?? !underWay)) last.to ??= own?.endedAt ?? endedAt ?? last.from;
      track.spans.push(...spans);
      if (!stored.has(node.id) && spans.length === 0) continue;
      track.result = own ?? (underWay ? undefined : { id: node.id, name: node.name, result: 'held', startedAt, moves });
    }
  }

  private track({ id, name }: NodeRef): Track {
    const track = this.tracks.get(id) ?? { id, name, spans: [], turns: [] };
    this.tracks.set(id, track);
    return track;
  }

  private plan({ content, estimate, waves, findings }: Plan): void {
    this.report = undefined;
    this.content = content;
    this.estimate = estimate;
    for (const node of waves.flatMap((wave) => wave.nodes)) this.track(node);
    for (const finding of findings) this.addFinding(finding);
    this.forecasts = new Set(findings.map(({ message }) => message));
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

  private end({ log = [], ...result }: NodeResult): NodeResult {
    this.results.set(result.id, (this.track(result).result = result));
    this.tails.end(result.id, wentWrong(result) ? 'failed' : 'passed', log);
    return result;
  }

  private finish(report: RunReport): void {
    for (const node of report.earlier ?? []) this.end(node);
    const nodes = report.nodes.map((node) => this.end(node));
    if (report.story) this.tell(report.story, false, report.endedAt);
    for (const finding of report.findings) this.addFinding(finding);
    this.report = { ...report, nodes, findings: report.findings.filter(({ code }) => code === 'restored') };
  }
}
