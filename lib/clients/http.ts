import pLimit from 'p-limit';
import type { ZodType } from 'zod';
import type { Clock } from '../model/clock';
import { Problem, refusal } from '../model/finding';
import { clip, messageOf } from '../model/words';
import { Patience } from './patience';
import { remedyFor } from './remedies';
import { MB, StreamRefused, type Closing, type HttpRequest, type HttpResponse, type Transport } from './transport';

export interface Endpoint {
  /** Scheme, host, port and any path prefix, with no slash at the end. Or `unix://` and a socket's path. */
  readonly address: string;
  readonly token?: string;
  /** Reads the token again, if it comes from a file that something else renews. */
  readonly rereadToken?: () => string | undefined;
  /** The `Authorization` header, for a gateway in front of the service. */
  readonly authorization?: string;
  readonly transport: Transport;
}

export type Query = Readonly<Record<string, string | string[] | number | boolean | undefined>>;

export interface Call {
  readonly method?: HttpRequest['method'];
  /** Built with `path`. */
  readonly path: string;
  readonly query?: Query;
  readonly body?: unknown;
  /** Another agent of the same cluster. */
  readonly address?: string;
  /** It changes the cluster, so each attempt must pass the fence. */
  readonly fenced?: boolean;
  /** One attempt, for a caller that decides afresh before it tries again. */
  readonly once?: boolean;
  /** So that a busy wave cannot starve the lease. */
  readonly skipsQueue?: boolean;
  readonly timeoutMs?: number;
  /** Whether an answer with a bad status is no failure here. */
  readonly alsoGood?: (response: HttpResponse) => boolean;
  /** Gives up after a few attempts, as at the first contact. */
  readonly impatient?: boolean;
  /** For a call that is made `once`, and that may take long. */
  readonly signal?: AbortSignal;
  /** Only this much of the answer is wanted. Without it, one that is too long is an error. */
  readonly firstBytes?: number;
}

/** Nomad allows 100 connections per client address by default. */
const CONCURRENCY = 24;
const READ_TIMEOUT_MS = 30_000;
const WRITE_TIMEOUT_MS = 10_000;
const FIRST_CONTACT_ATTEMPTS = 4;
/** Enough for a list of about 200,000 allocations in one piece. */
const ANSWER_BYTES = 256 * MB;
const LINE_BYTES = 64 * MB;

/** Node's codes for a certificate or a handshake that no further attempt will mend. */
const TLS_FAULT = /^(ERR_(TLS|SSL|OSSL)_|UNABLE_TO_|EPROTO$|HOSTNAME_MISMATCH$|INVALID_(CA|PURPOSE)$)|CERT/;

/** No server of that region or datacenter is known: none is up, or the name is wrong. */
const NO_PATH = /no path to (region|datacenter)/i;

// Nomad and Consul answer 500 both to transient faults and to bad requests, so the text decides.
const TRANSIENT_FAULT = new RegExp(
  [
    'no cluster leader|leadership|not the leader|leader not found|not ready to serve|raft is already shutdown',
    'no (known (consul |nomad )?)?servers|no server currently reachable|keyring has not been initialized',
    'connection (refused|reset|write timeout)|closed network connection|broken pipe|(?<!or )EOF',
    'no route to host|network is unreachable|host is down|failed to get conn|didn.t get connection',
    'i/o (timeout|deadline)|deadline exceeded|timed out|keepalive timeout|session shutdown|stream (closed|reset)',
    NO_PATH.source,
  ].join('|'),
  'i',
);

/** A tag that keeps each inserted value inside its own path segment. */
export function path(parts: TemplateStringsArray, ...values: string[]): string {
  return String.raw({ raw: parts }, ...values.map((value) => encodeURIComponent(value)));
}

function queryText(query: Query = {}): string {
  const pairs: string[] = [];
  for (const [key, value = []] of Object.entries(query)) {
    for (const each of Array.isArray(value) ? value : [value]) pairs.push(`${key}=${encodeURIComponent(each)}`);
  }
  return pairs.join('&');
}

/** An IPv6 address gets its brackets. */
export const hostInUrl = (host: string): string => (host.includes(':') ? `[${host}]` : host);

export class ApiError extends Problem {
  constructor(
    service: string,
    request: string,
    /** Absent if no answer came. */
    readonly status: number | undefined,
    readonly text: string,
    remedy?: string,
    /** Node's code for why no answer came. */
    private readonly systemCode = '',
  ) {
    const code = status === undefined ? 'unreachable' : status === 403 ? 'permission-denied' : 'api-error';
    const what = status === undefined ? `cannot reach ${service}` : `${service} answered ${status}`;
    super([refusal({ code, subject: service, message: `${what}: ${clip(text, 1000)}`, details: [request], remedy })]);
  }

  get transient(): boolean {
    if (this.status === undefined) return !TLS_FAULT.test(this.systemCode);
    return [429, 502, 503, 504].includes(this.status) || (this.status === 500 && TRANSIENT_FAULT.test(this.text));
  }

  get denied(): boolean {
    return this.status === 403 || (this.status !== undefined && /permission denied|ACL token expired/i.test(this.text));
  }
}

/** For `catch`: gives `undefined` for the API errors that `expected` accepts, and throws any other. */
export function ignoring(expected: (error: ApiError) => boolean): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ApiError && expected(error)) return undefined;
    throw error;
  };
}

export const ignoringNotFound = ignoring((error) => error.status === 404);

