// Builds the parts of a run. Each gets the kit, and by name whatever else it uses.
import { Health } from '../../cluster/health';
import type { NodeRef } from '../../model/cluster';
import { triage } from '../../planner/triage';
import { cordonOthersMaintenance } from '../cordons/others-maintenance';
import { Placements, WaitingNodes } from '../cordons/waiting-nodes';
import { Bystanders } from '../health/bystanders';
import { Machines } from '../health/machines';
import { Proof } from '../health/proof';
import { ReturnedNodes } from '../health/returned-nodes';
import { Servers } from '../health/servers';
import { SystemCopies } from '../health/system-copies';
import type { NodeJob } from '../node-job/node-job';
import { OnExecutor } from '../node-job/on-executor';
import { OnNode } from '../node-job/on-node';
import { Parking } from '../node-job/parking';
import { unparkSilentNodes } from '../node-job/silent-nodes';
import { Stages } from '../node-job/stages';
import { AheadScripts } from '../node/ahead';
import { BegunHandler } from '../node/begun';
import { Canaries } from '../node/canaries';
import { EmptiedHandler, type Park, parkIfQueued, parkOrSkip } from '../node/emptied';
import { OutHandler } from '../node/out';
import { Outcomes } from '../node/outcomes';
import { Replacing } from '../node/replacing';
import { ReturningHandler } from '../node/returning';
import { allowReboot, RunningHandler } from '../node/running';
import { type JobHandlers, Turns } from '../node/turns';
import { Checks } from '../rollout/checks';
import { Conclusion } from '../rollout/conclusion';
import { Rebalance } from '../rollout/rebalance';
import { Rollout } from '../rollout/rollout';
import { RoomCheck } from '../rollout/room-check';
import { Slots } from '../rollout/slots';
import { Starter } from '../rollout/starter';
import { StatusWriter } from '../rollout/status-writer';
import { TokenLife } from '../rollout/token-life';
import { Watches } from '../rollout/watches';
import { Bunchings } from '../workloads/bunchings';
import { Consents } from '../workloads/consents';
import { CopyCounts } from '../workloads/copy-counts';
import { Disks } from '../workloads/disks';
import { Evictions } from '../workloads/evictions';
import { GapLimits } from '../workloads/gap-limits';
import { HealthLog } from '../workloads/health-log';
import { HealthTargets } from '../workloads/health-targets';
import { LastWork } from '../workloads/last-work';
import { Mover } from '../workloads/mover';
import { Movers } from '../workloads/movers';
import { Places } from '../workloads/places';
import { Sets } from '../workloads/sets';
import { Stays } from '../workloads/stays';
import { Surges } from '../workloads/surge';
import { SystemJobs } from '../workloads/system-jobs';
import type { Parts, Preflight } from './parts';

export interface RunParts {
  readonly waiting: WaitingNodes;
  readonly roomCheck: RoomCheck;
  readonly status: StatusWriter;
  readonly starter: Starter;
  readonly rollout: Rollout;
  readonly conclusion: Conclusion;
  readonly gapLimits: GapLimits;
  readonly tokenLife: TokenLife;
  readonly watches: Watches;
  readonly healthLog: HealthLog;
  readonly copyCounts: CopyCounts;
}

