import type { JobDocument } from '../clients/job-document';
import { workOf } from '../manifest/identity';
import type { Manifest } from '../manifest/manifest';
import type { Policy } from '../manifest/policy';
import { eachAtOnce } from '../model/async';
import type { NodeRef } from '../model/cluster';
import { digest } from '../model/digest';
import type { NodeResult } from '../model/events';
import type { Review } from '../model/plan';
import { hasFailed, type Debt, type NodeRecord, type RunRecord, type Work } from '../model/progress';
import type { Situation } from '../planner/situation';
import type { Services } from './services';
import { Session } from './session';
import { WaitingNodes } from './waiting-nodes';

export interface ApplyOptions {
  /** Touch only its nodes, take only its risks, and only with its settings. */
  readonly review?: Review;
  /** Kept in the journal, for `hasFinished`. */
  readonly ticket?: string;
  /** Take no lease, and count in no budget. */
  readonly urgent?: boolean;
  /** Mind only the selected nodes, and not others that were begun under this name. */
  readonly adhoc?: boolean;
  /** Only cordon. */
  readonly detach?: boolean;
}

export interface Wave {
  readonly nodes: readonly NodeRef[];
  /** The nodes whose turn is still to come, in order. */
  readonly waiting: readonly NodeRef[];
  /** The groups that have no room elsewhere, and may run short. */
  readonly short: Set<string>;
  /** For emptying it. */
  deadline: number;
}

/** CSI plugins leave in a round of their own, after all that may use them. */
export type Round = 'workloads' | 'csi-plugins';

type Failure = Pick<NodeResult, 'exitCode' | 'log'> & { readonly message: string; readonly unknown?: boolean };

/** A session that carries out a manifest. */
export class Run extends Session {
  readonly policy: Policy;
  readonly work: Work;
  matched: readonly NodeRef[] = [];
  topology: ReadonlyMap<string, string> = new Map();
  inMaintenance: ReadonlyMap<string, string> = new Map();
  jobspec?: JobDocument;
  groupSize = 0;
  logsUnprobed = false;
  readonly waiting: WaitingNodes = new WaitingNodes(this);
  /** The groups that the plan showed to run short. */
  readonly expectedShort = new Set<string>();
  /** The nodes whose turn has ended in this process. Undefined until the run starts. */
  finishedNodes?: Set<string>;
  readonly moves = new Map<string, number>();
  readonly logs = new Map<string, string[]>();
  /** How many waves each node has been in. */
  readonly turns = new Map<string, number>();
  /** The nodes that this process has cordoned for a wave. */
  readonly cordoned = new Set<string>();
  readonly ranBeforeDrain = new Set<string>();
  /** The nodes on which Nomad's own drain has been set in this turn. */
  readonly drainSetOn = new Set<string>();

  constructor(
    services: Services,
    readonly manifest: Manifest,
    readonly options: ApplyOptions,
  ) {
    super(services, manifest.name);
    this.policy = manifest.policy;
    this.work = workOf(manifest);
    this.hooks = manifest.hooks;
  }

  get leased(): boolean {
    return !this.options.urgent && !this.options.detach;
  }

  /** Tells this command's records from those of others that share its name. */
  get scope(): string | undefined {
    return this.options.adhoc ? digest(this.manifest.nodes, 8) : undefined;
  }

  get situation(): Situation {
    const { manifest, work, view: snapshot, matched, ledger: progress, topology, inMaintenance, finishedNodes } = this;
    const { review, adhoc = false, urgent = false } = this.options;
    const claimsOn: Situation['claimsOn'] = (id) =>
      this.journal.claimsOn(id, progress).map((claim) => {
        const lapsed = claim.record.hold === 'consul' && this.consul !== undefined && !inMaintenance.has(id);
        return lapsed ? { ...claim, temporary: true } : claim;
      });
    return {
      manifest,
      work,
      snapshot,
      matched,
      progress,
      claimsOn,
      topology,
      inMaintenance,
      review,
      adhoc,
      urgent,
      finishedNodes,
    };
  }

  /** The records that this process answers for. */
  ownRecords(): NodeRecord[] {
    if (!this.options.adhoc) return [...this.ledger.nodes.values()];
    const shields = this.leased ? [...this.ledger.nodes.values()].filter((each) => each.hold === 'consul') : [];
    return [...new Set([...this.matched.flatMap((node) => this.record(node) ?? []), ...shields])];
  }

  ownDebts(): Debt[] {
    const { scope } = this;
    return [...this.ledger.debts.values()].filter((debt) => debt.scope === scope);
  }

  /** The nodes of a wave that are still on their way to being empty. */
  emptying(wave: Wave): NodeRef[] {
    return wave.nodes.filter((node) => {
      const record = this.record(node);
      const further = record?.state === 'running' || record?.state === 'returning' || hasFailed(record);
      return !further && !this.finishedNodes?.has(node.id);
    });
  }

  /** Does a task for each item at once. When one fails, the others start nothing more. */
  together<T>(items: Iterable<T>, task: (item: T) => Promise<unknown>): Promise<unknown> {
    return eachAtOnce(items, (item) =>
      task(item).catch((error: unknown) => {
        this.stop(error);
        throw error;
      }),
    );
  }

  async setStatus(status: RunRecord['status'], message?: string): Promise<void> {
    if (!this.leased) return;
    const { manifest, name, work, groupSize, scope } = this;
    const revision = manifest.kind === 'maintenance' ? manifest.revision : undefined;
    const { ticket } = this.options;
    await this.ledger.setRun({
      name,
      kind: manifest.kind,
      status,
      work,
      revision,
      groupSize,
      ticket,
      scope,
      message,
      updatedAt: this.clock.now(),
    });
  }

  /** Records how a node's turn ended, and reports it. */
  async finishNode(node: NodeRef, change: Partial<NodeRecord>, result: Omit<NodeResult, keyof NodeRef>): Promise<void> {
    const record = this.record(node);
    const moves = (record?.moves ?? 0) + (this.moves.get(node.id) ?? 0);
    const times = { startedAt: record?.startedAt, endedAt: this.clock.now(), moves };
    this.moves.delete(node.id);
    this.finishedNodes?.add(node.id);
    await this.ledger.update(node, {
      ...times,
      graceUntil: undefined,
      exitCode: result.exitCode,
      message: result.message,
      ...change,
    });
    this.report(node, { ...times, log: this.logs.get(node.id), ...result });
    this.logs.delete(node.id);
  }

  failNode(node: NodeRef, { unknown, ...failure }: Failure): Promise<void> {
    const state = unknown ? 'unknown' : 'failed';
    return this.finishNode(node, { state, work: this.work }, { result: state, ...failure });
  }
}