/** Requests to one service: its token, time-outs, a cap on concurrency, and retries with jitter. */
export class Http {
  /** Awaited before each attempt at a change. It throws once the caller may no longer make any. */
  fence: () => Promise<void> = () => Promise.resolve();
  private readonly limit = pLimit(CONCURRENCY);
  patience: Patience;
  private answered = false;
  private served = false;
  private token?: string;
  private readonly everyQuery: string;

  constructor(
    private readonly service: 'Nomad' | 'Consul',
    private readonly endpoint: Endpoint,
    private readonly clock: Clock,
    everyQuery: Query = {},
  ) {
    this.everyQuery = queryText(everyQuery);
    this.patience = new Patience(clock);
    this.token = endpoint.token;
  }

  /** Gives whether there is another token now. */
  renewToken(): boolean {
    const before = this.token;
    this.token = this.endpoint.rereadToken?.() ?? before;
    return this.token !== before;
  }

  async send(call: Call): Promise<HttpResponse> {
    const started = this.clock.now();
    for (let attempt = 1; ; attempt++) {
      const { token } = this;
      const { response, error } = await (call.skipsQueue ? this.attempt(call) : this.limit(() => this.attempt(call)));
      if (!error) return response;
      // A request that was refused has changed nothing.
      if (error.denied && (this.renewToken() || this.token !== token)) continue;
      // A wrong address or region should fail in a moment; one that has answered gets time to come back.
      const isKnown = NO_PATH.test(error.text) ? this.served : this.answered;
      const patient = isKnown && !call.impatient ? this.patience.lasts(started) : attempt < FIRST_CONTACT_ATTEMPTS;
      if (call.once || !error.transient || !patient) throw error;
      const asked = Math.min(Number(response?.headers['retry-after']) * 1000 || 0, 30_000);
      await this.patience.rest(Math.max(asked, Math.min(100 * 2 ** attempt, 5000) * (0.5 + this.clock.random() / 2)));
    }
  }

  async json<T>(call: Call, schema: ZodType<T>): Promise<T> {
    return this.decode(call, (await this.send(call)).body.toString(), schema);
  }

  decode<T>(call: Call, text: string, schema: ZodType<T>): T {
    try {
      return schema.parse(JSON.parse(text));
    } catch (error) {
      throw Problem.of({
        code: 'unexpected-answer',
        subject: this.service,
        message: `the answer to ${this.describe(call)} is not what ${this.service} sends`,
        details: [error instanceof SyntaxError ? 'it is not JSON' : clip(messageOf(error).replace(/\s+/g, ' '), 300)],
        remedy: `check that the address is that of ${this.service}'s HTTP API`,
      });
    }
  }

  async *stream(call: Call, signal: AbortSignal): AsyncIterable<Buffer> {
    try {
      yield* this.endpoint.transport.stream({ ...this.request(call), signal, maxBytes: LINE_BYTES });
    } catch (error) {
      throw error instanceof StreamRefused ? this.failure(call, error.status, error.message) : error;
    }
  }

  /** One attempt, which does not queue, since it may last. */
  async converse(call: Call, onMessage: (text: string) => void): Promise<Closing> {
    if (call.fenced) await this.fence();
    return this.endpoint.transport.converse(this.request(call), onMessage);
  }

  private async attempt(
    call: Call,
  ): Promise<{ response: HttpResponse; error?: undefined } | { response?: HttpResponse; error: ApiError }> {
    if (call.fenced) await this.fence();
    let response: HttpResponse;
    try {
      response = await this.endpoint.transport.send(this.request(call));
    } catch (error) {
      if (error instanceof Problem) throw error;
      const { code } = error as NodeJS.ErrnoException;
      return { error: this.failure(call, undefined, messageOf(error) || 'connection failed', code) };
    }
    this.answered = true;
    this.served ||= response.status < 300;
    if (response.status < 300 && response.cut && !call.firstBytes)
      return {
        error: this.failure(call, response.status, `more than ${ANSWER_BYTES / MB} MB, which is too much to read`),
      };
    if (response.status < 300 || call.alsoGood?.(response)) return { response };
    return { response, error: this.failure(call, response.status, response.body.toString().trim()) };
  }

  private failure(call: Call, status: number | undefined, text: string, code?: string): ApiError {
    const url = this.urlOf(call);
    const proxy = this.endpoint.transport.proxyTo?.(url);
    const request = `${this.describe(call)}${proxy ? `, through ${proxy}` : ''}`;
    const remedy = remedyFor(this.service, { url, proxy, status, text });
    return new ApiError(this.service, request, status, text, remedy, code);
  }

  private describe(call: Call): string {
    return `${call.method ?? 'GET'} ${this.urlOf(call)}`;
  }

  private urlOf(call: Call): string {
    return `${call.address ?? this.endpoint.address}${call.path}`;
  }

  private request(call: Call): HttpRequest {
    const query = [this.everyQuery, queryText(call.query)].filter(Boolean).join('&');
    const headers: Record<string, string> = {};
    // The start of a compressed answer is of no use.
    if (!call.firstBytes) headers['accept-encoding'] = 'gzip';
    if (this.token) headers[`x-${this.service.toLowerCase()}-token`] = this.token;
    if (this.endpoint.authorization) headers.authorization = this.endpoint.authorization;
    return {
      method: call.method ?? 'GET',
      url: `${this.urlOf(call)}${query && `?${query}`}`,
      headers,
      body: call.body === undefined ? undefined : JSON.stringify(call.body),
      signal: call.signal,
      maxBytes: call.firstBytes ?? ANSWER_BYTES,
      timeoutMs: call.timeoutMs ?? (call.fenced ? WRITE_TIMEOUT_MS : READ_TIMEOUT_MS),
    };
  }
}
