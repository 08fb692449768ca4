import { createInterface } from 'node:readline';
import { checkServerIdentity } from 'node:tls';
import { Agent, type Dispatcher } from 'undici';
import type { HttpRequest, HttpResponse, Transport } from './transport';

export interface TlsOptions {
  readonly ca?: string[];
  readonly cert?: string;
  readonly key?: string;
  readonly serverName?: string;
  readonly skipVerify?: boolean;
}

export class UndiciTransport implements Transport {
  private readonly agent: Dispatcher;

  constructor({ ca, cert, key, serverName, skipVerify }: TlsOptions) {
    this.agent = new Agent({
      connect: {
        ca,
        cert,
        key,
        rejectUnauthorized: !skipVerify,
        checkServerIdentity: (host, peer) => checkServerIdentity(serverName ?? host, peer),
        ...(serverName && { servername: serverName }),
      },
    });
  }

  async send(request: HttpRequest): Promise<HttpResponse> {
    const limit = new AbortController();
    const timer = setTimeout(() => limit.abort(new Error(`no answer in ${request.timeoutMs} ms`)), request.timeoutMs);
    try {
      const response = await this.open({ ...request, signal: limit.signal });
      const headers = Object.fromEntries(Object.entries(response.headers).map(([name, v]) => [name, String(v)]));
      return { status: response.statusCode, headers, body: Buffer.from(await response.body.arrayBuffer()) };
    } finally {
      clearTimeout(timer);
    }
  }

  async *stream(request: HttpRequest): AsyncIterable<string> {
    const response = await this.open(request);
    if (response.statusCode !== 200) throw new Error(`${response.statusCode} ${await response.body.text()}`);
    // The iterator below reports errors; this keeps one that comes after it has ended from ending the process.
    response.body.on('error', () => undefined);
    const lines = createInterface({ input: response.body, crlfDelay: Infinity }).on('error', () => undefined);
    try {
      yield* lines;
    } finally {
      response.body.destroy();
    }
  }

  close(): Promise<void> {
    return this.agent.destroy();
  }

  private open({ url, method, headers, body, signal, timeoutMs }: HttpRequest): Promise<Dispatcher.ResponseData> {
    const { origin } = new URL(url);
    // The path is taken as it was built, since URL would fold a job named ".." into its parent.
    const path = url.slice(url.indexOf('/', url.indexOf('//') + 2));
    const limits = { headersTimeout: timeoutMs, bodyTimeout: timeoutMs };
    return this.agent.request({ origin, path, method, headers, body, signal, ...limits });
  }
}
