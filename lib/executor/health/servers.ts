// Keeps the quorums of Nomad and Consul while the machines of their servers take their turns.
import { coalesce } from '../../model/async';
import type { NodeRef } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { isComingBack, type NodeRecord } from '../../model/node-record';
import { hostsServer, isSound, type Quorum, serverOn, type System, votersIn, whyNotSpared } from '../../model/quorum';
import { guardedQuorums } from '../../planner/order';
import { noQuorum } from '../../planner/servers';
import type { RunKit } from '../kit';
import type { SituationReader } from '../preflight/situation-reader';
import type { Waits } from '../waits';

interface Uses extends RunKit {
  readonly reader: SituationReader;
}

const POLL_MS = 1000;
/** Autopilot looks every two seconds. Without it, Nomad's own time for a server to become stable stands in. */
const SETTLE_MS = { byAutopilot: 4000, without: 15_000 };
const LONGEST_WAIT_MS = 5 * 60_000;

export class Servers {
  private readonly read: () => Promise<readonly Quorum[]>;
  /** Since when each server that has come back has been a healthy voter. */
  private readonly soundSince = new Map<string, number>();
  /** Autopilot removes a dead server, which must not make the rest look like a cluster that was always small. */
  private readonly mostVoters = new Map<System, number>();
  /** The host that was last allowed to go. Its record says so only a moment later. */
  private allowed?: string;

  constructor(private readonly use: Uses) {
    this.read = coalesce(() => {
      for (const quorum of this.quorums)
        this.mostVoters.set(quorum.system, Math.max(votersIn(quorum), this.mostVoters.get(quorum.system) ?? 0));
      return use.reader.readQuorums();
    });
  }

  private get quorums(): readonly Quorum[] {
    return guardedQuorums(this.use.reader.current());
  }

  isHost({ id }: NodeRef): boolean {
    return hostsServer(this.quorums, id);
  }

  soundOn({ id }: NodeRef): System[] {
    return this.quorums.filter((quorum) => isSound(serverOn(quorum, id))).map((quorum) => quorum.system);
  }

  /** Leadership moves, so it is read again for as long as a server is still to go. */
  async refresh(finished: ReadonlySet<string>): Promise<void> {
    const hosts = this.quorums.flatMap(({ servers }) => servers.flatMap((server) => server.nodeId ?? []));
    if (hosts.some((id) => !finished.has(id))) await this.read();
  }

  /** Halts the run if the server on a node cannot be spared, and that does not change. */
  async awaitSpared(node: NodeRef, waits: Waits): Promise<void> {
    const { terms, clock } = this.use;
    if (!this.isHost(node)) return;
    // Two that failed, and are tried again, are both out already.
    await waits.until({ subject: node.name, everyMs: POLL_MS, quiet: true }, () => this.claim(node));
    const deadline = clock.now() + Math.min(terms.policy.deadline, LONGEST_WAIT_MS);
    const late = await waits.until(
      { subject: node.name, everyMs: POLL_MS, deadline },
      async () =>
        this.leftAtWork(node) ??
        (await this.read())
          .map((quorum) => whyNotSpared(quorum, node.id, this.mostVoters.get(quorum.system)))
          .find(Boolean),
    );
    if (late) throw new Problem([noQuorum(node.name, `${node.name} may not go: ${late}`)]);
  }

  /** A run whose process has died may have left a script that has yet to take its server down. */
  private leftAtWork(node: NodeRef): string | undefined {
    const { journal, records } = this.use;
    if (records.of(node)?.state === 'running') return undefined;
    const hosts = this.quorums.flatMap(({ servers }) => servers.flatMap(({ nodeId }) => nodeId ?? []));
    for (const run of journal.runs().filter((each) => each !== records)) {
      const host = hosts.map((id) => run.nodes.get(id)).find((record) => record?.state === 'running');
      if (host && host.id !== node.id)
        return `the run ${run.name} has left the server on ${host.name} in the middle of its job`;
    }
    return undefined;
  }

  private claim(node: NodeRef): string | undefined {
    const { records } = this.use;
    const isAway = (record: NodeRecord): boolean =>
      record.state === 'running' || isComingBack(record) || (record.id === this.allowed && record.state === 'out');
    const hosts = this.quorums.flatMap(({ servers }) =>
      servers.flatMap(({ nodeId }) => records.nodes.get(nodeId ?? '') ?? []),
    );
    const other = hosts.find((record) => record.id !== node.id && isAway(record));
    if (other && records.of(node)?.state !== 'running') return `the server on ${other.name} is having its turn`;
    this.allowed = node.id;
    return undefined;
  }

  /** What keeps a server that was a healthy voter from counting as one again. */
  async lack({ id, state, servers = [] }: NodeRecord): Promise<string | undefined> {
    if (servers.length === 0) return undefined;
    const now = this.use.clock.now();
    const quorums = (await this.read()).filter(({ system }) => servers.includes(system));
    const ailing = quorums.find((quorum) => !isSound(serverOn(quorum, id)));
    // One that an earlier process saw through has proved itself already.
    const since = this.soundSince.get(id) ?? (state === 'done' ? -Infinity : now);
    this.soundSince.set(id, ailing ? Infinity : Math.min(since, now));
    if (ailing) return `its ${ailing.system} server was a healthy voter before, and is not now`;
    const settleMs = quorums.every((quorum) => quorum.byAutopilot) ? SETTLE_MS.byAutopilot : SETTLE_MS.without;
    return now - since >= settleMs ? undefined : 'its server has yet to stay a healthy voter';
  }
}

export const LONGEST_SERVER_SETTLE_MS = SETTLE_MS.without;