export function runPartsFor(parts: Parts, { job, access, ...kit }: Preflight): RunParts {
  const { nomad, view, clock, consul, records, reader, policy } = kit;
  const { consulMaintenance, cordons, gates, taskStates, parkedJobs, tasks, hooks, putBack, recovery } = parts;
  // A halt stops the waits of the parts that get this kit, and leaves the nodes whose job has started to finish.
  const haltableWaits = kit.waits.part();
  const haltable = { ...kit, waits: haltableWaits };

  const health = new Health(nomad, view, clock, consul);
  const placements = new Placements(view, clock);
  const waiting = new WaitingNodes({ ...haltable, cordons, placements });
  const undisturbed = <T>(task: () => Promise<T>): Promise<T> => placements.paused(() => waiting.exclusively(task));
  const nodesLeft = (): NodeRef[] => {
    const { resumed, queue } = triage(reader.current(outcomes.finished));
    return [...resumed, ...queue];
  };
  const stays = new Stays({ ...kit, pins: parts.pins, nodesLeft });
  const parking = job?.runsOnNode
    ? new Parking({
        ...kit,
        cordons,
        job,
        parkedJobs,
        taskStates,
        undisturbed,
        beforeOpening: (node) => stays.keepOff(node),
      })
    : undefined;
  const beforeClosing = (nodes: readonly NodeRef[]): Promise<void> =>
    parkIfQueued({ ...kit, parking }, reader.current(outcomes.finished), nodes);
  const beforeStopping = (): Promise<void> => cordonOthersMaintenance({ ...kit, cordons, waiting, beforeClosing });

  const evictions = new Evictions({ ...haltable, cordons });
  const healthLog = new HealthLog(kit);
  const copyCounts = new CopyCounts({ ...kit, health, healthLog });
  const targets = new HealthTargets({ ...haltable, health, copyCounts });
  const [gapLimits, bunchings] = [new GapLimits(kit), new Bunchings(kit)];
  const consents = new Consents(haltable);
  const moving = {
    ...haltable,
    consents,
    health,
    waiting,
    evictions,
    targets,
    beforeStopping,
    gapLimits,
    bunchings,
    copyCounts,
  };
  const moverUses = {
    ...moving,
    surges: new Surges(moving),
    places: new Places(moving),
    sets: new Sets(moving),
    stays,
  };
  const newMover = (): Mover => new Mover({ ...moverUses, policy: { ...policy, onDeadline: 'halt' } });
  const rebalance = new Rebalance({ ...moving, newMover });
  const systemJobs = new SystemJobs({ ...kit, health, targets });
  const lastWork = new LastWork({ ...haltable, cordons, evictions, systemJobs, consents });

  const checks = new Checks(haltable);
  const servers = new Servers(kit);
  const machines = new Machines({ ...kit, servers });
  const bystanders = new Bystanders({ ...kit, health, targets, machines, systemJobs });
  const copies = new SystemCopies({ ...kit, health, systemJobs });
  const proof = new Proof({ ...kit, cordons, machines, servers, systemJobs, copies });

  const outcomes: Outcomes = new Outcomes({ ...kit, cordons, putBack });
  const returned = new ReturnedNodes({
    ...haltable,
    systemJobs,
    proof,
    failHarmed: outcomes.failHarmed.bind(outcomes),
  });
  const canaries = new Canaries({ ...haltable, outcomes, targets, returned, awaitChecks: () => checks.awaitPassing() });
  const afterParking = (node: NodeRef): Promise<void> => access.checkLogsOf(records.of(node)?.parked);
  const park: Park = (nodes) => parkOrSkip({ ...kit, outcomes, parking, afterParking }, nodes);
  const begun = new BegunHandler({ ...haltable, hooks, machines, bystanders, checks, outcomes });
  const out = new OutHandler({
    ...haltable,
    cordons,
    movers: new Movers(moverUses),
    targets,
    bystanders,
    lastWork,
    outcomes,
    disks: new Disks(haltable),
  });
  const emptied = new EmptiedHandler({ ...haltable, cordons, consulMaintenance, outcomes, park, tasks });
  const handlersOf = (job: NodeJob): JobHandlers => {
    const use = { ...kit, job, cordons, parkedJobs, hooks, outcomes, systemJobs, proof, copies, servers, bystanders };
    const replacing = new Replacing(use);
    const stages = new Stages({ ...kit, gates, taskStates });
    const recordBoot = (node: NodeRef, id: string): Promise<void> => allowReboot(use, node, id);
    const runner = parking
      ? new OnNode({ ...use, gates, parking, taskStates, stages, afterParking, recordBoot })
      : new OnExecutor({ ...use, seemsReplaced: (node) => replacing.seemsReplaced(node) });
    return {
      ...{ job, parking, replacing, canaries },
      ahead: new AheadScripts({ ...use, runner, tasks, checks }),
      running: new RunningHandler({ ...use, runner, emptied }),
      returning: new ReturningHandler({ ...use, consulMaintenance, stays, manifest: job.manifest }),
    };
  };
  const maintenance = job && handlersOf(job);
  const turns = new Turns({ ...kit, haltableWaits, cordons, parkedJobs, outcomes, begun, out, emptied, maintenance });

  const status = new StatusWriter(kit);
  const tokenLife = new TokenLife(kit);
  const slots = new Slots({ ...kit, haltableWaits, targets, turns });
  const roomCheck = new RoomCheck({ ...haltable, waiting, servers, gapLimits, beforeStopping });
  const starter = new Starter({
    ...haltable,
    job,
    cordons,
    waiting,
    putBack,
    outcomes,
    park,
    tasks,
    targets,
    roomCheck,
    slots,
  });
  const watches = new Watches({
    ...{ ...kit, haltableWaits, cordons, outcomes, recovery, copyCounts, gapLimits, stays },
    findReleased: () => [...starter.cordoned.values()].find((node) => turns.wasReleased(node)),
    unparkSilentNodes: parking && (() => unparkSilentNodes({ ...kit, parkedJobs }, kit.waits.signal)),
  });
  const rollout = new Rollout({
    ...{ ...haltable, outcomes, targets, slots, status, starter, returned, tokenLife, checks, canaries, consents },
    ...{ watches, recovery, cordons, waiting, servers, rebalance, bunchings, ahead: maintenance?.ahead },
  });
  const { windDown, archive } = parts;
  const conclusion = new Conclusion({
    ...kit,
    waiting,
    parkedJobs,
    windDown,
    status,
    watches,
    archive,
    finished: outcomes.finished,
  });
  return {
    waiting,
    roomCheck,
    status,
    starter,
    rollout,
    conclusion,
    gapLimits,
    tokenLife,
    watches,
    healthLog,
    copyCounts,
  };
}
