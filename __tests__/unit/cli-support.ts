import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type RequestListener, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createProgram } from '../../lib/cli/program';
import { respell } from '../../lib/cli/spelling';

/** What the command makes of its arguments, without running it. Text is split at spaces. */
export function parseArguments(line: string | string[]) {
  const [name, ...words] = Array.isArray(line) ? line : line.trim().split(/ +/);
  const command = createProgram('0', () => undefined).commands.find((each) => each.name() === name);
  if (!command) throw new Error(`There is no command ${name}`);
  command.configureOutput({ writeErr: () => undefined }).action(() => undefined);
  command.parse(respell(command, words), { from: 'user' });
  return { args: command.args, options: command.opts() };
}

/** A folder for the enclosing file or `describe`. */
export function useFolder() {
  const dir = mkdtempSync(join(tmpdir(), 'cli-test-'));
  afterAll(() => rmSync(dir, { recursive: true, force: true }));
  const file = (name: string, content: string) => {
    writeFileSync(join(dir, name), content);
    return join(dir, name);
  };
  return { dir, file };
}

/** Gives a function that starts a server on loopback for one test, and gives its `host:port`. */
export function useServers() {
  const servers: Server[] = [];
  afterEach(() => {
    for (const server of servers.splice(0)) server.close().closeAllConnections();
  });
  return async (listener: RequestListener) => {
    const server = createServer(listener);
    servers.push(server);
    await new Promise<void>((listening) => server.listen(0, '127.0.0.1', listening));
    return `127.0.0.1:${(server.address() as AddressInfo).port}`;
  };
}
