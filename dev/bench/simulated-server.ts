// The simulator on the wall clock, behind a real HTTP server on loopback. It is a child process of the benchmark.
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { constants, createGzip, gzipSync } from 'node:zlib';
import { ApiAnswer } from '../../__tests__/support/simulator/api';
import { buildFleet } from '../../__tests__/support/simulator/fleet';
import { subscribe } from '../../__tests__/support/simulator/nomad/events';
import { isMaintenance } from '../../__tests__/support/simulator/state';
import { NOMAD_ADDRESS, World } from '../../__tests__/support/simulator/world';

/** What has happened since the last message from the parent. */
export interface Tally {
  requests: number;
  /** The requests that stop an allocation. */
  stops: number;
  /** Of bodies as they were sent, in both directions. */
  bytes: number;
  /** The same, with the answers unpacked. */
  unpackedBytes: number;
  moves: number;
  scripts: number;
  mostConnections: number;
}

const EXECUTOR = { name: 'executor', run: 'benchmark' };
const TICK_MS = 5;
const HEARTBEAT_MS = 10_000;

const [nodes = 0, jobs = 0, perNode = 0, speed = 1] = process.argv.slice(2).map(Number);
const world = new World({ startTime: Date.now() - 1000 });
buildFleet(world, { nodes, jobs, perNode, options: { cpu: 200, memory: 512 } });

const nothing = (): Tally => ({
  requests: 0,
  stops: 0,
  bytes: 0,
  unpackedBytes: 0,
  moves: 0,
  scripts: 0,
  mostConnections: 0,
});
let tally = nothing();
let connections = 0;
world.observers.push((fact) => {
  if (fact.type === 'placed' && !isMaintenance(fact.alloc.spec)) tally.moves++;
  if (fact.type === 'act-start') tally.scripts++;
});

function streamEvents({ url = '', headers }: IncomingMessage, response: ServerResponse): void {
  const packs = headers['accept-encoding'] === 'gzip' && !world.traits.has('answersStreamFirst');
  const body = packs ? createGzip({ flush: constants.Z_SYNC_FLUSH }) : new PassThrough();
  body.on('data', (chunk: Buffer) => (tally.bytes += chunk.length));
  body.pipe(response.writeHead(200, packs ? { 'content-encoding': 'gzip' } : {}));
  let unsent = '';
  const send = (line: string): void => {
    if (!unsent) setImmediate(() => (body.write(unsent), (unsent = '')));
    tally.unpackedBytes += line.length + 1;
    unsent += `${line}\n`;
  };
  const beating = setInterval(send, HEARTBEAT_MS, '{}');
  send('{}');
  const unsubscribe = subscribe(world, Number(/[?&]index=(\d+)/.exec(url)?.[1] ?? 0), send);
  response.on('close', () => {
    clearInterval(beating);
    unsubscribe();
  });
}

async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { method = 'GET', url = '' } = request;
  tally.requests++;
  if (url.includes('/stop?')) tally.stops++;
  if (url.startsWith('/v1/event/stream')) return streamEvents(request, response);
  const body = method === 'GET' ? '' : await text(request);
  const answer = world.handle(method, NOMAD_ADDRESS + url, body, EXECUTOR);
  if (!(answer instanceof ApiAnswer)) throw new Error(`${method} ${url} got no answer`);
  // Like Nomad, it compresses even the shortest answer for a client that asks.
  const packs = request.headers['accept-encoding'] === 'gzip';
  const sent = packs ? gzipSync(answer.text) : Buffer.from(answer.text);
  tally.bytes += body.length + sent.length;
  tally.unpackedBytes += body.length + answer.text.length;
  response.writeHead(answer.status, { ...answer.headers, ...(packs && { 'content-encoding': 'gzip' }) }).end(sent);
}

const server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => void serve(request, response));
server.on('connection', (socket) => {
  tally.mostConnections = Math.max(tally.mostConnections, ++connections);
  socket.on('close', () => connections--);
});
server.listen(0, '127.0.0.1', () => process.send?.((server.address() as AddressInfo).port));
const startedAt = Date.now();
setInterval(() => world.time.advanceTo(startedAt + (Date.now() - startedAt) * speed), TICK_MS);

process.on('message', () => {
  process.send?.(tally);
  tally = nothing();
});
process.on('disconnect', () => process.exit());
