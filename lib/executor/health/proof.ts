// Done means no worse than before: waits until a node has again all that it had.
import { clamp } from 'es-toolkit';
import { CHECKS_FRESH_FOR_MS } from '../../cluster/live-checks';
import { eachAtOnce } from '../../model/async';
import { type Group, isReady, minHealthyMsOf, type NodeRef } from '../../model/cluster';
import { LONGEST_STAY_MS } from '../../model/crashes';
import { warning } from '../../model/finding';
import { blankRecord, isComingBack, isWatched, type NodeRecord } from '../../model/node-record';
import { formatDuration, some } from '../../model/words';
import { DRIVERS_SEEN_AFTER_MS, unseenDrivers } from '../../planner/drivers';
import type { Cordons } from '../cordons/cordons';
import type { RunKit } from '../kit';
import type { Waits } from '../waits';
import type { SystemJobs } from '../workloads/system-jobs';
import { lackOf, type Machines } from './machines';
import { LONGEST_SERVER_SETTLE_MS, type Servers } from './servers';
import type { SystemCopies } from './system-copies';

interface Uses extends RunKit {
  readonly cordons: Cordons;
  readonly machines: Machines;
  readonly servers: Servers;
  readonly systemJobs: SystemJobs;
  readonly copies: SystemCopies;
}

export interface Look {
  readonly lack?: string;
  /** Waiting is of no use. */
  readonly failed?: boolean;
  /** Only time is missing, for its system jobs to prove themselves. */
  readonly runs: boolean;
  readonly provedAt?: number;
}

export interface Trial {
  readonly waits: Waits;
  /** Its drivers have not been looked at since the job ran. */
  readonly staleDrivers?: boolean;
  readonly onRunning?: () => void;
  /** When a script began on it ahead of its turn. What its record says of an earlier turn then counts for nothing. */
  readonly aheadSince?: number;
}

/** Nomad's own `healthy_deadline`. What takes longer after a boot is not coming. */
const USUAL_PATIENCE_MS = 5 * 60_000;
const LEAST_PATIENCE_MS = { usually: 10_000, afterReboot: 60_000 };

export class Proof {
  constructor(private readonly use: Uses) {}

  /** Whether somebody else has drained or purged the node, which ends our concern with it. It warns if so. */
  isExcused({ id, name, hold, state, systemJobs }: NodeRecord, holdsAreFresh = false): boolean {
    const { terms, view, reporter, cordons } = this.use;
    const node = view.nodes.get(id);
    if (node?.eligible) return false;
    if (node && !hold && cordons.isSteeredByOthers(node, 'waiting', 'releasing')) return false;
    // Another run answers for it from here on.
    if (node && !hold && this.use.claims.turnOn(node)) return true;
    const last = node?.lastDrain;
    const taken =
      !hold && ((last && last.run !== terms.name && !last.onShutdown) || cordons.otherHolders({ id, name }).length > 0);
    // Another run that is at work may have closed it a moment ago, before we have read its hold.
    const inDoubt = !holdsAreFresh && this.use.claims.owners.alive.length > 0;
    if (node && inDoubt && !(last && !last.run)) return Boolean(taken);
    const who = cordons.otherHolders({ id, name })[0]?.run;
    const warn = (message: string): void =>
      reporter.addFinding(warning({ code: 'not-watched', subject: name, message }));
    if (!node || taken)
      warn(
        `${who ? `the run ${who}` : 'somebody else'} has ${node ? 'drained' : 'purged'} ${name}, so the run cannot say that it is well`,
      );
    else if (!hold && state === 'done' && systemJobs && !last?.onShutdown) {
      warn(`somebody else has cordoned ${name}, so the run cannot say that its system jobs are well`);
    }
    return !node || taken;
  }

  /** By the mirror alone. */
  seemsWell(record: NodeRecord): boolean {
    return !lackOf(record, this.use.view.nodes.get(record.id)) && this.use.copies.seemWell(record);
  }

