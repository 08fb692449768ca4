// Builds the parts of a run, each with just what it uses.
import { Health } from '../../cluster/health';
import type { NodeRef } from '../../model/cluster';
import { cordonOthersMaintenance } from '../cordons/others-maintenance';
import { Placements } from '../cordons/placements';
import { WaitingNodes } from '../cordons/waiting-nodes';
import { Bystanders } from '../health/bystanders';
import { Machines } from '../health/machines';
import { Proof } from '../health/proof';
import { ReturnedNodes } from '../health/returned-nodes';
import { Servers } from '../health/servers';
import { SystemCopies } from '../health/system-copies';
import { NodeJob } from '../node-job/node-job';
import { OnExecutor } from '../node-job/on-executor';
import { OnNode } from '../node-job/on-node';
import { Parking } from '../node-job/parking';
import { unparkSilentNodes } from '../node-job/silent-nodes';
import { Stages } from '../node-job/stages';
import { AheadScripts } from '../node/ahead';
import { BegunHandler } from '../node/begun';
import { EarlierTasks } from '../node/earlier-tasks';
import { EmptiedHandler } from '../node/emptied';
import { OutHandler } from '../node/out';
import { Outcomes } from '../node/outcomes';
import { parkIfQueued, parkOrSkip, type Park } from '../node/park-or-skip';
import { Replacing } from '../node/replacing';
import { ReturningHandler } from '../node/returning';
import { allowReboot, RunningHandler } from '../node/running';
import { Turns, type JobHandlers } from '../node/turns';
import { Checks } from '../rollout/checks';
import { Conclusion } from '../rollout/conclusion';
import { waitOutGrace } from '../rollout/grace';
import { Rebalance } from '../rollout/rebalance';
import { refresh } from '../rollout/refresh';
import { Reopenings } from '../rollout/reopenings';
import { Rollout } from '../rollout/rollout';
import { RoomCheck } from '../rollout/room-check';
import { SignOfLife } from '../rollout/sign-of-life';
import { Signer } from '../rollout/signer';
import { Slots } from '../rollout/slots';
import { Starter } from '../rollout/starter';
import { StatusWriter } from '../rollout/status-writer';
import { TokenLife } from '../rollout/token-life';
import { Watches } from '../rollout/watches';
import type { Services } from '../services';
import { Bunchings } from '../workloads/bunchings';
import { CopyCounts } from '../workloads/copy-counts';
import { Evictions } from '../workloads/evictions';
import { GapLimits } from '../workloads/gap-limits';
import { HealthTargets } from '../workloads/health-targets';
import { LastWork } from '../workloads/last-work';
import { Mover } from '../workloads/mover';
import { Movers } from '../workloads/movers';
import { Revival } from '../workloads/revival';
import { Surges } from '../workloads/surge';
import { SystemJobs } from '../workloads/system-jobs';
import type { Parts } from './parts';
import type { Preflight } from './preflight-parts';

export interface RunParts {
  readonly waiting: WaitingNodes;
  readonly roomCheck: RoomCheck;
  readonly status: StatusWriter;
  readonly turns: Turns;
  readonly starter: Starter;
  readonly rollout: Rollout;
  readonly conclusion: Conclusion;
  readonly gapLimits: GapLimits;
  readonly tokenLife: TokenLife;
  readonly signOfLife: SignOfLife;
  readonly watches: Watches;
  readonly signer: Signer;
  /** Waits for the lease, and then mends what a dead holder left. */
  readonly awaitLease: () => Promise<void>;
}

