// One process's view of the world: a clock and a transport that can be killed, frozen and made to fail.
import {
  bytesAllowed,
  StreamRefused,
  type Closing,
  type HttpRequest,
  type HttpResponse,
  type Transport,
} from '../../../lib/clients/transport';
import type { Clock } from '../../../lib/model/clock';
import { ApiAnswer } from './api';
import { runAction } from './hosts/actions';
import { BlockingQueries } from './nomad/blocking';
import { subscribe } from './nomad/events';
import { outageOf } from './nomad/servers';
import type { Random } from './random';
import type { Actor } from './state';
import type { World } from './world';

export interface Exchange {
  readonly link: Link;
  readonly at: number;
  readonly method: string;
  /** Without the query. */
  readonly path: string;
  readonly url: string;
  readonly body?: string;
  /** It is meant to change something, unlike a read, a dry run or a probe of permissions. */
  readonly isWrite: boolean;
}

/** What goes wrong with one request. */
export interface Fault {
  /** Whether it reaches the server all the same. @default false */
  readonly applies?: boolean;
  /** What comes back in place of the server's answer. */
  readonly answer?: 'reset' | 'silence' | ApiAnswer | ((real: ApiAnswer) => ApiAnswer);
  /** How much longer it takes to get there. */
  readonly delayMs?: number;
  /** The process dies as it sends it. */
  readonly kills?: boolean;
}

export type Interceptor = (exchange: Exchange) => Fault | undefined | void;

interface Stream {
  end(how: 'reset' | 'silence'): void;
}

const HEARTBEAT_MS = 30_000;
const LONGEST_BACKOFF_MS = 5000;
const NO_CHANGE = /\/plan$|\/parse$|\/validate\/job$|nomad-maintenance-probe|00000000-0000|\/signal$|\/authorize$/;

export class Network {
  readonly exchanges: Exchange[] = [];
  readonly interceptors: Interceptor[] = [];
  readonly streams = new Set<Stream>();
  mostAtOnce = 0;
  /** The next streams come from a server that is behind, and so start with events that are long past. */
  replaysEvents = false;
  /** Whether each process runs on a machine of its own, as in a pipeline. */
  roams = false;

  readonly blocking: BlockingQueries;

  constructor(readonly world: World) {
    this.blocking = new BlockingQueries(world);
    world.observers.push((fact) => {
      if (fact.type === 'loss' && fact.node.host.server && outageOf(world)) this.breakStreams('reset');
    });
  }

  breakStreams(how: 'reset' | 'silence'): void {
    for (const stream of [...this.streams]) stream.end(how);
  }

  /** Records a request, and gives the first fault that an interceptor has for it. */
  admit(link: Link, { method, url, body, timeoutMs }: HttpRequest): Fault | undefined {
    const path = url.slice(url.indexOf('/v1/')).split('?')[0]!;
    const isWrite = method !== 'GET' && !NO_CHANGE.test(path);
    const exchange = { link, at: this.world.time.now, method, path, url, body, isWrite };
    this.exchanges.push(exchange);
    let fault: Fault | undefined;
    for (const intercept of this.interceptors) fault ??= intercept(exchange) ?? undefined;
    if (fault) {
      const { answer, applies, kills, delayMs = 0 } = fault;
      const what = kills
        ? 'kills its sender'
        : answer instanceof ApiAnswer
          ? answer.status
          : typeof answer === 'string'
            ? answer
            : 'is meddled with';
      this.world.note(`${method} ${path} of ${link.actor.name}: ${what}${applies ? ', and applies' : ''}`);
      this.world.tell({
        type: 'trouble',
        by: link.actor,
        forMs: (answer === 'silence' ? timeoutMs : delayMs) + LONGEST_BACKOFF_MS,
      });
    }
    return fault;
  }
}

export class Link implements Transport, Clock {
  dead = false;
  /** How far this machine's clock is ahead. */
  skewMs = 0;
  /** Timers and streams that would keep a real process from ending. */
  handles = 0;
  private thawsAt = 0;
  private inFlight = 0;
  private readonly chance: Random;
  private readonly world: World;
  private readonly onDeath = new Set<() => void>();

