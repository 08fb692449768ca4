// The shell programs around a user's scripts. A script's output goes to stdout; stderr is the wrapper's alone, and
// carries the result. Stdout ends with the result too, so that following a task takes one read and not two. A wrapper
// outlives its script, since Nomad may collect a finished task's logs within seconds.
import { READ_OUTPUT_BYTES } from '../../model/outputs';
import { shutdownFunctions } from './shutdowns';

const RESULT_PREFIX = 'nomad-maintenance result:';

const OUTPUTS_PREFIX = 'nomad-maintenance outputs:';
/** Follows the result on stdout if stderr has outputs, so that a script without any costs no further read. */
const HAS_OUTPUTS = ' with outputs';

export const BOOT_PREFIX = 'nomad-maintenance boot:';

/**
 * An exit code, `unknown` if the task was cut off, `skipped` if no reboot was needed, `shutdown` if `prepare` has
 * scheduled one, `masked` if it passed while an earlier one was pending, or how `when` broke.
 */
export type WrapperResult = number | 'unknown' | 'skipped' | 'shutdown' | 'masked' | { readonly when: number };

export function parseResult(stderr: string): WrapperResult | undefined {
  const [, word, when, code] =
    new RegExp(`^${RESULT_PREFIX} (?:(unknown|skipped|shutdown|masked)|(when )?(\\d+))\\n`, 'm').exec(stderr) ?? [];
  if (word === 'unknown' || word === 'skipped' || word === 'shutdown' || word === 'masked') return word;
  return code === undefined ? undefined : when ? { when: Number(code) } : Number(code);
}

/** The digest of the boot ID that the reboot's wrapper asks to have recorded. */
export function parseBoot(stderr: string): string | undefined {
  return [...stderr.matchAll(new RegExp(`^${BOOT_PREFIX} ([\\d-]+)\\n`, 'gm'))].at(-1)?.[1];
}

/** What the script has written to MAINTENANCE_OUTPUT. It travels in hex, so no line of it can pass for the wrapper's. */
export function parseOutputs(stderr: string): Buffer | undefined {
  const hex = [...stderr.matchAll(new RegExp(`^${OUTPUTS_PREFIX} ([\\da-f]+)\\n`, 'gm'))].at(-1)?.[1];
  return hex === undefined ? undefined : Buffer.from(hex, 'hex');
}

/** Takes the result off a line of stdout. It names the allocation, so that no script prints it by chance. */
export function splitResult(
  line: string,
  allocationId: string,
): { text: string; result?: WrapperResult; hasOutputs?: true } {
  const at = line.lastIndexOf(`[${allocationId}] ${RESULT_PREFIX} `);
  const said = at < 0 ? '' : line.slice(at + allocationId.length + 3);
  const result = parseResult(`${said.replace(HAS_OUTPUTS, '')}\n`);
  if (result === undefined) return { text: line };
  return { text: line.slice(0, at), result, hasOutputs: said.endsWith(HAS_OUTPUTS) || undefined };
}

const prelude = (lingering: string): string => `#!/bin/sh
here=$NOMAD_TASK_DIR
[ -n "$HOME" ] || HOME=$(getent passwd "$(id -u)" 2>/dev/null | cut -d: -f6)
export HOME="\${HOME:-$here}"
export MAINTENANCE_OUTPUT="$here/outputs"
true 2>/dev/null >>"$here/outputs"
tell_outputs() {
  told=
  [ -f "$here/outputs" ] && [ -s "$here/outputs" ] || return 0
  sync "$here/outputs" 2>/dev/null
  printf '\\n${OUTPUTS_PREFIX} %s\\n' "$(head -c ${READ_OUTPUT_BYTES} "$here/outputs" | od -An -v -tx1 | tr -d ' \\n')" >&2
  told='${HAS_OUTPUTS}'
}
run() {
  if [ "$(head -c 2 "$here/$1")" = '#!' ]; then "$here/$1"; else /bin/sh -e "$here/$1"; fi </dev/null
}
record() {
  printf '%s\\n' "$2" >"$here/$1.new" && { sync "$here/$1.new" || sync; } 2>/dev/null &&
    mv "$here/$1.new" "$here/$1" && { sync "$here" || sync; } 2>/dev/null
}
report() {
  tell_outputs
  printf '\\n${RESULT_PREFIX} %s\\n' "$1" >&2
  [ -z "$NOMAD_ALLOC_ID" ] || printf '[%s] ${RESULT_PREFIX} %s\\n' "$NOMAD_ALLOC_ID" "$1$told"
  trap 'exit 0' INT TERM
  ${lingering}
}
finish() {
  record result "$1"
  report "$1"
}
[ ! -e "$here/result" ] || report "$(cat "$here/result")"
`;

