import { closeSync, mkdirSync, openSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { execa, type Subprocess } from 'execa';
import { cleanEnv } from '../toolchain';
import { MARKER } from './processes';
import { Hopeless, waitFor } from './wait';

/**
 * Each task costs a client two or three more processes of Nomad, which spend a fifth of their start collecting garbage.
 * And Node takes longer to load a machine's extra certificates than to start, though no task here needs them.
 */
const QUICK_STARTS = { GOGC: '400', NODE_EXTRA_CA_CERTS: undefined };

/** One Nomad or Consul agent, which can be stopped and started again. */
export class Agent {
  readonly logFile: string;
  private child?: Subprocess;
  private logStart = 0;

  constructor(
    private readonly machineDir: string,
    program: 'nomad' | 'consul',
    private readonly binary: string,
    private readonly args: string[],
  ) {
    mkdirSync(machineDir, { recursive: true });
    this.logFile = join(machineDir, `${program}.log`);
  }

  get running(): boolean {
    return this.child?.exitCode === null && this.child.signalCode === null;
  }

  get pid(): number | undefined {
    return this.running ? this.child?.pid : undefined;
  }

  /** What the agent has printed since it was last started. */
  get log(): string {
    return readFileSync(this.logFile).subarray(this.logStart).toString();
  }

  start(): void {
    if (this.running) return;
    const log = openSync(this.logFile, 'a');
    this.logStart = statSync(this.logFile).size;
    // Detached, so that Ctrl-C reaches only the owner, which may still need the cluster to wind down.
    this.child = execa(this.binary, ['agent', ...this.args], {
      cwd: this.machineDir,
      env: { ...cleanEnv(), ...QUICK_STARTS, [MARKER]: this.machineDir },
      ...{ extendEnv: false, detached: true, reject: false },
      // The types know only the descriptors up to 9.
      stdio: ['ignore', log as 3, log as 3],
    });
    this.child.unref();
    closeSync(log);
  }

  /** Signals the agent alone, and waits until it has ended. */
  async stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    this.child?.kill(signal);
    await waitFor(`the agent in ${this.machineDir} to end`, () => !this.running, 120_000);
  }

  /** Like `waitFor`, but gives up with the agent's last words if it ends. */
  async until(what: string, probe: () => unknown): Promise<void> {
    try {
      await waitFor(what, () => {
        if (!this.running) throw new Hopeless(`The agent ended while waiting for ${what}`);
        return probe();
      });
    } catch (error) {
      throw new Error(`${String(error)}\n${this.log.split('\n').slice(-20).join('\n')}`);
    }
  }
}
