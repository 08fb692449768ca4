import { readdirSync, readFileSync } from 'node:fs';
import { execaSync } from 'execa';
import { sleep } from './wait';

/**
 * Every agent gets its machine's folder in this variable, and its executors and tasks inherit it. That still
 * identifies them after the agent has died and they have been reparented.
 */
export const MARKER = 'LOCAL_CLUSTER_MACHINE';

interface Process {
  readonly pid: number;
  readonly parent: number;
  readonly machine?: string;
}

/** The live processes that were started for `dir` or a folder below it, with all their descendants. */
export function processesUnder(dir: string): number[] {
  const all = process.platform === 'linux' ? readProc() : readPs();
  const found = new Set(all.filter(({ machine }) => machine && `${machine}/`.startsWith(`${dir}/`)).map((p) => p.pid));
  for (const pid of found) {
    for (const child of all) if (child.parent === pid) found.add(child.pid);
  }
  return [...found];
}

export async function killProcessesUnder(dir: string): Promise<void> {
  const deadline = Date.now() + 30_000;
  for (let pids = processesUnder(dir); pids.length > 0; pids = processesUnder(dir)) {
    if (Date.now() > deadline) throw new Error(`Processes ${pids.join(', ')} of ${dir} do not die`);
    // Freeze them all first, so that no agent sees a task die, and reports or restarts it.
    for (const pid of pids) signal(pid, 'SIGSTOP');
    for (const pid of pids) signal(pid, 'SIGKILL');
    await sleep(50);
  }
}

/** Returns whether the process was there. Signal 0 only asks. */
export function signal(pid: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}

function readProc(): Process[] {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      const stat = readOrEmpty(`/proc/${pid}/stat`);
      const [state, parent] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
      if (!parent || state === 'Z') return [];
      const entry = readOrEmpty(`/proc/${pid}/environ`)
        .split('\0')
        .find((variable) => variable.startsWith(`${MARKER}=`));
      return [{ pid: Number(pid), parent: Number(parent), machine: entry?.slice(MARKER.length + 1) }];
    });
}

function readPs(): Process[] {
  return execaSync('ps', ['-xEww', '-o', 'pid=,ppid=,command='])
    .stdout.trim()
    .split('\n')
    .map((line) => {
      const [pid, parent] = line.trim().split(/\s+/, 2);
      return { pid: Number(pid), parent: Number(parent), machine: new RegExp(` ${MARKER}=(\\S+)`).exec(line)?.[1] };
    });
}

/** A process may end while it is being read, or belong to another user. */
function readOrEmpty(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}
