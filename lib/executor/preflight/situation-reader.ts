import { ignoring } from '../../clients/http';
import type { Nomad } from '../../clients/nomad';
import type { ConsulView } from '../../cluster/consul-view';
import { valuesOf } from '../../cluster/node-values';
import { readQuorums } from '../../cluster/quorums';
import type { View } from '../../cluster/view';
import type { Journal } from '../../journal/journal';
import type { NodeRef } from '../../model/cluster';
import { badInput } from '../../model/finding';
import type { NodeRecord } from '../../model/node-record';
import type { Quorum } from '../../model/quorum';
import { names } from '../../model/words';
import type { Situation } from '../../planner/situation';
import type { RunSpec } from '../run-spec';
import { nothingMatches, select } from './selection';

interface Uses {
  readonly spec: RunSpec;
  readonly nomad: Nomad;
  readonly view: View;
  readonly consul?: ConsulView;
  readonly journal: Journal;
}

/** Reads what the planner needs besides the mirror: which nodes match, their topology, the servers, and Consul's maintenance. */
export class SituationReader {
  private matched: readonly NodeRef[] = [];
  private topology: ReadonlyMap<string, string> = new Map();
  private quorums: readonly Quorum[] = [];
  private inConsulMaintenance: ReadonlyMap<string, string> = new Map();

  constructor(private readonly use: Uses) {}

  /** `finishedNodes` is given once the run is under way. */
  current(finishedNodes?: ReadonlySet<string>): Situation {
    const { spec, view: snapshot, consul, journal } = this.use;
    const { manifest, digests, review, adhoc = false, outOfTurn = false } = spec;
    const { matched, topology, inConsulMaintenance, quorums } = this;
    const progress = journal.records(spec.name);
    const claimsOn: Situation['claimsOn'] = (id) =>
      journal.claimsOn(id, progress).map((claim) => {
        const lapsed = claim.record.hold.kind === 'consul' && consul !== undefined && !inConsulMaintenance.has(id);
        return lapsed ? { ...claim, temporary: true } : claim;
      });
    return {
      manifest,
      digests,
      snapshot,
      matched,
      progress,
      claimsOn,
      topology,
      inConsulMaintenance,
      quorums,
      review,
      adhoc,
      outOfTurn,
      whyRecalled: spec.whyRecalled?.() ?? (spec.halting && 'it was halting when its last process ended'),
      finishedNodes,
    };
  }

  /** The records that this process answers for. */
  ownRecords(): NodeRecord[] {
    const { spec, journal } = this.use;
    const records = journal.records(spec.name);
    const all = [...records.nodes.values()];
    if (!spec.adhoc) return all;
    const forConsul = spec.leased ? all.filter((each) => each.hold?.kind === 'consul') : [];
    return [...new Set([...this.matched.flatMap((node) => records.of(node) ?? []), ...forConsul])];
  }

  /** Which nodes match, and what has been done to them. The view's nodes must be loaded. */
  async readNodes(): Promise<void> {
    const { spec, journal } = this.use;
    const { nodes: selector } = spec.manifest;
    const [matched] = await Promise.all([select(this.use, selector), journal.open(spec.name)]);
    const firstRun = spec.adhoc || !journal.records(spec.name).pages.exists;
    if (matched.length === 0 && firstRun && !selector.allowEmpty && !spec.review) {
      throw await nothingMatches(this.use, selector);
    }
    this.matched = matched.map(({ id, name }) => ({ id, name }));
    await this.readConsul();
  }

  isBeingSurged(job: string): boolean {
    return this.use.journal.runSurging(job) !== undefined;
  }

  /** A drain only mentions servers, so it does without them if they cannot be read. */
  async readQuorums(): Promise<readonly Quorum[]> {
    const optional = ignoring(() => this.use.spec.manifest.kind === 'drain');
    return (this.quorums = (await readQuorums(this.use).catch(optional)) ?? []);
  }

  async readConsul(): Promise<void> {
    if (this.use.consul) this.inConsulMaintenance = await this.use.consul.foreignMaintenance();
  }

  async readTopology(): Promise<void> {
    const { spec, view } = this.use;
    const { topology } = spec.policy;
    if (!topology) return;
    if (topology === 'datacenter') {
      this.topology = new Map([...view.nodes.values()].map((node) => [node.id, node.datacenter]));
      return;
    }
    const key = topology.slice(topology.indexOf('.') + 1);
    this.topology = await valuesOf(this.use, this.matched, topology.startsWith('meta.') ? 'Meta' : 'Attributes', key);
    if (this.matched.length > 0 && !this.matched.some(({ id }) => this.topology.has(id))) {
      const message = `topology is ${topology}, which none of ${names(this.matched)} has`;
      throw badInput('policy.topology', message, 'mend the key, or leave it out');
    }
  }
}
