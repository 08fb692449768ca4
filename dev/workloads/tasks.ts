// The programs that the tasks run. Nomad expands `${...}` in a task's arguments, so they never use that form.

const NOW = process.platform === 'linux' ? 'date +%s%3N' : `perl -MTime::HiRes=time -e 'printf "%d", time * 1000'`;

export function shellQuote(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Defines `record EVENT [DETAIL]`. One short append is atomic, so all tasks can share the file. */
function recorder(log: string, job: string, node: string): string {
  const fields = `"$(${NOW})" "$1" ${job} "$NOMAD_GROUP_NAME" "$NOMAD_ALLOC_ID" ${node} "$$" "$2"`;
  return `record() { printf '${Array(8).fill('%s').join('\\t')}\\n' ${fields} >> ${log}; }`;
}

const PRELUDE = `${recorder('"$LOG"', '"$JOB"', '"$NODE"')}
if [ -e "$FLAG.broken" ]; then record fail; exit 1; fi
printf '%s,' "$NODE" >> "$NOMAD_ALLOC_DIR/data/visited"
record start "$(cat "$NOMAD_ALLOC_DIR/data/visited")"
`;

/** Works for RUN_SECONDS. A shell runs its traps during `wait`, but not during a foreground `sleep`. */
export const SHELL_TASK = `${PRELUDE}
pause() { sleep "$1" & child=$!; wait "$child"; }
trap 'trap "" INT TERM; kill "$child"; record stopping; sleep "$STOP_SECONDS"; record stop; exit 0' INT TERM
pause "$START_SECONDS"
record ready
pause "$RUN_SECONDS"
record stop finished
exit "$EXIT_CODE"
`;

/** The server replaces the shell, so the recorded process ID stays right. */
export const HTTP_TASK = `${PRELUDE}
exec "$1" -e "$2"
`;

export const HTTP_SERVER = `
const fs = require('fs');
const env = process.env;
const record = (event, detail = '') => {
  const fields = [Date.now(), event, env.JOB, env.NOMAD_GROUP_NAME, env.NOMAD_ALLOC_ID, env.NODE, process.pid, detail];
  fs.appendFileSync(env.LOG, fields.join('\\t') + '\\n');
};
const bornSick = fs.existsSync(env.FLAG + '.sick-new');
let serving = false;
let stopping = false;
const look = () => {
  const sick =
    (bornSick && fs.existsSync(env.FLAG + '.sick-new')) ||
    fs.existsSync(env.FLAG + '.sick') ||
    fs.existsSync(env.FLAG + '.sick-on-' + encodeURIComponent(env.NODE));
  if (!stopping && serving === sick) record((serving = !sick) ? 'ready' : 'sick', env.NOMAD_PORT_http);
  return serving && !stopping;
};
const server = require('http').createServer((_, response) => {
  response.writeHead(look() ? 200 : 503).end(env.NOMAD_ALLOC_ID);
});
setTimeout(() => server.listen(env.NOMAD_PORT_http, '127.0.0.1', look), env.START_SECONDS * 1000);
const stop = () => {
  if (stopping) return;
  stopping = true;
  record('stopping');
  setTimeout(() => (record('stop'), process.exit()), env.STOP_SECONDS * 1000);
};
process.on('SIGINT', stop).on('SIGTERM', stop);
`;

export interface ScriptOptions {
  /** How long the script takes. @default 0 */
  readonly seconds?: number;
  /** @default 0 */
  readonly exitCode?: number;
  /** The nodes on which `exitCode` applies; elsewhere the script passes. @default all */
  readonly failOn?: readonly string[];
  /** Having started, wait until this file exists. */
  readonly waitForFile?: string;
  /** Shell commands to run after the start is recorded. */
  readonly body?: string;
}

export function maintenanceScript(log: string, options: ScriptOptions): string {
  const { seconds = 0, exitCode = 0, failOn, waitForFile, body = '' } = options;
  const failing = failOn ? failOn.map(shellQuote).join('|') || "''" : '*';
  return `#!/bin/sh
set -e
${recorder(shellQuote(log), '"$NOMAD_JOB_ID"', '"$MAINTENANCE_NODE_NAME"')}
record script-start "$MAINTENANCE_REVISION"
# A task that was killed records no stop, so look for the processes too.
for pid in $(awk -F '\\t' '$2 == "start" && $6 == ENVIRON["MAINTENANCE_NODE_NAME"] { print $7 }' ${shellQuote(log)}); do
  if kill -0 "$pid" 2>/dev/null; then record script-beside "$pid"; fi
done
echo "maintaining $MAINTENANCE_NODE_NAME"
${body}
${waitForFile ? `until [ -e ${shellQuote(waitForFile)} ]; do sleep 0.1; done` : ''}
sleep ${seconds}
case "$MAINTENANCE_NODE_NAME" in ${failing}) code=${exitCode} ;; *) code=0 ;; esac
record script-end "$code"
exit "$code"
`;
}
