import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { execa, type Subprocess } from 'execa';
import { killProcessesUnder, MARKER, signal } from '../../dev/cluster/processes';
import { Hopeless, waitFor } from '../../dev/cluster/wait';
import type { Env } from '../../dev/toolchain';

/** Where a command runs. A LocalCluster is one; so is `{ dir, env: cleanEnv() }`. */
export interface Target {
  readonly dir: string;
  readonly env: Env;
}

export interface Result {
  /** Null if a signal ended the process. */
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
  readonly stdout: string;
  readonly stderr: string;
  /** Both streams, in order of arrival. */
  readonly output: string;
}

export interface RunOptions {
  /** Laid over the target's environment; undefined removes a variable. */
  readonly env?: Record<string, string | undefined>;
  readonly cwd?: string;
  readonly input?: string;
}

const started: Running[] = [];
/** A test decides what a command's environment is, when it is killed, and what its end means. */
const AS_TOLD = { extendEnv: false, detached: true, forceKillAfterDelay: false, buffer: false, reject: false };

/** Kills whatever the commands started so far have left running. */
export async function killCommands(): Promise<void> {
  for (const running of started.splice(0)) await running.killAll();
}

/** A command in a process group of its own, marked so that it cannot outlive its cluster. */
export class Running {
  /** Settles once the process has ended and its output is closed. */
  readonly done: Promise<Result>;
  private readonly child: Subprocess;
  private readonly home: string;
  private readonly text = { stdout: '', stderr: '', output: '' };
  private ended = false;

  constructor(target: Target, command: string, args: readonly string[], options: RunOptions = {}) {
    this.home = mkdtempSync(join(target.dir, 'command-'));
    const env = { ...target.env, ...options.env, [MARKER]: this.home };
    this.child = execa(command, args, { cwd: options.cwd ?? this.home, env, ...AS_TOLD });
    this.child.stdin?.on('error', () => undefined).end(options.input);
    for (const stream of ['stdout', 'stderr'] as const) {
      this.child[stream]?.setEncoding('utf8').on('data', (chunk: string) => {
        this.text[stream] += chunk;
        this.text.output += chunk;
      });
    }
    this.done = new Promise((resolve, reject) => {
      this.child.on('error', reject).on('close', (code, signal) => {
        this.ended = true;
        resolve({ code, signal, ...this.text });
      });
    });
    started.push(this);
  }

  get output(): string {
    return this.text.output;
  }

  /** Returns the first line that matches, without colours. Fails at once if the command ends without one. */
  async waitForLine(pattern: RegExp | string, timeoutMs = 90_000): Promise<string> {
    const matches = (line: string) =>
      typeof pattern === 'string' ? line.includes(pattern) : line.search(pattern) >= 0;
    const find = () => {
      const line = stripVTControlCharacters(this.output).split('\n').find(matches);
      if (!line && this.ended) throw new Hopeless(`The command ended without printing ${pattern}`);
      return line;
    };
    return waitFor(`a line with ${pattern}`, find, timeoutMs).catch((error: Error) => {
      throw new Error(`${error.message}. Its output:\n${this.output}`);
    });
  }

  /** Signals the process alone. */
  signal(name: NodeJS.Signals): void {
    this.child.kill(name);
  }

  /** Signals its process group, as a terminal does on Ctrl-C. */
  signalGroup(name: NodeJS.Signals): void {
    if (this.child.pid && !this.ended) signal(-this.child.pid, name);
  }

  /** Kills it with everything it started, detached or not, as when a runner is lost. */
  async killAll(): Promise<Result> {
    await killProcessesUnder(this.home);
    return this.done;
  }
}