  constructor(
    private readonly network: Network,
    readonly actor: Actor,
  ) {
    this.world = network.world;
    this.chance = this.world.random.fork();
  }

  /** SIGKILL. Requests that it has already sent still arrive. */
  kill(): void {
    if (!this.dead) this.world.note(`${this.actor.name} is killed`);
    this.world.tell({ type: 'trouble', by: this.actor, forMs: Infinity });
    this.dead = true;
    for (const close of this.onDeath) close();
  }

  /** SIGSTOP, and SIGCONT after `ms`. */
  freeze(ms: number): void {
    this.world.note(`${this.actor.name} freezes for ${ms} ms`);
    this.world.tell({ type: 'trouble', by: this.actor, forMs: ms });
    this.thawsAt = this.world.time.now + ms;
  }

  now(): number {
    return this.world.time.now;
  }

  get machine(): string {
    return this.network.roams ? this.actor.name : 'deployer';
  }

  date(): number {
    return this.world.time.now + this.skewMs;
  }

  random(): number {
    return this.chance.next();
  }

  after(ms: number, wake: () => void): () => void {
    let pending = true;
    this.handles++;
    const end = (): void => {
      if (pending) this.handles--;
      pending = false;
      cancel();
    };
    // Node's timers wait for at least a millisecond.
    const cancel = this.later(Math.max(1, ms), () => (end(), wake()));
    return end;
  }

  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (signal?.aborted) return resolve();
      const wake = (): void => {
        cancel();
        signal?.removeEventListener('abort', wake);
        resolve();
      };
      const cancel = this.after(ms, wake);
      signal?.addEventListener('abort', wake);
    });
  }

  send(request: HttpRequest): Promise<HttpResponse> {
    const { world, network } = this;
    return new Promise((resolve, reject) => {
      if (this.dead) return;
      const fault = network.admit(this, request);
      if (fault?.kills) this.kill();
      network.mostAtOnce = Math.max(network.mostAtOnce, ++this.inFlight);
      const sentAt = world.time.now;
      const settle = (ms: number, action: () => void): unknown => this.later(ms, () => (this.inFlight--, action()));

      const arrive = (): void => {
        const applies = !fault || (fault.applies ?? (!fault.answer && !fault.kills));
        const real = applies ? world.handle(request.method, request.url, request.body, this.actor) : undefined;
        const wanted = fault?.answer ?? real;
        const answer = typeof wanted === 'function' ? (real instanceof ApiAnswer ? wanted(real) : real) : wanted;
        const left = sentAt + request.timeoutMs - world.time.now;
        if (!answer || answer === 'silence' || left <= 0) {
          return void settle(left, () => reject(new Error(`no answer in ${request.timeoutMs} ms`)));
        }
        settle(world.delay('network'), () => {
          if (typeof answer === 'string')
            reject(new Error(answer === 'reset' ? 'read ECONNRESET' : 'connect ECONNREFUSED'));
          else {
            const { status, headers, text } = answer;
            const [whole, limit] = [Buffer.from(text), bytesAllowed(request, status)];
            resolve({ status, headers, body: whole.subarray(0, limit), cut: whole.length > limit });
          }
        });
      };
      world.time.after(world.delay('network') + (fault?.delayMs ?? 0), () => network.blocking.hold(request, arrive));
    });
  }

  async *stream(request: HttpRequest): AsyncIterable<Buffer> {
    const { world, network } = this;
    const fault = this.dead ? undefined : network.admit(this, request);
    if (fault?.kills) this.kill();
    await this.sleep(world.delay('network') + (fault?.delayMs ?? 0), request.signal);
    if (request.signal?.aborted) return;
    if (fault?.answer === 'reset') throw new Error('read ECONNRESET');
    if (fault?.answer instanceof ApiAnswer) throw new StreamRefused(fault.answer.status, fault.answer.text);
    if (outageOf(world)) throw new Error('connect ECONNREFUSED');
    if (world.traits.has('garblesStreamProtocol'))
      throw new Error('Response does not match the HTTP/1.1 protocol (Invalid HTTP version)');
    if (world.denied.has('events') && !world.traits.has('answersStreamFirst'))
      throw new StreamRefused(world.legacy ? 500 : 403, 'Permission denied');

    const arrived: (string | Error)[] = [];
    let wake = (): void => undefined;
    let lastDue = 0;
    // Lines keep their order, however long each one takes.
    const send = (line: string | Error, delay = world.delay('stream')): void => {
      lastDue = Math.max(lastDue, world.time.now + delay);
      this.later(lastDue - world.time.now, () => (arrived.push(line), wake()));
    };
    let stopBeating = (): void => undefined;
    const beat = (): void => {
      send('{}');
      stopBeating = world.time.after(HEARTBEAT_MS, beat);
    };
    let unsubscribe = (): void => undefined;
    const close = (): void => {
      stopBeating();
      unsubscribe();
      network.streams.delete(stream);
      this.onDeath.delete(close);
    };
    const stream: Stream = {
      end: (how) => {
        close();
        send(
          new Error(how === 'reset' ? 'read ECONNRESET' : 'Body Timeout Error'),
          how === 'reset' ? 1 : request.timeoutMs,
        );
      },
    };
    const abort = (): void => wake();

    this.handles++;
    this.onDeath.add(close);
    request.signal?.addEventListener('abort', abort);
    if (fault?.answer === 'silence' || world.denied.has('events')) stream.end('silence');
    else {
      beat();
      const index = network.replaysEvents ? 0 : Number(/[?&]index=(\d+)/.exec(request.url)?.[1] ?? 0);
      unsubscribe = subscribe(world, index, send);
      network.streams.add(stream);
    }
    try {
      while (!request.signal?.aborted) {
        const [first] = arrived;
        if (first instanceof Error) throw first;
        const end = arrived.findIndex((line) => line instanceof Error);
        if (first === undefined) await new Promise<void>((resolve) => (wake = resolve));
        else yield Buffer.from(arrived.splice(0, end < 0 ? Infinity : end).join('\n'));
      }
    } finally {
      this.handles--;
      request.signal?.removeEventListener('abort', abort);
      close();
    }
  }

  converse(request: HttpRequest, onMessage: (text: string) => void): Promise<Closing> {
    const { world, network } = this;
    const { signal, timeoutMs } = request;
    return new Promise((resolve, reject) => {
      if (this.dead) return;
      if (signal?.aborted) throw new Error('it was cancelled');
      const fault = network.admit(this, request);
      if (fault?.kills) this.kill();
      let open = true;
      const end = (settle: () => void): void => {
        open = false;
        stopTimer();
        signal?.removeEventListener('abort', cancel);
        settle();
      };
      const cancel = (): void => end(() => reject(new Error('it was cancelled')));
      const stopTimer = this.after(timeoutMs, () => end(() => reject(new Error(`no answer in ${timeoutMs} ms`))));
      signal?.addEventListener('abort', cancel);
      // One delay for all, so that frames keep their order.
      const lag = world.delay('network');
      const hear = (action: () => void): void => void this.later(lag, () => open && action());
      const close = (closing: Closing): void => hear(() => end(() => resolve(closing)));
      const socket = { send: (frame: unknown) => hear(() => onMessage(JSON.stringify(frame))), close };
      const unheard = { send: () => undefined, close: () => undefined };

      world.time.after(lag + (fault?.delayMs ?? 0), () => {
        const isOut = Boolean(outageOf(world));
        const applies = !isOut && (!fault || (fault.applies ?? (!fault.answer && !fault.kills)));
        if (applies) runAction(world, new URL(request.url).searchParams, this.actor, fault?.answer ? unheard : socket);
        if (isOut || (fault?.answer && fault.answer !== 'silence')) close({ code: 1006, reason: '' });
      });
    });
  }

  /** Runs something in this process: never if it has died, and late if it is frozen. */
  private later(ms: number, action: () => void): () => void {
    const { time } = this.world;
    const run = (): void => {
      if (this.dead) return;
      if (time.now < this.thawsAt) cancel = time.after(this.thawsAt - time.now, run, true);
      else action();
    };
    let cancel = time.after(ms, run, true);
    return () => cancel();
  }
}
