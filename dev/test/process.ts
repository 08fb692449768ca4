import { execa } from 'execa';
import { PROJECT_ROOT } from '../toolchain';

export interface NodeOptions {
  /** Which share of the ports its clusters take, from 1 to 4. */
  readonly lane?: number;
  readonly niceness?: number;
  /** Let it print as it goes, instead of giving its output. */
  readonly shown?: boolean;
}

export interface Ended {
  readonly ok: boolean;
  readonly output: string;
}

/** Runs Node in the project's folder. */
export async function runNode(args: readonly string[], { lane, niceness = 0, shown }: NodeOptions): Promise<Ended> {
  const { failed, all } = await execa('nice', ['-n', String(niceness), process.execPath, ...args], {
    cwd: PROJECT_ROOT,
    env: lane ? { TEST_LANE: String(lane) } : {},
    stdio: shown ? 'inherit' : ['ignore', 'pipe', 'pipe'],
    all: true,
    reject: false,
  });
  return { ok: !failed, output: all ?? '' };
}
