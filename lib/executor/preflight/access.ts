// Finds out what a token lacks before the first change, not in the middle of a wave.
import { group as groupBy } from 'd3-array';
import { uniq, uniqBy } from 'es-toolkit';
import { namespacesIn, Probes } from '../../clients/probes';
import { CONSUL_NAME_ATTRIBUTE } from '../../clients/replies';
import { JOURNAL_ROOT } from '../../journal/formats';
import { eachAtOnce } from '../../model/async';
import {
  type Allocation,
  type Demand,
  jobKey,
  type JobRef,
  MAINTENANCE_JOB_PREFIX,
  type NodeRef,
} from '../../model/cluster';
import { Problem, refusal } from '../../model/finding';
import { demandsOn } from '../../planner/demands';
import { pinNeed } from '../../planner/local-data';
import { mayNotRunActions } from '../../planner/owner-findings';
import { isGoingDown, boundCopies } from '../../planner/owners';
import { surges } from '../../planner/surging';
import { workOn } from '../../planner/work-left';
import type { RunKit } from '../kit';
import type { NodeJob } from '../node-job/node-job';

interface Uses extends RunKit {
  readonly job?: NodeJob;
}

/** A permission, what it is for, and whether the token has it. */
type Need = readonly [permission: string, purpose: string, has: Promise<boolean>];

async function requireAll(needs: readonly Need[]): Promise<void> {
  const lacks = await eachAtOnce(needs, async ([permission, purpose, has]) => {
    const message = `the token lacks ${permission}, which it needs ${purpose}`;
    const remedy = 'add that to its policy; examples/acl has the least that works';
    return (await has) ? [] : [refusal({ code: 'permission-denied', subject: permission, message, remedy })];
  });
  if (lacks.flat().length > 0) throw new Problem(lacks.flat());
}

export class Access {
  private readonly probes: Probes;
  aclsAreOn = false;
  /** Whether any ACL applies to the token. */
  private limited = false;
  private logsUnprobed = false;
  /** Nomad asks for that capability only for a command that exists, so no probe can. */
  private execsOnHosts = false;

  constructor(private readonly use: Uses) {
    this.probes = new Probes(use.nomad.http);
  }

  /** Lists leave out what a token may not read, so a busy node would look empty. Call this before the others. */
  async checkReading(): Promise<void> {
    const rules = await this.probes.policies();
    this.aclsAreOn = rules !== 'off';
    if (typeof rules === 'string') return;
    this.limited = true;
    this.execsOnHosts = rules.some((text) => text.includes('"alloc-node-exec"'));
    const needs = uniq(['*', ...rules.flatMap(namespacesIn)]).map((name): Need => [
      `read-job in namespace "${name}"`,
      'to see all work on a node',
      this.probes.readsJobs(name),
    ]);
    await requireAll(needs);
  }

  async checkWriting(): Promise<void> {
    if (!this.limited) return;
    await requireAll([
      ['node write', 'to cordon nodes', this.probes.writesNodes()],
      this.changesVariables(JOURNAL_ROOT.namespace, JOURNAL_ROOT.path, 'to record progress'),
    ]);
  }

