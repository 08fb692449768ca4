import type { Nomad } from '../clients/nomad';
import { ConsulView } from '../cluster/consul-view';
import { Health } from '../cluster/health';
import { View } from '../cluster/view';
import { Journal } from '../journal/journal';
import { Lease, type LeaseHolder } from '../journal/lease';
import type { Ledger } from '../journal/ledger';
import type { Hooks } from '../manifest/props';
import { Bell, childController } from '../model/async';
import type { Clock } from '../model/clock';
import type { NodeRef } from '../model/cluster';
import type { EventBody, NodeResult, Outcome, RunReport, Step } from '../model/events';
import { findingsOf, Problem, type Finding } from '../model/finding';
import type { NodeRecord } from '../model/progress';
import { command } from '../model/words';
import type { Services } from './services';

export interface Wait {
  /** What is being waited for, in a few words. */
  readonly subject: string;
  /** The nodes and jobs whose changes may end it. */
  readonly keys?: readonly string[];
  /** For what no event announces. */
  readonly everyMs?: number | (() => number);
  readonly deadline?: number;
  /** It is usually over in a moment, so it is announced only if it is not. */
  readonly quiet?: boolean;
}

/** Gives what is still missing, or nothing once the wait is over. */
export type Check = () => string | undefined | Promise<string | undefined>;

const LONGEST_SLEEP_MS = 60_000;
const QUIET_MS = 2000;

/** One operation on one name: its connections, its part of the journal, and what it has to report. */
export class Session {
  readonly nomad: Nomad;
  readonly clock: Clock;
  readonly view: View;
  readonly consul?: ConsulView;
  readonly health: Health;
  readonly journal: Journal;
  readonly ledger: Ledger;
  readonly lease: Lease;
  readonly startedAt: number;
  readonly findings: Finding[] = [];
  readonly results = new Map<string, NodeResult>();
  /** Set before the first change. Until then, an error is a refusal. */
  started = false;
  /** Known where a manifest is at hand. */
  hooks?: Hooks;
  /** Ends the work in the background. */
  private readonly lifetime = childController();
  private readonly found = new Set<string>();
  private going: AbortController;
  private following?: Promise<void>;

  constructor(
    readonly services: Services,
    readonly name: string,
  ) {
    const { nomad, consul, clock, holder, leaseMs, signal } = services;
    this.nomad = nomad;
    this.clock = clock;
    this.startedAt = clock.now();
    this.view = new View(nomad, clock);
    this.consul = consul && new ConsulView(consul, nomad, clock);
    this.health = new Health(nomad, this.view, clock, this.consul);
    this.journal = new Journal(nomad.variables);
    this.ledger = this.journal.ledger(name);
    this.lease = new Lease(nomad.variables, clock, { run: name, holder, ms: leaseMs, onLost: (why) => this.stop(why) });
    for (const client of [nomad, consul]) if (client) client.http.fence = () => this.lease.fence();

    this.going = childController();
    const message = `${name} was cancelled`;
    const cancelled = Problem.of({
      code: 'cancelled',
      subject: name,
      message,
      remedy: `run it again to resume, or \`${command('abort', name)}\``,
    });
    const { going } = this;
    if (signal.aborted) going.abort(cancelled);
    else signal.addEventListener('abort', () => going.abort(cancelled), { signal: this.lifetime.signal });
  }

  /** Aborts, with the reason, when no more work may start. Every wait then throws that reason. */
  get signal(): AbortSignal {
    return this.going.signal;
  }

  /** Aborts when the session is over. */
  get closed(): AbortSignal {
    return this.lifetime.signal;
  }

  stop(reason: unknown): void {
    this.going.abort(reason);
  }

  /** Lets waits work again after a stop, for cleaning up. */
  carryOn(): void {
    this.going = childController();
  }

  follow(): Promise<void> {
    return (this.following ??= this.view.follow(this.closed));
  }

  record({ id }: NodeRef): NodeRecord | undefined {
    return this.ledger.nodes.get(id);
  }

  /** With `only`, gives `false` at once if a run of another name holds it. */
  async takeLease(only?: string): Promise<boolean> {
    let waited = false;
    const wait = ({ run, holder }: LeaseHolder): boolean => {
      if (only !== undefined && run !== only) return false;
      const reason = `the run ${run} holds it, on ${holder}; if that has died, it is taken over when it runs out`;
      if (!waited) this.emit({ type: 'waiting', subject: 'the lease', reason });
      return (waited = true);
    };
    try {
      return await this.lease.acquire(this.signal, wait);
    } finally {
      if (waited) this.emit({ type: 'waiting', subject: 'the lease' });
    }
  }

  /** Gives what was still missing at the deadline, or nothing if the wait ended in time. */
  async until(wait: Wait, check: Check): Promise<string | undefined> {
    const { subject, keys = [], everyMs = Infinity, deadline = Infinity } = wait;
    const { signal, clock } = this;
    const quietUntil = wait.quiet ? clock.now() + QUIET_MS : 0;
    const bell = new Bell();
    const stopListening = this.view.listen(keys, bell.ring);
    let said: string | undefined;
    try {
      for (;;) {
        signal.throwIfAborted();
        const reason = await check();
        if (reason === undefined || clock.now() >= deadline) return reason;
        if (reason !== said && clock.now() >= quietUntil)
          this.emit({ type: 'waiting', subject, reason: (said = reason) });
        const pause = typeof everyMs === 'number' ? everyMs : everyMs();
        const next = clock.now() < quietUntil ? Math.min(quietUntil, deadline) : deadline;
        await bell.wait(clock, Math.min(pause, next - clock.now(), LONGEST_SLEEP_MS), signal);
      }
    } finally {
      stopListening();
      if (said !== undefined) this.emit({ type: 'waiting', subject });
    }
  }

  emit(event: EventBody): void {
    this.services.emit({ ...event, time: this.clock.now() });
  }

  step(step: Step, nodes: readonly NodeRef[]): void {
    if (nodes.length > 0) this.emit({ type: 'step', step, nodes: nodes.map(({ id, name }) => ({ id, name })) });
  }

  say(message: string): void {
    this.emit({ type: 'action', message });
  }

  /** A refusal is shown only by the closing report. */
  addFinding(finding: Finding): void {
    if (this.found.has(finding.message)) return;
    this.found.add(finding.message);
    this.findings.push(finding);
    if (finding.severity !== 'refusal') this.emit({ type: 'finding', finding });
  }

  fail(error: unknown): void {
    for (const finding of findingsOf(error)) this.addFinding(finding);
  }

  report({ id, name }: NodeRef, result: Omit<NodeResult, keyof NodeRef>): void {
    const node = { id, name, ...result };
    this.results.set(id, node);
    this.emit({ type: 'node', node });
  }

  /** Runs an operation to its report, whatever it throws. */
  async operate(operation: () => Promise<Outcome>): Promise<RunReport> {
    const outcome = await operation().catch((error: unknown) => {
      this.fail(error);
      return this.started || this.services.signal.aborted ? 'halted' : 'refused';
    });
    await this.lease.release().catch(() => this.say('could not give the lease back; it runs out by itself'));
    this.lifetime.abort();
    const { name, startedAt, findings } = this;
    const nodes = [...this.results.values()];
    const report = { version: 1, name, outcome, startedAt, endedAt: this.clock.now(), nodes, findings } as const;
    this.emit({ type: 'finished', report });
    return report;
  }
}
