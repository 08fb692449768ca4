// What every command has: its parts, and the frame that gives its report. Only the files of this folder see all parts.
import { ConsulView } from '../../cluster/consul-view';
import { View } from '../../cluster/view';
import { Claims } from '../../journal/claims';
import { Journal } from '../../journal/journal';
import type { Hooks } from '../../manifest/props';
import { childController } from '../../model/async';
import { Batching } from '../../model/batching';
import type { RunReport } from '../../model/events';
import { Problem, warning } from '../../model/finding';
import { command } from '../../model/shell';
import { clip } from '../../model/words';
import { type Ending, outcomeOf } from '../../planner/outcome';
import { Archive } from '../archive';
import { ConsulMaintenance } from '../cordons/consul-maintenance';
import { Cordons } from '../cordons/cordons';
import type { Kit, RunKit } from '../kit';
import { Gates } from '../node-job/gates';
import { HookRunner } from '../node-job/hooks';
import { NodeJob } from '../node-job/node-job';
import { LeftCommands } from '../node-job/left-commands';
import { ParkedJobs } from '../node-job/parked-jobs';
import { TaskStates } from '../node-job/task-states';
import { TasksAtWork } from '../node-job/tasks-at-work';
import { PutBack } from '../node/put-back';
import { WindDown } from '../node/wind-down';
import { Access } from '../preflight/access';
import { SituationReader } from '../preflight/situation-reader';
import { Reporter } from '../reporter';
import { Recovery } from '../rollout/recovery';
import type { Services } from '../services';
import type { Terms } from '../terms';
import { TurnNotes } from '../turn-notes';
import { tolerateUnseen } from '../unseen-checks';
import { Waits } from '../waits';
import { Pins } from '../workloads/pins';

export interface Parts extends Kit {
  /** Without the parts that change the cluster. */
  readonly kit: Kit;
  readonly consulMaintenance: ConsulMaintenance;
  readonly cordons: Cordons;
  readonly gates: Gates;
  readonly taskStates: TaskStates;
  readonly parkedJobs: ParkedJobs;
  readonly tasks: TasksAtWork;
  readonly hooks: HookRunner;
  readonly putBack: PutBack;
  readonly pins: Pins;
  readonly windDown: WindDown;
  readonly leftCommands: LeftCommands;
  readonly recovery: Recovery;
  readonly archive: Archive;
}

export function partsFor(services: Services, name: string, commands?: Hooks): Parts {
  const kit = kitFor(services, name);
  const consulMaintenance = new ConsulMaintenance(kit);
  const cordons = new Cordons({ ...kit, consulMaintenance });
  const gates = new Gates(kit.nomad.variables);
  const taskStates = new TaskStates({ ...kit, gates });
  const parkedJobs = new ParkedJobs({ ...kit, gates, taskStates });
  const hooks = new HookRunner({ ...kit, commands, runHook: services.runHook });
  const leftCommands = new LeftCommands({ ...kit, gates, parkedJobs, taskStates });
  const putBack = new PutBack({ ...kit, cordons, parkedJobs, hooks });
  const pins = new Pins(kit);
  return {
    ...kit,
    ...{ kit, pins, consulMaintenance, cordons, gates, taskStates, parkedJobs, hooks, putBack },
    tasks: new TasksAtWork({ ...kit, parkedJobs, taskStates }),
    leftCommands,
    windDown: new WindDown({ ...kit, cordons, gates, parkedJobs, taskStates, putBack, pins }),
    recovery: new Recovery({ ...kit, cordons, parkedJobs, leftCommands }),
    archive: new Archive(kit),
  };
}

function kitFor(services: Services, name: string): Kit {
  const { nomad, clock, holder, leaseMs: ms, machine } = services;
  const { variables } = nomad;
  const batching = new Batching(clock);
  const view = new View(nomad, clock, batching);
  const consul = services.consul && new ConsulView(services.consul, nomad, clock);
  const journal = new Journal(variables, batching);
  const records = journal.records(name);
  const notes = new TurnNotes({ records, view, clock });
  const reporter = new Reporter((event) => {
    notes.hear(event);
    services.emit(event);
  }, clock);
  const waits = new Waits({ clock, batching, view, reporter });
  const claims = new Claims({ variables, clock, batching, run: name, holder, ms, onLost: waits.stop });
  const { patience } = nomad.http;
  for (const client of [nomad, services.consul])
    if (client) Object.assign(client.http, { fence: () => claims.fence(), patience });
  view.follower.onNoEvents = (why): void => {
    const message = `Nomad's event stream tells nothing, so the run polls, and is slower: ${clip(why, 200)}`;
    const remedy =
      'give the token read-job in namespace "*" and node read, and let the stream through any proxy; Nomad 1.11.2 garbles it, and 1.11.3 does not';
    reporter.addFinding(warning({ code: 'no-events', subject: 'Nomad', message, remedy }));
  };
  return {
    nomad,
    clock,
    machine,
    view,
    consul,
    batching,
    journal,
    records,
    notes,
    claims,
    reporter,
    waits,
  };
}

/** What a plan needs beside those. */
export interface Preflight extends RunKit, Pick<Services, 'askCheck'> {
  readonly job?: NodeJob;
  readonly reader: SituationReader;
  readonly access: Access;
}

export function preflightFor({ askCheck }: Services, parts: Parts, terms: Terms): Preflight {
  const kit = { ...parts.kit, terms, policy: terms.policy, scope: terms.scope };
  if (kit.consul) tolerateUnseen(kit.consul, terms);
  const job = terms.manifest.kind === 'maintenance' ? new NodeJob(terms.manifest) : undefined;
  return { ...kit, askCheck, job, reader: new SituationReader(kit), access: new Access({ ...kit, job }) };
}

/** Runs a command to its report, whatever it throws. `over` aborts at its end, for what it does in the background. */
export async function runCommand(
  { nomad, clock, signal, who }: Services,
  { records: { name }, claims, reporter, waits }: Parts,
  work: (over: AbortSignal) => Promise<Ending>,
): Promise<RunReport> {
  const startedAt = clock.date();
  const lifetime = childController();
  const abort = `\`${command('abort', name)}\``;
  const [message, remedy] = who.controller
    ? [
        `its controller has broken ${name} off`,
        `a controller that has the run goes on with it, unless you run ${abort}`,
      ]
    : [`${name} was cancelled`, `run it again to resume, or ${abort}`];
  const { signal: working } = waits;
  // Cleaning up has waits of its own, which a cancellation does not end.
  const cancel = (): void => {
    nomad.http.patience.cancel();
    if (waits.signal === working) waits.stop(Problem.of({ code: 'cancelled', subject: name, message, remedy }));
  };
  if (signal.aborted) cancel();
  else signal.addEventListener('abort', cancel, { signal: lifetime.signal });

  const ending = await work(lifetime.signal).catch((error: unknown): Ending => {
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
    outcome: outcomeOf(ending, findings),
    startedAt,
    endedAt: clock.date(),
    nodes: [...results.values()],
    findings,
  } as const;
  reporter.emit({ type: 'finished', report });
  return report;
}