const PRELUDE = prelude('while :; do sleep 3600 & wait; done');

/** The marker is on disk before the script starts, so a task that is started again never repeats it. */
const MARK = `[ ! -e "$here/started" ] || report unknown
record started yes || { echo 'cannot write to the task directory'; report 125; }
`;
const RUN_ONCE = `${MARK}run script 2>&1
finish $?
`;

/** For a script that runs beside a node's work. */
export const SCRIPT_WRAPPER = PRELUDE + RUN_ONCE;

const STAGE_PRELUDE = `${PRELUDE}${shutdownFunctions()}fail() {
  record result "$1"
  tell_outputs
  if going_down; then announce failed; await_off going_down & fi
  report "$1"
}
`;

/** The node still has its work, so a shutdown that the script brings about must not reach the others. */
export const PREPARE_WRAPPER = `${STAGE_PRELUDE}${MARK}if going_down; then foreign=yes; else foreign=; fi
run script 2>&1
code=$?
going_down || finish $code
[ -n "$foreign" ] || finish shutdown
[ $code -ne 0 ] || finish masked
finish $code
`;

/** A shutdown that is only pending is left to the reboot, if one follows. */
export const jobWrapper = (rebootFollows: boolean): string => `${STAGE_PRELUDE}${MARK}run script 2>&1 || fail $?
tell_outputs
await_boot after ${rebootFollows ? 'under_way' : 'going_down'}
finish 0
`;

/** With no script, it only looks for a shutdown that a jobspec has left. */
export const VERIFY_WRAPPER = `${STAGE_PRELUDE}${MARK}if [ -e "$here/script" ]; then
  await_boot before going_down
  run script 2>&1 || fail $?
  tell_outputs
fi
await_boot after going_down
finish 0
`;

/** No journal knows of its job, so it ends by itself if `exec` was killed, and Nomad then collects the job. */
export const commandWrapper = (timeoutMs: number): string =>
  `${prelude('sleep 600 & wait $!; exit 0')}{ sleep ${Math.ceil(timeoutMs / 1000) + 60}; kill $$; } &\n${RUN_ONCE}`;

/**
 * Its gate stays open, so Nomad starts it again after the boot, and the task's folder may not survive that. So it acts
 * only once the executor has put the boot ID into the gate's variable, from where Nomad renders it to `boot-before`.
 * A command that the shutdown kills by a signal has not failed. With no command, it only waits for the new boot ID.
 */
export const REBOOT_WRAPPER = `${STAGE_PRELUDE}boot() {
  id=$(run boot-id 2>"$here/boot-errors") && [ -n "$id" ] && now=$(printf %s "$id" | cksum | tr -s ' \\t' -)
}
before() { cat "$here/boot-before" 2>/dev/null; }
if [ -z "$(before)" ]; then
  [ ! -e "$here/when" ] || run when 2>&1 || { code=$?; [ $code -eq 1 ] || fail "when $code"; going_down || finish skipped; }
  boot || { echo "bootIdCommand gave no ID: $(cat "$here/boot-errors")"; fail 125; }
  printf '\\n${BOOT_PREFIX} %s\\n' "$now" >&2
  until [ -n "$(before)" ]; do sleep 0.2 2>/dev/null || sleep 1; done
fi
old=$(before)
until boot; do sleep 1; done
if [ "$now" = "$old" ] && [ -e "$here/script" ] && [ ! -e "$here/started" ]; then
  record started yes || { echo 'cannot write to the task directory'; report 125; }
  run script 2>&1
  code=$?
  [ $code -eq 0 ] || [ $code -gt 128 ] || fail $code
fi
until boot && [ "$now" != "$old" ]; do sleep 1; done
await_boot after going_down
finish 0
`;
