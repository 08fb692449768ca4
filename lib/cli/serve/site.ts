// The controller over HTTP. It only shows things, and takes no orders.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import { BlockList, isIP, type AddressInfo } from 'node:net';
import type { Controller } from '../../controller/controller';
import { badInput } from '../../model/finding';
import { messageOf } from '../../model/words';
import { METRICS_TYPE, metricsOf } from '../../report/metrics';
import { controllerPage } from '../../report/page';
import { withoutBrackets } from '../proxies';
import { redactAll } from '../secrets';
import type { Page } from './pages';

export interface Shown {
  readonly controller: Pick<Controller, 'overview' | 'healthy'>;
  /** Reads the cluster, unlike the metrics. */
  readonly page: () => Promise<Page>;
}

interface Answer {
  readonly status: number;
  readonly body: string;
  readonly headers?: Record<string, string>;
}

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

/** Gives the server once it listens, and its URL. */
export async function openSite(listen: string, shown: Shown): Promise<{ server: Server; url: string }> {
  const [, host, port] = /^(\[.+\]|[^:/]+):(\d{1,5})$/.exec(listen) ?? [];
  if (!host || Number(port) > 65_535) {
    const remedy = 'such as 127.0.0.1:4649, or 0.0.0.0:4649 for every interface';
    throw badInput('--listen', `--listen must be HOST:PORT (got ${JSON.stringify(listen)})`, remedy);
  }
  const server = createServer();
  await once(server.listen(Number(port), withoutBrackets(host)), 'listening').catch((error: unknown) => {
    throw badInput('--listen', `cannot listen on ${listen}: ${messageOf(error)}`, 'give --listen another address');
  });
  const bound = server.address() as AddressInfo;
  const isPrivate = loopback.check(bound.address, bound.family === 'IPv6' ? 'ipv6' : 'ipv4');
  server.on('request', (request, response) => {
    const answering = isPrivate && isForeign(request, host) ? Promise.resolve(FOREIGN) : answer(request, shown);
    void answering
      .catch((error: unknown): Answer => ({ status: 500, body: `${messageOf(error)}\n` }))
      .then(({ status, body, headers }) => {
        const always = { 'content-type': 'text/plain; charset=utf-8', 'cache-control': 'no-store' };
        response.writeHead(status, { ...always, 'x-content-type-options': 'nosniff', ...headers }).end(body);
      });
  });
  return { server, url: `http://${host}:${bound.port}/` };
}

const FOREIGN: Answer = {
  status: 403,
  body: 'On loopback, the controller answers only to localhost or an IP address.\n',
};

/** A web page could point a name of its own at loopback, and so read the runs' logs through a visitor's browser. */
function isForeign({ headers }: IncomingMessage, listensOn: string): boolean {
  const name = URL.parse(`http://${headers.host ?? 'localhost'}`)?.hostname ?? '';
  return name !== 'localhost' && name !== listensOn && !isIP(withoutBrackets(name));
}

async function answer({ method, url = '' }: IncomingMessage, { controller, page }: Shown): Promise<Answer> {
  if (method !== 'GET' && method !== 'HEAD')
    return { status: 405, body: 'The controller takes no orders over HTTP.\n', headers: { allow: 'GET, HEAD' } };
  const { pathname, searchParams } = new URL(url, 'http://localhost');
  const overview = redactAll(controller.overview);
  switch (pathname) {
    case '/': {
      const opened = new Set(searchParams.get('open')?.split(','));
      const shown = await page();
      const body = controllerPage(redactAll(shown.overview), shown.timelines, { now: Date.now(), opened });
      return { status: 200, body, headers: { 'content-type': 'text/html; charset=utf-8' } };
    }
    case '/metrics':
      return {
        status: 200,
        body: await metricsOf(overview, process.memoryUsage.rss()),
        headers: { 'content-type': METRICS_TYPE },
      };
    case '/healthz':
      if (controller.healthy) return { status: 200, body: overview.leads ? 'leading\n' : 'standing by\n' };
      return { status: 503, body: `${overview.trouble ?? 'Nomad has not answered lately'}\n` };
    default:
      return { status: 404, body: 'There is /, /metrics and /healthz.\n' };
  }
}