  async look(record: NodeRecord, probe: boolean): Promise<Look> {
    const { machines, servers, systemJobs, copies } = this.use;
    const lack = (await machines.lack(record, probe)) ?? (await servers.lack(record));
    if (!isReady(this.use.view.nodes.get(record.id))) return { lack, runs: false };
    // Nomad places no system job on it meanwhile.
    if (
      record.state === 'proving' &&
      !this.use.view.nodes.get(record.id)?.eligible &&
      this.use.cordons.isSteeredByOthers(record, 'waiting', 'releasing')
    )
      return { lack: 'another run has closed it for a moment', runs: false };
    const states = await eachAtOnce(systemJobs.expectedOn(record), (expected) => copies.stateOf(record, expected));
    const worst =
      states.find((each) => each.failed) ??
      states.find((each) => each.lack && !each.provedAt) ??
      states.find((each) => each.lack);
    return {
      ...worst,
      lack: worst?.failed ? worst.lack : (lack ?? worst?.lack),
      runs: !lack && states.every((each) => each.runs),
    };
  }

  /** Before the node is opened. Gives what it still lacks once it has had time enough. */
  awaitMachine(node: NodeRef, waits: Waits): Promise<string | undefined> {
    const { machines, batching } = this.use;
    return this.until(node, { waits }, this.patienceMs(), async (record) => ({
      lack: await machines.lack(record, !batching.manyInFlight),
      runs: false,
    }));
  }

  /** After it has been opened. Likewise. */
  prove(node: NodeRef, trial: Trial): Promise<string | undefined> {
    const { staleDrivers, onRunning } = trial;
    const { clock, batching, records, systemJobs } = this.use;
    const record = records.of(node) ?? blankRecord(node);
    const groups = systemJobs.expectedOn(record).map(({ group }) => group);
    const unseen = unseenDrivers(record.drivers ?? [], groups);
    const driversMs = staleDrivers && unseen.length > 0 ? DRIVERS_SEEN_AFTER_MS : 0;
    const seenAt = clock.now() + driversMs;
    // The patience is for becoming healthy, and the time to stay so comes on top.
    const settleMs = Math.max(driversMs, record.servers ? LONGEST_SERVER_SETTLE_MS : 0, ...groups.map(minHealthyMsOf));
    return this.until(node, trial, this.patienceMs(groups) + settleMs, async (now) => {
      const look = await this.look(now, false);
      if (look.runs) onRunning?.();
      if (look.lack) return look;
      if (clock.now() < seenAt)
        return { lack: `Nomad has yet to look at its driver ${some(unseen)} again`, runs: true, provedAt: seenAt };
      // A large wave cannot afford to ask each agent, and leaves that to the heartbeats.
      return batching.manyInFlight && now.state !== 'done' ? look : this.look(now, true);
    });
  }

  private async until(
    node: NodeRef,
    { waits, aheadSince }: Trial,
    limitMs: number,
    look: (record: NodeRecord) => Promise<Look>,
  ): Promise<string | undefined> {
    const { terms, clock, records, systemJobs } = this.use;
    let last: Look = { runs: false };
    const everyMs = (): number => Math.min(CHECKS_FRESH_FOR_MS, (last.provedAt ?? Infinity) - clock.now());
    const end = clock.now() + limitMs;
    // A copy that lacks only time gets it, unless it keeps starting over.
    const lags = systemJobs.expectedOn(records.of(node) ?? blankRecord(node)).map(({ group }) => group.checkLagMs ?? 0);
    const latest = end + Math.max(LONGEST_STAY_MS, ...lags);
    const deadline = (): number => clamp((last.provedAt ?? 0) + CHECKS_FRESH_FOR_MS, end, latest);
    const wait = { subject: node.name, keys: [node.id], everyMs, deadline, quiet: true };
    const late = await waits.until(wait, async () => {
      const stored = records.of(node);
      const record = stored && aheadSince ? { ...stored, ...blankRecord(node), startedAt: aheadSince } : stored;
      // A person may have released it meanwhile.
      const over =
        !record ||
        !terms.provesNodes ||
        !(aheadSince || isComingBack(record) || isWatched(record)) ||
        this.isExcused(record);
      last = over ? { runs: true } : await look(record);
      return last.failed ? undefined : last.lack;
    });
    return last.failed ? last.lack : late && `after ${formatDuration(limitMs)} ${late}`;
  }

  private patienceMs(groups: readonly Group[] = []): number {
    const { mayReboot, policy } = this.use.terms;
    const least = mayReboot ? LEAST_PATIENCE_MS.afterReboot : LEAST_PATIENCE_MS.usually;
    const most = Math.max(USUAL_PATIENCE_MS, ...groups.map((group) => group.healthyDeadlineMs ?? 0));
    return Math.min(most, Math.max(least, policy.deadline));
  }
}
