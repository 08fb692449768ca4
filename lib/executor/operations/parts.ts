// Builds the parts that every command may need. Only the files of this folder see them all.
import { ConsulView } from '../../cluster/consul-view';
import { View } from '../../cluster/view';
import { Journal } from '../../journal/journal';
import { Lease } from '../../journal/lease';
import type { RunRecords } from '../../journal/run-records';
import type { Hooks } from '../../manifest/props';
import { Batching } from '../../model/batching';
import { warning } from '../../model/finding';
import { clip } from '../../model/words';
import { Archive } from '../archive';
import { ConsulMaintenance } from '../cordons/consul-maintenance';
import { Cordons } from '../cordons/cordons';
import { Gates } from '../node-job/gates';
import { HookRunner } from '../node-job/hooks';
import { ParkedJobs } from '../node-job/parked-jobs';
import { TaskStates } from '../node-job/task-states';
import { PutBack } from '../node/put-back';
import { WindDown } from '../node/wind-down';
import { Reporter } from '../reporter';
import { Recovery } from '../rollout/recovery';
import type { Services } from '../services';
import { Waits } from '../waits';

export interface Parts {
  readonly view: View;
  readonly consul?: ConsulView;
  readonly batching: Batching;
  readonly journal: Journal;
  readonly records: RunRecords;
  readonly lease: Lease;
  readonly reporter: Reporter;
  readonly waits: Waits;
  readonly consulMaintenance: ConsulMaintenance;
  readonly cordons: Cordons;
  readonly gates: Gates;
  readonly taskStates: TaskStates;
  readonly parkedJobs: ParkedJobs;
  readonly hooks: HookRunner;
  readonly putBack: PutBack;
  readonly windDown: WindDown;
  readonly recovery: Recovery;
  readonly archive: Archive;
}

export function partsFor(services: Services, name: string, commands?: Hooks): Parts {
  const { nomad, clock, holder, leaseMs, runHook, machine } = services;
  const batching = new Batching(clock);
  const view = new View(nomad, clock, batching);
  const consul = services.consul && new ConsulView(services.consul, nomad, clock);
  const journal = new Journal(nomad.variables, batching);
  const records = journal.records(name);
  const reporter = new Reporter(services.emit, clock);
  const waits = new Waits({ clock, batching, view, reporter });
  const lease = new Lease(nomad.variables, clock, { run: name, holder, ms: leaseMs, onLost: waits.stop });
  const { patience } = nomad.http;
  for (const client of [nomad, services.consul])
    if (client) Object.assign(client.http, { fence: () => lease.fence(), patience });
  view.follower.onStreamDenied = (error): void => {
    const message = `Nomad denies this token its event stream, so the run polls, and is slower: ${clip(error.text, 200)}`;
    const remedy = 'give the token read-job in namespace "*" and node read, or let the stream through the proxy';
    reporter.addFinding(warning({ code: 'no-events', subject: 'Nomad', message, remedy }));
  };

  const consulMaintenance = new ConsulMaintenance({ view, consul, clock, journal, reporter, waits });
  const cordons = new Cordons({ nomad, view, consul, batching, journal, records, reporter, consulMaintenance });
  const gates = new Gates(nomad.variables);
  const taskStates = new TaskStates({ nomad, view, clock, gates });
  const parkedJobs = new ParkedJobs({ nomad, view, clock, records, waits, gates, taskStates });
  const hooks = new HookRunner({ commands, runHook, view, clock, records, lease, reporter, waits });
  const putBack = new PutBack({ clock, records, reporter, cordons, parkedJobs, hooks });
  const windDown = new WindDown({
    machine,
    nomad,
    view,
    clock,
    records,
    reporter,
    waits,
    cordons,
    gates,
    parkedJobs,
    taskStates,
    putBack,
  });
  const recovery = new Recovery({
    name,
    nomad,
    view,
    consul,
    clock,
    journal,
    lease,
    reporter,
    waits,
    cordons,
    parkedJobs,
  });
  const archive = new Archive({ variables: nomad.variables, records, reporter });
  return {
    ...{ view, consul, batching, journal, records, lease, reporter, waits, consulMaintenance, cordons },
    ...{ gates, taskStates, parkedJobs, hooks, putBack, windDown, recovery, archive },
  };
}
