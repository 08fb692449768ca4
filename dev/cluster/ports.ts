import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';

const handedOut = new Set<number>();
const LANES = 4;

/** The first and last port of this process's share of a range. Tests that run at once share none, so their clusters never clash. */
export function ownPorts(first: number, count: number): [number, number] {
  // Jest numbers its own workers, but not several processes of itself.
  const worker = Number(process.env.TEST_LANE ?? process.env.JEST_WORKER_ID);
  const size = worker ? count / LANES : count;
  const start = first + (worker ? (worker - 1) % LANES : 0) * size;
  return [start, start + size - 1];
}

/** A free loopback port below the ephemeral range, so that no outgoing connection takes it while its agent is down. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(...ownPorts(10_000, 10_000));
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    if (await canListen(port)) return port;
  }
}

function canListen(port: number): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const server = createServer();
    server.once('error', (error: NodeJS.ErrnoException) =>
      error.code === 'EADDRINUSE' ? resolve(false) : reject(error),
    );
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}
