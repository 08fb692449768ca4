// The shell programs around a user's scripts. A script's output goes to stdout; stderr is the wrapper's alone, and
// carries the result. Stdout ends with the result too, so that following a task takes one read and not two. A wrapper
// outlives its script, since Nomad may collect a finished task's logs within seconds.

const RESULT_PREFIX = 'nomad-maintenance result:';

/** An exit code, `unknown` if the task was cut off, or `skipped` if no reboot was needed. */
export type WrapperResult = number | 'unknown' | 'skipped';

export function parseResult(stderr: string): WrapperResult | undefined {
  const result = new RegExp(`^${RESULT_PREFIX} (\\d+|unknown|skipped)\\n`, 'm').exec(stderr)?.[1];
  return result === undefined || result === 'unknown' || result === 'skipped' ? result : Number(result);
}

/** Takes the result off a line of stdout. It names the allocation, so that no script prints it by chance. */
export function splitResult(line: string, allocationId: string): { text: string; result?: WrapperResult } {
  const at = line.lastIndexOf(`[${allocationId}] ${RESULT_PREFIX} `);
  const result = at < 0 ? undefined : parseResult(`${line.slice(at + allocationId.length + 3)}\n`);
  return result === undefined ? { text: line } : { text: line.slice(0, at), result };
}

const PRELUDE = `#!/bin/sh
here=$NOMAD_TASK_DIR
run() {
  if [ "$(head -c 2 "$here/$1")" = '#!' ]; then "$here/$1"; else /bin/sh -e "$here/$1"; fi </dev/null
}
record() {
  printf '%s\\n' "$2" >"$here/$1.new" && { sync "$here/$1.new" || sync; } 2>/dev/null &&
    mv "$here/$1.new" "$here/$1" && { sync "$here" || sync; } 2>/dev/null
}
report() {
  printf '\\n${RESULT_PREFIX} %s\\n' "$1" >&2
  [ -z "$NOMAD_ALLOC_ID" ] || printf '[%s] ${RESULT_PREFIX} %s\\n' "$NOMAD_ALLOC_ID" "$1"
  trap 'exit 0' INT TERM
  while :; do sleep 3600 & wait; done
}
finish() {
  record result "$1"
  report "$1"
}
[ ! -e "$here/result" ] || report "$(cat "$here/result")"
`;

/** The marker is on disk before the script starts, so a task that is started again never repeats it. */
export const SCRIPT_WRAPPER = `${PRELUDE}[ ! -e "$here/started" ] || report unknown
record started yes || { echo 'cannot write to the task directory'; report 125; }
run script 2>&1
finish $?
`;

/**
 * Its gate stays open, so Nomad starts it again after the boot. It then finds the old boot ID, and only compares.
 * A command that the shutdown kills by a signal has not failed.
 */
export const REBOOT_WRAPPER = `${PRELUDE}if [ ! -e "$here/boot-before" ]; then
  [ ! -e "$here/when" ] || run when 2>&1 || finish skipped
  before=$(run boot-id 2>&1) && [ -n "$before" ] || { echo "bootIdCommand gave no ID: $before"; finish 125; }
  record boot-before "$before" || { echo 'cannot write to the task directory'; report 125; }
  run script 2>&1
  code=$?
  [ $code -eq 0 ] || [ $code -gt 128 ] || finish $code
fi
until now=$(run boot-id 2>/dev/null) && [ -n "$now" ] && [ "$now" != "$(cat "$here/boot-before")" ]; do sleep 1; done
finish 0
`;
