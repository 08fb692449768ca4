// Keeps a run's live view in the cluster, for `status` elsewhere.
import type { Services } from '../executor/services';
import { liveViewOf } from '../journal/displays';
import type { RunEvent } from '../model/events';
import type { LiveView } from '../model/live';
import { clip } from '../model/words';
import { RunState } from '../report/run-state';
import { redactAll } from './secrets';

const EVERY_MS = 2000;
const MOST = { nodes: 100, waits: 20, reason: 500 };

/** No log line is stored, since a token that reads the journal need not be one that reads logs. */
function storable(view: LiveView): LiveView {
  const inFlight = view.inFlight
    .slice(0, MOST.nodes)
    .map(({ node: { id, name }, step, since }) => ({ node: { id, name }, step, since }));
  const waits = view.waits
    .slice(0, MOST.waits)
    .map(({ subject, reason, since }) => ({ subject, reason: clip(reason, MOST.reason), since }));
  return { ...view, inFlight, waits, unlisted: view.inFlight.length - inFlight.length || undefined };
}

/** A write that fails is no reason to disturb the run, and is made again with the next change. */
export async function withLiveView<T>(
  services: Services,
  name: string,
  run: (services: Services) => Promise<T>,
): Promise<T> {
  const stored = liveViewOf(services.nomad.variables, name);
  const state = new RunState(services.clock.date());
  let begun = false;
  let last: string | undefined;
  let writing: Promise<unknown> | undefined;
  const publish = (): void => {
    const view = redactAll(storable(state.view()));
    if (!begun || writing || JSON.stringify(view) === last) return;
    last = JSON.stringify(view);
    writing = stored
      .write(view)
      .catch(() => (last = ''))
      .finally(() => (writing = undefined));
  };
  const emit = (event: RunEvent): void => {
    // Before its first step a run may not have its turn, and the view is another process's.
    begun ||= event.type === 'step';
    state.take(event);
    services.emit(event);
  };
  const timer = setInterval(publish, EVERY_MS);
  try {
    return await run({ ...services, emit });
  } finally {
    clearInterval(timer);
    await writing;
    if (last !== undefined) await stored.remove().catch(() => undefined);
  }
}
