import { once } from 'node:events';
import { createServer, request as forward, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';

export interface Request {
  readonly method: string;
  /** Without the query. */
  readonly path: string;
  readonly body: string;
}

/** A status to answer with instead of passing the request on, or `stall` to never answer. */
export type Verdict = number | 'stall' | undefined;

export interface Rules {
  /** Runs before the request is passed on. */
  readonly before?: (request: Request) => Verdict | Promise<Verdict>;
  /** Runs once the server has answered. A verdict replaces that answer. */
  readonly after?: (request: Request) => Verdict | Promise<Verdict>;
}

export interface Proxy {
  readonly address: string;
  /** The requests that the server has answered. */
  readonly passed: readonly Request[];
}

const open: (() => void)[] = [];

export function closeProxies(): void {
  for (const close of open.splice(0)) close();
}

export const isWrite = ({ method }: Request) => method !== 'GET';

/** A plain HTTP proxy on loopback, in front of one agent of a local cluster. It is closed after the test. */
export async function startProxy(upstream: string, rules: Rules): Promise<Proxy> {
  const passed: Request[] = [];

  async function handle(incoming: IncomingMessage, response: ServerResponse) {
    const { method = 'GET', url = '/', headers } = incoming;
    const body = await buffer(incoming);
    const request = { method, path: url.replace(/\?.*/, ''), body: body.toString() };
    const overrule = (verdict: Verdict) => {
      if (typeof verdict === 'number') response.writeHead(verdict).end(`the proxy says ${verdict}`);
      return verdict !== undefined;
    };
    if (overrule(await rules.before?.(request))) return;

    const outgoing = forward(upstream, { method, path: url, headers, agent: false }).end(body);
    outgoing.on('error', () => response.destroy());
    response.on('close', () => outgoing.destroy());
    const [answer] = (await once(outgoing, 'response')) as [IncomingMessage];
    answer.on('error', () => response.destroy());
    passed.push(request);
    if (overrule(await rules.after?.(request))) return;
    response.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
    answer.pipe(response);
  }

  const server = createServer((incoming, response) => void handle(incoming, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  open.push(() => server.close().closeAllConnections());
  return { address: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, passed };
}
