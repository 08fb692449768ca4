// A node that is about to go down is never returned. Only the node itself can tell, so a stage's wrapper looks, and gives
// no result for as long as that is so. The boot ends the wrapper, and the agent's uptime then shows that it has come.
// A failure alone is told at once, so that it stops the run.

const PREFIX = 'nomad-maintenance shutdown:';

/** What a wrapper has said. */
export interface Shutdown {
  /** With neither, its script had yet to start. */
  readonly passed: boolean;
  readonly failed: boolean;
  /** In seconds, by the node's clock. */
  readonly seenAt: number;
}

/** Gives `off` if it has been called off. */
export function parseShutdown(stderr: string): Shutdown | 'off' | undefined {
  const [said, when, at] =
    [...stderr.matchAll(new RegExp(`^${PREFIX} (?:off|(before|after|failed) (\\d+))\\n`, 'gm'))].at(-1) ?? [];
  if (said === undefined) return undefined;
  return when ? { passed: when === 'after', failed: when === 'failed', seenAt: Number(at) } : 'off';
}

/**
 * Shell functions that only read. `going_down` asks in the order in which a shutdown moves on, so that it cannot slip
 * between two questions: a job of `at` or `systemd-run`, a `shutdown`, logind's wait for inhibitors, and systemd's own jobs.
 * `await_boot` takes `before` or `after`, and the question to ask.
 */
export const shutdownFunctions = (run = '/run'): string => `names_shutdown() {
  grep -Eq '(^|[ "/;&|])(reboot|poweroff|halt|kexec|shutdown)([.]target)?([ ";]|$)'
}
under_way() (
  [ -d ${run}/systemd/system ] || return 1
  m=org.freedesktop.login1
  busctl --timeout=5 get-property $m /org/freedesktop/login1 $m.Manager PreparingForShutdown | grep -q true ||
    systemctl list-jobs | grep -Eq ' (reboot|poweroff|halt|kexec|shutdown)[.]target +start'
) 2>/dev/null
going_down() (
  for job in $(atq | cut -f1); do at -c "$job" | grep -v '; export ' | names_shutdown && return; done
  for unit in ${run}/systemd/transient/*.service; do
    grep '^ExecStart=' "$unit" | names_shutdown && unit=\${unit##*/} &&
      systemctl is-active "\${unit%.service}.timer" "$unit" | grep -q '^activ' && return
  done
  grep -q '^MODE=[^d]' ${run}/systemd/shutdown/scheduled || [ -d "/proc/$(cat ${run}/shutdown.pid || echo none)" ] || under_way
) 2>/dev/null
announce() {
  printf '\\n${PREFIX} %s %s\\n' "$1" "$(date +%s)" >&2
  echo 'a shutdown is pending or under way, so the node stays out until it has booted'
}
await_off() {
  calm=0
  while [ $calm -lt 5 ]; do sleep 2; if $1; then calm=0; else calm=$((calm + 1)); fi; done
  printf '\\n${PREFIX} off\\n' >&2
  echo 'the shutdown was called off'
}
await_boot() {
  $2 || return 0
  announce "$1"
  await_off "$2"
}
`;