  async checkWorkOn(nodes: readonly NodeRef[]): Promise<void> {
    if (!this.limited) return;
    const { terms, view, job } = this.use;
    const { probes } = this;
    const samples = groupBy(
      nodes.flatMap((node) => workOn(view, terms.policy, node)),
      (each) => each.namespace,
    );
    // A client's own token should not be able to run jobs, so a drain out of turn makes do without dry runs.
    const isPinned = (each: Demand): boolean =>
      !isGoingDown(terms.manifest) && pinNeed(terms.manifest, view, each) === 'needed';
    const edited = demandsOn(view, terms.policy, nodes).filter(
      (each) => surges(terms.policy, each.job, each.group) || isPinned(each),
    );
    const submits = (namespace: string): boolean =>
      !terms.outOfTurn || edited.some((each) => each.job.namespace === namespace);
    const needs: Need[] = [];
    for (const [namespace, [sample]] of samples) {
      const within = `in namespace "${namespace}"`;
      if (submits(namespace)) {
        needs.push([
          `submit-job ${within}`,
          'for dry runs, surges, pins and system jobs',
          probes.submitsJobs(namespace),
        ]);
      }
      if (sample) needs.push([`alloc-lifecycle ${within}`, 'to move work', probes.stopsAllocationsLike(sample)]);
    }
    const withVolumes = edited.filter(
      (each) => isPinned(each) || each.job.groups.some((group) => group.hostVolumes?.length || group.needsOwnDryRun),
    );
    for (const { job: owned } of uniqBy(withVolumes, (each) => each.job.key)) {
      const registers = this.use.nomad.job(owned).then((document) => !document || probes.registersJob(document));
      needs.push([
        `submit-job and host_volume write for ${owned.key}`,
        'to pin or surge it with its volumes',
        registers,
      ]);
    }
    if (job?.runsOnNode) {
      const { namespace } = job;
      const [sample] = samples.get(namespace) ?? [];
      this.logsUnprobed = !sample;
      needs.push(
        sample
          ? this.readsLogs(sample)
          : [`submit-job in namespace "${namespace}"`, 'to run the job', probes.submitsJobs(namespace)],
        this.changesVariables(namespace, `nomad/jobs/${MAINTENANCE_JOB_PREFIX}`, 'to start the job'),
      );
    }
    await requireAll(needs);
    if (!isGoingDown(terms.manifest)) await this.checkActionsOn(nodes);
  }

  private async checkActionsOn(nodes: readonly NodeRef[]): Promise<void> {
    const { terms, view } = this.use;
    const due = boundCopies(view, terms.policy, nodes)
      .filter(({ copy }) => copy.clientStatus === 'running')
      .flatMap(({ copy, job, terms }) => terms.actions.map((action) => ({ copy, job, ...action })));
    const lacks = await eachAtOnce(
      uniqBy(due, ({ job, onHost }) => `${job.namespace} ${onHost}`),
      async ({ copy, job, task, onHost }) =>
        (!onHost || this.execsOnHosts) && (await this.probes.runsActionsLike(copy, task))
          ? []
          : [mayNotRunActions(job, onHost)],
    );
    if (lacks.flat().length > 0) throw new Problem(lacks.flat());
  }

  /** Logs can be probed only on an allocation, which the job's namespace may not have had before one was parked. */
  async checkLogsOf(parked: JobRef | undefined): Promise<void> {
    const [sample] = parked && this.logsUnprobed ? this.use.view.allocationsOf(jobKey(parked)) : [];
    if (!sample) return;
    this.logsUnprobed = false;
    await requireAll([this.readsLogs(sample)]);
  }

  /** Tries the first node's agent, which shows a wrong port or a missing permission before anything has moved. */
  async checkConsulOn(nodes: readonly NodeRef[]): Promise<void> {
    const { terms, view, consul } = this.use;
    const first = nodes.find(({ id }) => view.nodes.get(id)?.eligible);
    if (!consul || !terms.policy.consulMaintenance || !first) return;
    const name = (await view.refreshNode(first.id))?.Attributes[CONSUL_NAME_ATTRIBUTE];
    if (!name) return;
    await consul.client.agentOf(name, { impatient: true });
    await requireAll([[`write on the Consul node "${name}"`, 'to set maintenance', consul.client.mayMaintain(name)]]);
  }

  private readsLogs(sample: Allocation): Need {
    const permission = `read-logs in namespace "${sample.namespace}"`;
    return [permission, "to learn the job's result", this.probes.readsLogsLike(sample)];
  }

  private changesVariables(namespace: string, prefix: string, purpose: string): Need {
    const permission = `write and destroy on the variables ${prefix}* in namespace "${namespace}"`;
    return [permission, purpose, this.probes.changesVariables(namespace, prefix)];
  }
}
