import { columns } from '../../lib/report/lines';
import type { NodeStub } from '../cluster';
import type { WorkloadLog } from '../workloads/log';
import type { ProbeResult } from '../workloads/watch';

export interface ProbedService {
  readonly job: string;
  readonly count: number;
  readonly probe: ProbeResult;
}

/** Judges the run by the tasks' log, the probes and Nomad, and by nothing that the executor said. */
export function demoReport(
  log: WorkloadLog,
  nodes: readonly NodeStub[],
  services: readonly ProbedService[],
): { text: string; passed: boolean } {
  const runs = log.runs();
  const beside = log.aliveDuringScripts();
  const moves = log.movesPerJob();
  const seconds = (time = NaN): string => `${((time - (runs[0]?.start ?? NaN)) / 1000).toFixed(1)}s`;

  const nodeRows = nodes
    .toSorted((a, b) => a.Name.localeCompare(b.Name))
    .map(({ Name, SchedulingEligibility }) => {
      const own = runs.filter((run) => run.node === Name);
      const times = own.map((run) => `${seconds(run.start)} to ${seconds(run.end)}`).join(', ');
      return [Name, own.length, times, beside.filter((one) => one.node === Name).length, SchedulingEligibility];
    });
  const serviceRows = services.map(({ job, count, probe }) => {
    return [job, count, moves[job], probe.fewestServing, probe.samples.length, `${probe.secondsDown}s`];
  });

  const claims: [string, boolean][] = [
    ['the script ran exactly once on each node', nodes.every(({ Name }) => log.runsPerNode()[Name] === 1)],
    ['no other task was running on a node while its script ran', beside.length === 0],
    [
      'no service was ever down, not even billing with its one copy',
      services.every(({ probe }) => probe.fewestServing > 0),
    ],
    ['every node is back in service', nodes.every((node) => node.SchedulingEligibility === 'eligible')],
  ];
  const table = (rows: readonly unknown[][]): string[] => [...columns(rows.map((row) => row.map(String))), ''];
  return {
    text: [
      ...table([['node', 'script runs', 'when', 'tasks beside it', 'now'], ...nodeRows]),
      ...table([['service', 'copies', 'moves', 'fewest serving', 'probes', 'down for'], ...serviceRows]),
      ...claims.map(([claim, holds]) => `${holds ? 'yes' : 'NO '}  ${claim}`),
    ].join('\n'),
    passed: claims.every(([, holds]) => holds),
  };
}
