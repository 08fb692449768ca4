// What a task's last events say of its restarts. Nomad keeps ten events, which are two or three runs.
import type { Crash } from '../model/cluster';

interface Event {
  readonly Type: string;
  readonly DisplayMessage?: string | null;
  /** In nanoseconds. */
  readonly Time?: number | null;
}

/** A failing check with `check_restart` gives the same signal as a template or a person. */
const asksForRestart = ({ Type, DisplayMessage }: Event): boolean =>
  Type === 'Restart Signaled' && !DisplayMessage?.startsWith('healthcheck');

export function wasToldToRestart(events: readonly Event[]): boolean {
  const before = events.slice(
    0,
    events.findLastIndex(({ Type }) => Type === 'Restarting'),
  );
  const cause = before.findLast(({ Type }) => ['Restart Signaled', 'Started', 'Restarting'].includes(Type));
  return cause !== undefined && asksForRestart(cause);
}

/** A run whose start is no longer among the events is left out, since what ended it may be missing too. */
export function crashesIn(events: readonly Event[]): Crash[] {
  const crashes: { -readonly [K in keyof Crash]: Crash[K] }[] = [];
  let run: { startedAt?: number; asked?: boolean } | undefined;
  for (const event of events) {
    const at = (event.Time ?? 0) / 1e6;
    const last = crashes.at(-1);
    if (event.Type === 'Received') run = {};
    else if (event.Type === 'Started') {
      run = { startedAt: at };
      if (last) last.restartedAt ??= at;
    } else if (run && asksForRestart(event)) run.asked = true;
    else if (event.Type === 'Restarting' || event.Type === 'Not Restarting') {
      if (run && !run.asked) crashes.push({ at, lastedMs: at - (run.startedAt ?? at) });
      run = {};
    }
  }
  return crashes;
}
