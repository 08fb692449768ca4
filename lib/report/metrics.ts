// The controller's metrics for Prometheus.
import { Gauge, Registry } from 'prom-client';
import { CONTROLLER_STATES, type Overview, type RunOverview } from '../model/controller';

type Sample = readonly [value: number | undefined, labels?: Record<string, string>];

export const METRICS_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;

const seconds = (ms: number | undefined): number | undefined => ms && ms / 1000;

/** Made afresh for each scrape, so that a withdrawn run leaves no series behind. */
export function metricsOf({ leads, lastContact, runs }: Overview, residentBytes: number): Promise<string> {
  const registry = new Registry();
  const add = (name: string, help: string, samples: readonly Sample[]): void => {
    const labelNames = Object.keys(samples[0]?.[1] ?? {});
    const known = samples.filter(([value]) => value !== undefined);
    if (known.length === 0) return;
    const gauge = new Gauge({ name, help, labelNames, registers: [registry] });
    for (const [value = 0, labels = {}] of known) gauge.set(labels, value);
  };
  const addForRuns = (name: string, help: string, samplesOf: (run: RunOverview) => Sample[]): void =>
    add(
      `nomad_maintenance_run_${name}`,
      help,
      runs.flatMap((run) => samplesOf(run).map(([value, labels]): Sample => [value, { run: run.name, ...labels }])),
    );

  add('nomad_maintenance_controller_leader', '1 if this controller leads, and 0 if it stands by.', [[Number(leads)]]);
  add('nomad_maintenance_controller_last_contact_timestamp_seconds', 'When Nomad last answered this controller.', [
    [seconds(lastContact)],
  ]);
  add('process_resident_memory_bytes', 'Resident memory of this process.', [[residentBytes]]);
  addForRuns('state', '1 for the state that a run is in, and 0 for the others.', (run) =>
    CONTROLLER_STATES.map((state) => [Number(run.state === state), { state }]),
  );
  addForRuns('nodes', 'The nodes of a run that are done, left, failed and skipped.', ({ nodes = {} }) =>
    Object.entries<number>({ ...nodes }).map(([state, count]) => [count, { state }]),
  );
  addForRuns('last_done_timestamp_seconds', 'When a run was last done.', ({ doneAt }) => [[seconds(doneAt)]]);
  addForRuns('next_firing_timestamp_seconds', "When a run's schedule fires next.", (run) => [
    [seconds(run.nextFiring)],
  ]);
  addForRuns('skipped_firings', 'How many firings in a row have been skipped.', ({ skipped }) => [
    [skipped?.inARow ?? 0],
  ]);
  return registry.metrics();
}
