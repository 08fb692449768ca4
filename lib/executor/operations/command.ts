import { childController } from '../../model/async';
import type { Outcome, RunReport } from '../../model/events';
import { Problem } from '../../model/finding';
import { command } from '../../model/shell';
import type { Services } from '../services';
import { Parts } from './parts';

/** Runs a command to its report, whatever it throws. `over` aborts at its end, for what it does in the background. */
export async function runCommand(
  { nomad, clock, signal }: Services,
  { records: { name }, claims, reporter, waits }: Parts,
  work: (over: AbortSignal) => Promise<Outcome>,
): Promise<RunReport> {
  const startedAt = clock.date();
  const lifetime = childController();
  const remedy = `run it again to resume, or \`${command('abort', name)}\``;
  const { signal: working } = waits;
  // Cleaning up has waits of its own, which a cancellation does not end.
  const cancel = (): void => {
    nomad.http.patience.cancel();
    if (waits.signal === working)
      waits.stop(Problem.of({ code: 'cancelled', subject: name, message: `${name} was cancelled`, remedy }));
  };
  if (signal.aborted) cancel();
  else signal.addEventListener('abort', cancel, { signal: lifetime.signal });

  const outcome = await work(lifetime.signal).catch((error: unknown) => {
    reporter.fail(error);
    const stopped = signal.aborted || reporter.findings.some(({ code }) => code === 'aborted');
    return reporter.started || stopped ? 'halted' : 'refused';
  });
  await claims.release().catch(() => reporter.say('could not give the lease back; it runs out by itself'));
  lifetime.abort();
  const { findings, results } = reporter;
  const report = {
    version: 1,
    name,
    ...reporter.about,
    outcome,
    startedAt,
    endedAt: clock.date(),
    nodes: [...results.values()],
    findings,
  } as const;
  reporter.emit({ type: 'finished', report });
  return report;
}
