// What may stand between the command and an agent. Each leads to the one agent that it was given, whatever is asked for.
import { once } from 'node:events';
import {
  createServer as createHttpServer,
  request as forward,
  type IncomingMessage,
  type ServerResponse,
} from 'node:http';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { pipeline, type Duplex } from 'node:stream';

export interface Gateway {
  /** `host:port`, or a socket's `unix://` address. */
  readonly address: string;
  /** Such as `CONNECT nomad.test:4646` or `GET /v1/nodes`, for each request that was let through. */
  readonly passed: string[];
}

const basic = (credentials: string) => `Basic ${Buffer.from(credentials).toString('base64')}`;

function join(client: Duplex, upstream: string) {
  const { hostname, port } = new URL(upstream);
  pipeline(client, connect(Number(port), hostname), client, () => undefined);
}

function pass(incoming: IncomingMessage, response: ServerResponse, upstream: string) {
  const { method, url = '/', headers } = incoming;
  const outgoing = forward(upstream, { method, path: url.replace(/^http:\/\/[^/]+/, ''), headers, agent: false });
  response.on('close', () => outgoing.destroy());
  outgoing.on('error', () => response.destroy());
  outgoing.on('response', (answer) => {
    response.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
    pipeline(answer, response, () => undefined);
  });
  incoming.pipe(outgoing);
}

/** Gives functions that start a gateway on loopback for one test. `credentials` are `user:password`. */
export function useGateways() {
  const closers: (() => unknown)[] = [];
  afterEach(() => closers.splice(0).forEach((close) => close()));

  async function listen(server: Server, passed: string[], path?: string): Promise<Gateway> {
    server.on('connection', (socket) => closers.push(() => socket.on('error', () => undefined).destroy()));
    closers.push(() => server.close());
    await once(server.listen(path ? { path } : { host: '127.0.0.1', port: 0 }), 'listening');
    return { address: path ? `unix://${path}` : `127.0.0.1:${(server.address() as AddressInfo).port}`, passed };
  }

  return {
    /** A forward proxy, as HTTP_PROXY and HTTPS_PROXY name. */
    proxy(upstream: string, credentials?: string) {
      const passed: string[] = [];
      const admit = ({ method, url, headers }: IncomingMessage) =>
        headers['proxy-authorization'] === (credentials && basic(credentials)) && passed.push(`${method} ${url}`);
      const server = createHttpServer((incoming, response) =>
        admit(incoming) ? pass(incoming, response, upstream) : response.writeHead(407).end('who are you?'),
      );
      server.on('connect', (incoming, client) => {
        if (!admit(incoming)) return void client.end('HTTP/1.1 407 Who are you\r\n\r\n');
        client.write('HTTP/1.1 200 OK\r\n\r\n');
        join(client, upstream);
      });
      return listen(server, passed);
    },

    /** A SOCKS5 proxy that asks for a password, and is asked for a host by name. */
    socks(upstream: string, credentials: string) {
      const passed: string[] = [];
      const greet = async (client: Socket) => {
        const answer = async (...bytes: number[]) => (
          client.write(Buffer.from(bytes)),
          (await once(client, 'data'))[0] as Buffer
        );
        await once(client, 'data');
        const login = await answer(5, 2);
        const end = 2 + login[1]!;
        if (`${login.subarray(2, end)}:${login.subarray(end + 1)}` !== credentials)
          return void client.end(Buffer.from([1, 1]));
        const target = await answer(1, 0);
        passed.push(`CONNECT ${target.subarray(5, -2)}:${target.readUInt16BE(target.length - 2)}`);
        client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
        join(client, upstream);
      };
      return listen(
        createServer((client) => void greet(client).catch(() => client.destroy())),
        passed,
      );
    },

    /** A reverse proxy that asks for a password, on a port or on the socket at `path`. */
    guard(upstream: string, credentials: string, path?: string) {
      const passed: string[] = [];
      const server = createHttpServer((incoming, response) => {
        const { authorization } = incoming.headers;
        if (authorization !== basic(credentials)) return void response.writeHead(401).end(`not ${authorization}`);
        passed.push(`${incoming.method} ${incoming.url}`);
        pass(incoming, response, upstream);
      });
      return listen(server, passed, path);
    },
  };
}
