import { ignoring } from '../../clients/http';
import { valuesOf } from '../../cluster/node-values';
import { readQuorums } from '../../cluster/quorums';
import { satisfies } from '../../manifest/identity';
import { undoneBy } from '../../manifest/kinds';
import { eachAtOnce } from '../../model/async';
import { isReady, type NodeRef } from '../../model/cluster';
import { badInput } from '../../model/finding';
import { digestsIn, hasFailed, isInFlight, isRetrying, type NodeRecord } from '../../model/node-record';
import type { Quorum } from '../../model/quorum';
import { names } from '../../model/words';
import type { Situation } from '../../planner/situation';
import { concernOf } from '../../planner/undo';
import type { RunKit } from '../kit';
import { keysNear } from './input-findings';
import { nothingMatches, select } from './selection';

const MOST_NODES_READ_SINGLY = 100;

/** Reads what the planner needs besides the mirror: which nodes match, their topology, the servers, and Consul's maintenance. */
export class SituationReader {
  private matched: readonly NodeRef[] = [];
  private topology: ReadonlyMap<string, string> = new Map();
  private quorums: readonly Quorum[] = [];
  private inConsulMaintenance: ReadonlyMap<string, string> = new Map();

  constructor(private readonly use: RunKit) {}

  /** `finishedNodes` is given once the run is under way. */
  current(finishedNodes?: ReadonlySet<string>): Situation {
    const { terms, view: snapshot, consul, journal, claims } = this.use;
    const { manifest, digests, review, adhoc = false, outOfTurn = false } = terms;
    const { matched, topology, inConsulMaintenance, quorums } = this;
    const progress = journal.records(terms.name);
    const owners = claims.owners.likelyAlive;
    const holdsOn: Situation['holdsOn'] = (id) =>
      journal.holdsOn(id, progress, owners).map((other) => {
        const lapsed =
          other.record.hold.kind === 'consul' && consul !== undefined && !consul.lost && !inConsulMaintenance.has(id);
        return lapsed ? { ...other, temporary: true } : other;
      });
    return {
      manifest,
      digests,
      snapshot,
      matched,
      progress,
      holdsOn,
      topology,
      inConsulMaintenance,
      quorums,
      review,
      adhoc,
      chosen: terms.chosen,
      outOfTurn,
      whyRecalled: terms.whyRecalled?.() ?? (terms.halting && 'it was halting when its last process ended'),
      finishedNodes,
    };
  }

  /** The records that this process answers for. */
  ownRecords(): NodeRecord[] {
    const { terms, records, claims } = this.use;
    const siblings = new Set(claims.owners.alive.filter(({ run }) => run === terms.name).map(({ scope }) => scope));
    // Another command of the same name answers for what it holds.
    const isOwn = ({ hold }: NodeRecord): boolean => !hold || hold.scope === terms.scope || !siblings.has(hold.scope);
    const matched = terms.adhoc ? new Set(this.matched.map(({ id }) => id)) : undefined;
    const isSelected = ({ id, hold }: NodeRecord): boolean =>
      !matched ||
      matched.has(id) ||
      (hold && (hold.kind === 'consul' ? terms.keepsRecord : hold.kind === 'waiting' && hold.scope === terms.scope)) ===
        true;
    return [...records.nodes.values()].filter((record) => isSelected(record) && isOwn(record));
  }

  /** Which nodes match, and what has been done to them. The view's nodes must be loaded. */
  async readNodes(): Promise<void> {
    const { terms, journal, claims } = this.use;
    const { nodes: selector } = terms.manifest;
    const [matched] = await Promise.all([
      select(this.use, selector),
      journal.open(terms.name),
      claims.owners.refresh(),
    ]);
    this.matched = (await this.withNodesToUndo(matched)).map(({ id, name }) => ({ id, name }));
    await Promise.all([this.readConsul(), terms.adhoc || this.readWorkOnDrained(matched)]);
  }

  /** The job may have changed what the group selects by, such as a version. It cannot have changed a name or an ID. */
  private async withNodesToUndo(matched: readonly NodeRef[]): Promise<readonly NodeRef[]> {
    const { terms, records } = this.use;
    if (!undoneBy(terms.manifest)) return matched;
    const { ids, names, exclude } = terms.manifest.nodes;
    const [selected, concerns] = [new Set(matched.map(({ id }) => id)), concernOf(this.current())];
    const named = await select(this.use, { ids, names, exclude });
    return named.filter((node) => selected.has(node.id) || concerns(records.of(node)));
  }

  /** Somebody may have opened a drained node, and closed it again with work on it. */
  async readWorkOnDrained(nodes: readonly NodeRef[]): Promise<void> {
    const { view, records } = this.use;
    const drained = nodes.filter((node) => records.of(node)?.state === 'drained' && isReady(view.nodes.get(node.id)));
    if (drained.length > MOST_NODES_READ_SINGLY) await view.loadWork();
    else await eachAtOnce(drained, ({ id }) => view.refreshAllocationsOn(id));
  }

  /** A job may change what its group selects by, so a group may well be empty once its revision has begun. */
  async refuseEmptyGroup(): Promise<void> {
    const { manifest, digests, adhoc, review } = this.use.terms;
    if (this.matched.length > 0 || manifest.nodes.allowEmpty || review?.nodes?.length) return;
    const { run, nodes } = this.use.records;
    const isUnfinished = (record: NodeRecord): boolean => isInFlight(record) || hasFailed(record) || isRetrying(record);
    const hasBegun =
      (run?.status !== 'released' && satisfies(run?.work, manifest, digests)) ||
      [...nodes.values()].some((record) => isUnfinished(record) || satisfies(digestsIn(record), manifest, digests));
    if (adhoc || !hasBegun) throw await nothingMatches(this.use, manifest.nodes);
  }

  isBeingSurged(job: string): boolean {
    return this.use.journal.runSurging(job) !== undefined;
  }

  /** A drain only mentions servers, so it does without them if they cannot be read. */
  async readQuorums(): Promise<readonly Quorum[]> {
    const optional = ignoring(() => !this.use.terms.returnsNodes);
    return (this.quorums = (await readQuorums(this.use).catch(optional)) ?? []);
  }

  async readConsul(): Promise<void> {
    if (this.use.consul) this.inConsulMaintenance = await this.use.consul.foreignMaintenance();
  }

  async readTopology(): Promise<void> {
    const { terms, view } = this.use;
    const { topology } = terms.policy;
    if (!topology) return;
    if (topology === 'datacenter') {
      this.topology = new Map([...view.nodes.values()].map((node) => [node.id, node.datacenter]));
      return;
    }
    const key = topology.slice(topology.indexOf('.') + 1);
    const map = topology.startsWith('meta.') ? 'Meta' : 'Attributes';
    this.topology = await valuesOf(this.use, this.matched, map, key);
    if (this.matched.length > 0 && !this.matched.some(({ id }) => this.topology.has(id))) {
      const message = `topology is ${topology}, which none of ${names(this.matched)} has`;
      const [meant] = (await keysNear(this.use, map, key)).meantBy(key).filter((each) => each !== key);
      const mend = meant ? `did you mean ${topology.slice(0, -key.length)}${meant}? Write that` : 'mend the key';
      throw badInput('policy.topology', message, `${mend}, or leave it out`);
    }
  }
}