export function runPartsFor(services: Services, parts: Parts, { spec, job, reader, access }: Preflight): RunParts {
  const { nomad, clock, leaseMs, machine, askCheck } = services;
  const { view, consul, batching, journal, records, lease, reporter, waits, consulMaintenance, cordons } = parts;
  const { gates, taskStates, parkedJobs, hooks, putBack, windDown, recovery } = parts;
  const { policy, scope } = spec;
  // A halt stops these, and leaves the nodes whose job has started to finish.
  const haltableWaits = waits.part();
  const health = new Health(nomad, view, clock, consul);

  const placements = new Placements(view, clock);
  const waiting = new WaitingNodes({
    scope,
    view,
    clock,
    records,
    reporter,
    cordons,
    placements,
    onError: haltableWaits.stop,
  });
  const undisturbed = <T>(task: () => Promise<T>): Promise<T> => placements.paused(() => waiting.exclusively(task));
  const parking = job?.runsOnNode
    ? new Parking({ nomad, view, clock, records, waits, cordons, job, parkedJobs, taskStates, undisturbed })
    : undefined;
  const beforeClosing = (nodes: readonly NodeRef[]): Promise<void> =>
    parkIfQueued(parking, reader.current(outcomes.finished), nodes);
  const beforeStopping = (): Promise<void> =>
    cordonOthersMaintenance({ view, consul, cordons, records, reporter, waiting, beforeClosing });

  const evictions = new Evictions({ nomad, view, clock, reporter, waits: haltableWaits, cordons });
  const revival = new Revival({ policy, nomad, view, reporter });
  const targets = new HealthTargets({
    policy,
    scope,
    view,
    clock,
    health,
    records,
    reporter,
    waits: haltableWaits,
    revival,
  });
  const moverUses = {
    view,
    clock,
    batching,
    health,
    waits: haltableWaits,
    waiting,
    evictions,
    targets,
    beforeStopping,
  };
  const surges = new Surges({ ...moverUses, spec, nomad, journal, reporter });
  const gapLimits = new GapLimits(records);
  const bunchings = new Bunchings({ scope, nomad, view, records, reporter });
  const copyCounts = new CopyCounts({ view, reporter });
  const movers = new Movers({ ...moverUses, policy, surges, gapLimits, bunchings, copyCounts });
  const newMover = (): Mover =>
    new Mover({ ...moverUses, policy: { ...policy, onDeadline: 'halt' }, surges, gapLimits, bunchings, copyCounts });
  const rebalance = new Rebalance({
    spec,
    nomad,
    view,
    clock,
    health,
    records,
    reporter,
    reader,
    waiting,
    targets,
    bunchings,
    newMover,
  });
  const checks = new Checks({ checks: policy.checks, askCheck, clock, waits: haltableWaits });
  const systemJobs = new SystemJobs({ spec, nomad, view, clock, batching, health, records, waits });
  const lastWork = new LastWork({ spec, view, clock, waits: haltableWaits, cordons, evictions, systemJobs });

  const servers = new Servers({ spec, clock, records, reader });
  const machines = new Machines({ spec, nomad, view, consul, records, servers });
  const bystanders = new Bystanders({ policy, view, clock, records, targets, machines, systemJobs });
  const copies = new SystemCopies({ view, clock, health, reporter, systemJobs });
  const proof = new Proof({
    spec,
    view,
    clock,
    batching,
    records,
    reporter,
    cordons,
    machines,
    servers,
    systemJobs,
    copies,
  });
  const returned = new ReturnedNodes({ spec, view, clock, records, reporter, waits: haltableWaits, systemJobs, proof });

  const outcomes: Outcomes = new Outcomes({ spec, clock, records, reporter, evictions, putBack });
  const begun = new BegunHandler({
    spec,
    view,
    clock,
    records,
    reporter,
    waits: haltableWaits,
    hooks,
    machines,
    checks,
    outcomes,
  });
  const out = new OutHandler({
    spec,
    view,
    reporter,
    waits: haltableWaits,
    cordons,
    movers,
    targets,
    bystanders,
    lastWork,
  });
  const afterParking = (node: NodeRef): Promise<void> => access.checkLogsOf(records.of(node)?.parked);
  const park: Park = (nodes) => parkOrSkip({ view, reporter, outcomes, parking, afterParking }, nodes);
  const emptied = new EmptiedHandler({
    policy,
    view,
    clock,
    waits: haltableWaits,
    records,
    consulMaintenance,
    outcomes,
    park,
  });
  const onNode = { nomad, view, clock, records, reporter, waits, cordons, parkedJobs, outcomes };
  const handlersOf = (job: NodeJob): JobHandlers => {
    const replacing = new Replacing({ ...onNode, job, systemJobs, proof, hooks });
    const stages = new Stages({ nomad, view, clock, batching, waits, gates, taskStates });
    const recordBoot = (node: NodeRef, id: string): Promise<void> => allowReboot({ ...onNode, job, servers }, node, id);
    const seemsReplaced = (node: NodeRef): Promise<boolean> => replacing.seemsReplaced(node);
    const runner = parking
      ? new OnNode({ ...onNode, job, gates, parking, taskStates, stages, afterParking, recordBoot })
      : new OnExecutor({ view, clock, machine, records, lease, waits, job, seemsReplaced });
    return {
      ...{ job, parking, replacing },
      ahead: new AheadScripts({ ...onNode, bystanders, spec, batching, job, runner }),
      running: new RunningHandler({ ...onNode, spec, journal, job, runner, servers }),
      returning: new ReturningHandler({
        consulMaintenance,
        ...onNode,
        bystanders,
        spec,
        manifest: job.manifest,
        systemJobs,
        proof,
        hooks,
      }),
    };
  };
  const maintenance = job && handlersOf(job);
  const earlierTasks =
    job && new EarlierTasks({ spec, clock, records, waits: haltableWaits, job, parkedJobs, outcomes });
  const turns = new Turns({
    spec,
    view,
    records,
    reporter,
    haltableWaits,
    cordons,
    parkedJobs,
    outcomes,
    begun,
    out,
    emptied,
    maintenance,
  });

  const status = new StatusWriter({ spec, clock, records, lease });
  const slots = new Slots({ policy, clock, batching, reporter, haltableWaits, targets, turns });
  const roomCheck = new RoomCheck({
    spec,
    nomad,
    view,
    clock,
    waits: haltableWaits,
    reader,
    waiting,
    reporter,
    servers,
    gapLimits,
    beforeStopping,
  });
  const starter = new Starter({
    ...{ spec, clock, batching, journal, records, reporter, cordons, waiting },
    ...{ putBack, outcomes, park, earlierTasks, roomCheck, slots },
  });
  const awaitLease = async (): Promise<void> => {
    if (spec.leased) await recovery.takeLease();
    await recovery.recover(scope);
  };
  const { variables } = nomad;
  const tokenLife = new TokenLife({ name: spec.name, nomad, clock, waits });
  const signOfLife = new SignOfLife({ spec, clock, journal, records, lease, waits, leaseMs });
  const reopenings = new Reopenings({ spec, clock, variables, records, lease, cordons, outcomes }, haltableWaits.stop);
  const watches = new Watches({
    ...{ view, reopenings, signOfLife, copyCounts },
    unparkSilentNodes:
      parking &&
      (() =>
        unparkSilentNodes({ nomad, view, clock, batching, records, parkedJobs }, waits.signal).catch(
          haltableWaits.stop,
        )),
  });
  const rollout = new Rollout({
    ...{ spec, clock, reporter, haltableWaits, reader, outcomes, targets, slots, status, starter },
    ...{ returned, tokenLife, reopenings, records, checks, rebalance, bunchings },
    runAhead: async (nodes, mayGoOn) => {
      await waiting.openAll();
      await maintenance?.ahead.runEarly(nodes, haltableWaits, mayGoOn);
    },
    refresh: () =>
      refresh({
        spec,
        view,
        consul,
        journal,
        records,
        reader,
        cordons,
        servers,
        returned,
        outcomes,
        checks,
        tokenLife,
      }),
    waitOutGrace: (nodes) =>
      waitOutGrace(
        {
          policy,
          digests: spec.digests,
          view,
          clock,
          records,
          lease,
          waits: haltableWaits,
          waiting,
          status,
          awaitLease,
        },
        nodes,
      ),
    parkNextWave: parking && ((nodes) => parking.parkNextWave(nodes)),
  });
  const signer = new Signer({ spec, nomad, clock, who: services.who, records, reporter, archive: parts.archive });
  const conclusion = new Conclusion({
    ...{ spec, variables, journal, records, lease, reporter, waits, reader },
    ...{ waiting, parkedJobs, windDown, status, watches, finished: outcomes.finished },
    keepTurns: () => signer.keepTurns(),
  });
  return {
    waiting,
    roomCheck,
    status,
    turns,
    starter,
    rollout,
    conclusion,
    gapLimits,
    tokenLife,
    signOfLife,
    awaitLease,
    signer,
    watches,
  };
}
