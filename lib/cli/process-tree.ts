// Ends all that a command has started. Its process group is not enough: `timeout` and Ansible make groups of their own.
import { setTimeout as sleep } from 'node:timers/promises';

/** What is left after this cannot be killed, as under `sudo`. */
export const TREE_ENDS_MS = 15_000;

/**
 * A shell program, since a script's supervisor outlives this process. Its arguments are the leader of a session, and a
 * process to spare. It sends TERM, and KILL after 5 s, and exits once nothing is left. A daemon that has left both its
 * session and its parent is no part of the tree: it may be an SSH connection that others share. Without `awk` it ends
 * only the group.
 */
export const END_TREE = `root=$1 spared=$2
processes() {
  if [ -r /proc/self/stat ]; then
    cat /proc/[0-9]*/stat 2>/dev/null | awk '{ pid = $1; sub(/.*\\) /, ""); print pid, $1, $2, $4 }'
  else ps -A -o pid= -o state= -o ppid= -o pgid=; fi
}
look() {
  left=$(processes | awk -v known="$root $left" -v self=$$ -v spared="$spared" '
    $2 !~ /^[ZX]/ { parent[$1] = $3; leader[$1] = $4 }
    END {
      split(known, list, " "); for (i in list) tree[list[i]] = 1
      own[self] = 1
      do {
        more = 0
        for (p in parent) {
          if (!(p in tree) && ((parent[p] in tree) || (leader[p] in tree))) more = tree[p] = 1
          if (!(p in own) && (parent[p] in own)) more = own[p] = 1
        }
      } while (more)
      for (p in parent) if ((p in tree) && !(p in own) && p != spared) printf "%s ", p
    }') || { kill -TERM -"$root"; sleep 5; kill -KILL -"$root"; exit 1; }
  [ -n "$left" ]
}
left= looks=0
while look; do
  if [ $looks -eq 0 ]; then kill -TERM $left; elif [ $looks -ge 5 ]; then kill -KILL $left; fi 2>/dev/null
  if [ $looks -eq 0 ] && sleep 0.2 2>/dev/null && ! look; then break; fi
  sleep 1
  looks=$((looks + 1))
done`;

/** Gives whether the whole tree is known to have ended. */
export async function endTree(leader: number): Promise<boolean> {
  const { execa } = await import('execa');
  const ender = execa('sh', ['-c', END_TREE, 'sh', String(leader)], { stdio: 'ignore', detached: true, reject: false });
  const { failed } = await Promise.race([ender, sleep(TREE_ENDS_MS, { failed: true }, { ref: false })]);
  ender.unref();
  return !failed;
}
