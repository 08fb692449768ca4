// Runs a job's scripts on this machine. A script writes to a file and keeps its own time, so it outlives this process.
import { constants, existsSync, readlinkSync } from 'node:fs';
import { mkdir, mkdtemp, open, rm, rmdir, writeFile, type FileHandle } from 'node:fs/promises';
import { hostname, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LocalMachine, ScriptCall, StartedScript } from '../executor/services';
import { digest } from '../model/digest';
import type { LocalProcess } from '../model/node-record';
import { READ_OUTPUT_BYTES } from '../model/outputs';
import { exitCodeOf } from './child-exit';
import { relayLines } from './output-lines';
import { END_TREE, TREE_ENDS_MS } from './process-tree';

const FOLLOW_MS = 100;
const PROCESS_IDS = '/proc/self/ns/pid';

/**
 * Its arguments are its folder, its seconds and `END_TREE`. It leads a session, and removes the folder last. Once it has
 * been told to stop, the script cannot pass, and it stays for as long as anything that the script started is left.
 */
const SUPERVISOR = `folder=$1
exec >>"$folder/output" 2>&1
read -r go || { rm -rf "$folder-outputs" "$folder"; exit 0; }
trap 'stopped=1' TERM
(
  trap 'kill $!; exit' USR1; trap : TERM
  sleep "$2" & wait $!
  trap '' TERM USR1; kill -TERM $$; exec sh -c "$3" sh $$ $$
) &
timer=$!
if [ "$(head -c 2 "$folder/script")" = '#!' ]; then "$folder/script"; else sh -e "$folder/script"; fi </dev/null
code=$?
[ -z "$stopped" ] || { while kill -0 $timer 2>/dev/null; do wait $timer; done; code=143; }
kill -USR1 $timer 2>/dev/null
[ -s "$MAINTENANCE_OUTPUT" ] || rm -rf "$folder-outputs"
rm -rf "$folder"
exit $code`;

/** Two containers may share a name, and yet not see each other's processes. */
const machineId = (): string => digest([hostname(), existsSync(PROCESS_IDS) && readlinkSync(PROCESS_IDS)], 8);

export const machineIn = (cwd: string): LocalMachine => ({
  start: (script) => start(script, cwd),
  isRunning,
  takeOutputs,
});

/** Beside the script's own folder, which goes as it ends. So the next process finds them, if this one is killed. */
const outputsFile = (folder: string): string => join(`${folder}-outputs`, 'outputs');

function isRunning({ machine, pid, folder }: LocalProcess): boolean | undefined {
  if (machine !== machineId()) return undefined;
  try {
    process.kill(-pid, 0);
  } catch (error) {
    // Another user's process is there, and its folder may be out of our sight.
    return (error as NodeJS.ErrnoException).code === 'EPERM' ? undefined : false;
  }
  return existsSync(folder);
}

async function takeOutputs(script: LocalProcess): Promise<Buffer | undefined> {
  const running = isRunning(script);
  if (running === undefined) return undefined;
  const path = outputsFile(script.folder);
  try {
    // A script may have left anything there, such as a pipe, and that must fail no node.
    const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const { buffer, bytesRead } = await file.read(Buffer.alloc(READ_OUTPUT_BYTES)).finally(() => file.close());
    return buffer.subarray(0, bytesRead);
  } catch {
    return undefined;
  } finally {
    if (!running)
      await rm(path)
        .then(() => rmdir(dirname(path)))
        .catch(() => undefined);
  }
}

async function start({ text, env, timeoutMs, onLine }: ScriptCall, cwd: string): Promise<StartedScript> {
  const folder = await mkdtemp(join(tmpdir(), 'nomad-maintenance-'));
  await writeFile(join(folder, 'script'), text, { mode: 0o700 });
  const MAINTENANCE_OUTPUT = outputsFile(folder);
  await mkdir(dirname(MAINTENANCE_OUTPUT), { mode: 0o700 });
  await writeFile(MAINTENANCE_OUTPUT, '');
  const output = await open(join(folder, 'output'), 'a+');
  const seconds = Math.ceil(timeoutMs / 1000);
  const { execa } = await import('execa');
  const options = {
    cwd,
    env: { ...env, MAINTENANCE_OUTPUT },
    stdout: 'ignore',
    stderr: 'ignore',
    detached: true,
    reject: false,
  } as const;
  const child = execa('sh', ['-c', SUPERVISOR, 'sh', folder, String(seconds), END_TREE], options);
  // execa's own message would quote the whole supervisor.
  if (!child.pid) throw new Error((await child).originalMessage);
  return {
    process: {
      host: hostname().slice(0, 64),
      machine: machineId(),
      pid: child.pid,
      folder,
      until: Date.now() + timeoutMs,
    },
    cancel: () => void (child.stdin.end(), output.close()),
    go: async () => {
      const since = performance.now();
      child.stdin.end('go\n');
      const hasEnded = (): boolean => (child.exitCode ?? child.signalCode) !== null;
      const lingers = (): boolean => performance.now() - since >= seconds * 1000 + TREE_ENDS_MS;
      await relayLines(
        follow(output, () => hasEnded() || lingers()),
        onLine,
      );
      if (!hasEnded()) return (child.unref(), 'timeout');
      const code = exitCodeOf(await child);
      return code !== 0 && performance.now() - since >= seconds * 1000 ? 'timeout' : code;
    },
  };
}

async function* follow(file: FileHandle, hasEnded: () => boolean): AsyncGenerator<Buffer> {
  for (let position = 0; ;) {
    const last = hasEnded();
    const { buffer, bytesRead } = await file.read({ position });
    position += bytesRead;
    if (bytesRead > 0) yield buffer.subarray(0, bytesRead);
    else if (last) return file.close();
    else await sleep(FOLLOW_MS);
  }
}
