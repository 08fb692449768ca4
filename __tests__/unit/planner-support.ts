import { Mirror } from '../../lib/cluster/mirror';
import { fromFlat } from '../../lib/journal/migrations';
import { digestsOf } from '../../lib/manifest/identity';
import { parseManifest } from '../../lib/manifest/manifest';
import type { Allocation, Group, Job, Node } from '../../lib/model/cluster';
import type { NodeRecord } from '../../lib/model/node-record';
import type { OtherHold, RunRecord } from '../../lib/model/progress';
import type { FlatRecord } from '../../lib/model/status';
import { draftWaves } from '../../lib/planner/draft';
import { planOf } from '../../lib/planner/plan';
import type { Situation } from '../../lib/planner/situation';
import { triage } from '../../lib/planner/triage';

/** A cluster whose nodes have their names for IDs. */
export class Fleet extends Mirror {
  readonly records = new Map<string, NodeRecord>();
  readonly claims = new Map<string, OtherHold[]>();
  run?: RunRecord;
  private index = 0;

  constructor(names: string) {
    super();
    for (const name of names.split(' ')) this.node(name);
  }

  node(id: string, fields: Partial<Node> = {}): this {
    const open = { status: 'ready', eligible: true, draining: false, drainHasDeadline: false };
    const place = {
      address: id,
      datacenter: 'dc1',
      pool: 'default',
      nodeClass: '',
      version: '1.11.3',
      drivers: ['raw_exec'],
    };
    const indexes = { createIndex: 1, modifyIndex: ++this.index };
    this.putNode({ id, name: id, cpu: 4000, memory: 1000, ...open, ...place, ...indexes, ...fields }, 'read');
    return this;
  }

  /** One allocation on each of the nodes named in `on`. */
  deploy(
    jobId: string,
    on: string,
    options: { memory?: number; job?: Partial<Job>; group?: Partial<Group> } = {},
  ): this {
    const nodes = on.split(' ');
    const ref = { namespace: options.job?.namespace ?? 'default', jobId };
    const key = `${ref.namespace}/${jobId}`;
    const plain = {
      needsOwnDryRun: false,
      singleWriterVolume: false,
      csiPlugin: false,
      manualHealth: false,
      inConsul: false,
      ignoredChecks: [],
    };
    const group = {
      name: 'main',
      count: nodes.length,
      maxParallel: 1,
      checks: { nomad: false, consul: false },
      ...plain,
      ...options.group,
    };
    const job = {
      ...ref,
      key,
      type: 'service',
      stopped: false,
      version: 0,
      specIndex: 1,
      pool: 'default',
      datacenters: ['*'],
      groups: [group],
      ...options.job,
    };
    this.putJob(job);
    for (const nodeId of nodes) {
      const index = ++this.index;
      const running = { wanted: true, leaving: false, clientStatus: 'running', canary: false, restarting: false };
      const size = { cpu: 100, memory: options.memory ?? 100 };
      this.hear({
        id: `a${index}`,
        ...ref,
        job: key,
        jobType: job.type,
        group: 'main',
        nodeId,
        ...running,
        ...size,
        createIndex: index,
        modifyIndex: index,
      });
    }
    return this;
  }

  hear(allocation: Allocation, source: 'read' | 'list' = 'read'): void {
    this.putAllocation(allocation, source);
  }

  recorded(id: string, record: Partial<FlatRecord>): this {
    this.records.set(id, fromFlat({ id, name: id, state: 'pending', ...record }));
    return record.hold ? this.node(id, { eligible: false }) : this;
  }

  situation(input: object = {}, select?: string, more: Partial<Situation> = {}): Situation {
    const manifest = manifestOf(input);
    return {
      manifest,
      digests: digestsOf(manifest),
      snapshot: this,
      matched: (select?.split(' ') ?? [...this.nodes.keys()]).map((id) => ({ id, name: this.nodes.get(id)!.name })),
      progress: { run: this.run, nodes: this.records },
      holdsOn: (id) => this.claims.get(id) ?? [],
      topology: new Map(),
      inConsulMaintenance: new Map(),
      quorums: [],
      adhoc: false,
      outOfTurn: false,
      ...more,
    };
  }

  plan(...args: Parameters<Fleet['situation']>) {
    const situation = this.situation(...args);
    const sorted = triage(situation);
    const plan = planOf(situation, sorted, draftWaves(situation, sorted), { findings: [] });
    return {
      ...plan,
      lineup: plan.waves.map((wave) => wave.nodes.map((node) => node.name).join(' ')),
      codes: plan.findings.map((finding) => finding.code),
    };
  }
}

export function manifestOf(input: object = {}) {
  const job = 'kind' in input ? {} : { kind: 'maintenance', job: { script: 'true' }, revision: '1' };
  return parseManifest({ version: 1, name: 'run', nodes: { all: true }, ...job, ...input }, 'test');
}

export const WORK = digestsOf(manifestOf());
