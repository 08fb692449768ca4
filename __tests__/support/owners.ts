// Jobs whose owners state terms, on a real cluster.
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Workloads } from '../../dev/workloads';

/** Both actions. Each call is recorded, and a file with the action's name makes it print that file and fail. */
export function ownerOf(work: Workloads) {
  const calls = join(work.dir, 'calls');
  const action = (short: string) => ({
    Name: `maintenance-${short}`,
    Command: '/bin/sh',
    Args: [
      '-c',
      `echo "$(date +%s%3N) ${short} $NODE" >> ${calls}; for f in ${work.dir}/${short} ${work.dir}/${short}-$NODE; do if [ -e $f ]; then cat $f; exit 1; fi; done`,
    ],
  });
  return {
    task: { Actions: [action('may-stop'), action('before-stop')] },
    /** `what` is an action, or an action and a node, such as `may-stop-node-1`. */
    refuse: (what: string, text = 'no') => writeFileSync(join(work.dir, what), text),
    agree: (what: string) => rmSync(join(work.dir, what)),
    calls: () =>
      (existsSync(calls) ? readFileSync(calls, 'utf8').trim().split('\n') : []).map((line) => {
        const [time, name, node] = line.split(' ');
        return { time: Number(time), name, node };
      }),
  };
}
