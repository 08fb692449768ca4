import type { ZodType } from 'zod';
import type { Variables } from '../clients/variables';
import { eachAtOnce } from '../model/async';
import type { Batching } from '../model/batching';
import type { NodeRef } from '../model/cluster';
import { digest, slug } from '../model/digest';
import type { Outputs } from '../model/history';
import { blankRecord, inStepWithHold, isBlank, type NodeRecord } from '../model/node-record';
import type {
  Actor,
  Approval,
  Beginning,
  Bunching,
  DiskRecord,
  CopyRecord,
  GapTally,
  Handed,
  HealthTarget,
  Progress,
  RunRecord,
  Served,
  StayRecord,
  SurgeRecord,
} from '../model/progress';
import type { Signature } from '../model/who';
import {
  abortRecord,
  actorRecord,
  approvalRecord,
  beginningRecord,
  bunchingRecord,
  decode,
  diskRecord,
  encode,
  encodeNode,
  gapRecord,
  handedRecord,
  marksRecord,
  nodeRecord,
  runRecord,
  signature,
  stayRecord,
  surgeRecord,
  targetRecord,
} from './formats';
import { Pages } from './pages';

/** It may be called again with what another process has stored meanwhile, and may throw to refuse that. */
export type NodeUpdate = (record: NodeRecord) => NodeRecord;

type TargetRef = Omit<HealthTarget, 'healthy' | 'version'>;

export const folderOf = (name: string): string => `runs/${slug(name)}`;

const NODE_PREFIX = 'node:';
const OUTPUTS_PREFIX = 'outputs:';
const MARKS_PREFIX = 'marks:';
const TARGET_PREFIX = 'target:';
const targetKey = ({ job, group, scope }: TargetRef): string => TARGET_PREFIX + digest([job, group, scope]);
const nameOf = ({ job, group, scope = '' }: TargetRef): string => `${scope}\n${job}\n${group}`;
const gapKey = ({ job, group, scope }: TargetRef): string =>
  `gaps:${digest(scope ? [job, group, scope] : [job, group])}`;
const bunchingKey = ({ job, group, scope }: TargetRef): string => `bunching:${digest([job, group, scope])}`;
const approvalKey = ({ work, after }: Approval): string => `approval:${digest(work, 8)}:${after}`;
const surgeKey = (job: string): string => `surge:${digest(job)}`;

const stayKey = ({ job, group, node }: CopyRecord): string => `stay:${digest([job, group, node])}`;
const diskKey = ({ allocation }: DiskRecord): string => `disk:${allocation}`;

const keep = <T>(map: Map<string, T>, id: string, value: T | undefined): void =>
  void (value ? map.set(id, value) : map.delete(id));

/** One name's records. A change shows here at once; its promise resolves when it would survive a crash. */
export class RunRecords implements Progress {
  run?: RunRecord;
  abort?: Progress['abort'];
  pause?: Signature;
  beginning?: Beginning;
  actor?: Actor;
  handed?: Handed;
  readonly approvals = new Map<string, Approval>();
  readonly bunchings = new Map<string, Bunching>();
  readonly nodes = new Map<string, NodeRecord>();
  readonly targets = new Map<string, HealthTarget>();
  readonly surges = new Map<string, SurgeRecord>();
  readonly stays = new Map<string, StayRecord>();
  readonly disks = new Map<string, DiskRecord>();
  readonly gapTallies = new Map<string, GapTally>();
  /** Lists of system jobs that are too long for a node's record, by their digest. */
  readonly marks = new Map<string, readonly string[]>();
  readonly pages: Pages;
  /** Adds what is only shown to people to a change of a node's record, so that it costs no write of its own. */
  rider?: (next: NodeRecord, before: NodeRecord) => NodeRecord;
  /** By node: the start of the turn, and then its `KEY=VALUE` lines. As JSON they might not fit an entry. */
  private readonly outputs = new Map<string, string>();
  /** A stored key is a digest, which is too costly for each look-up. */
  private readonly targetNames = new Map<string, string>();
  /** What each of `nodes` was decoded from, so that an update need not decode it again. */
  private readonly nodeTexts = new Map<string, string>();

  constructor(
    readonly name: string,
    variables: Variables,
    batching: Batching,
  ) {
    const place = { folder: folderOf(name), name };
    this.pages = new Pages(variables, batching, place, (key, value) => this.take(key, value));
  }

  of({ id }: NodeRef): NodeRecord | undefined {
    return this.nodes.get(id);
  }

  /** A record with nothing left to remember is removed. */
  update(node: NodeRef, update: NodeUpdate): Promise<void> {
    const key = NODE_PREFIX + node.id;
    return this.pages.update(key, (json) => {
      const known = json === this.nodeTexts.get(node.id) ? this.of(node) : this.decode(nodeRecord, key, json);
      const before = known ?? blankRecord(node);
      const next = inStepWithHold(update(before));
      if (isBlank(next)) return undefined;
      const plain = encodeNode(next);
      const ridden = plain === json ? next : (this.rider?.(next, before) ?? next);
      return ridden === next ? plain : encodeNode(ridden);
    });
  }

  forget(node: NodeRef): Promise<void> {
    return this.update(node, blankRecord);
  }

  /** Those of the turn that its record tells of, until the history has them. */
  outputsOf({ id, startedAt }: NodeRecord): Outputs | undefined {
    const [turn, ...lines] = this.outputs.get(id)?.split('\n') ?? [];
    if (turn !== String(startedAt)) return undefined;
    return Object.fromEntries(lines.map((line) => [line.split('=', 1)[0] ?? '', line.slice(line.indexOf('=') + 1)]));
  }

  /** In place of those that its turn had. They must be free of secrets, and at most 1 KiB as `KEY=VALUE` lines. */
  setOutputs(node: NodeRef, outputs: Outputs = {}): Promise<void> {
    const lines = Object.entries(outputs).map(([key, value]) => `${key}=${value}`);
    const text = lines.length > 0 ? [String(this.of(node)?.startedAt), ...lines].join('\n') : undefined;
    return this.pages.update(OUTPUTS_PREFIX + node.id, () => text);
  }

  setRun(run: RunRecord): Promise<void> {
    return this.put('run', run);
  }

  /** Does nothing if no run is recorded. */
  updateRun(update: (run: RunRecord) => RunRecord): Promise<void> {
    return this.pages.update('run', (json) => {
      const run = this.decode(runRecord, 'run', json);
      return run && encode(update(run));
    });
  }

  setAbort(abort: Progress['abort']): Promise<void> {
    return this.put('abort', abort);
  }

  setPause(pause: Signature | undefined): Promise<void> {
    return this.put('pause', pause);
  }

  setActor(actor: Actor): Promise<void> {
    return this.put('actor', actor);
  }

  setHanded(handed: Handed | undefined): Promise<void> {
    return this.put('handed', handed);
  }

  /** A person has seen to a halt, so a controller may go on. */
  clearHalt(): Promise<void> {
    return this.updateRun((run) => ({ ...run, mayGoOn: run.status === 'halted' || run.mayGoOn, halting: undefined }));
  }

  setBeginning(beginning: Beginning): Promise<void> {
    return this.put('beginning', beginning);
  }

  /** One that has been given stays as it is. */
  setApproval(approval: Approval): Promise<void> {
    const key = approvalKey(approval);
    return this.pages.update(key, (json) =>
      this.decode(approvalRecord, key, json)?.given && !approval.spentOn ? json : encode(approval),
    );
  }

  async clearApprovals(which: (approval: Approval) => boolean): Promise<void> {
    await eachAtOnce([...this.approvals.values()].filter(which), (approval) =>
      this.put(approvalKey(approval), undefined),
    );
  }

  bunchingOf(group: TargetRef): Bunching | undefined {
    return this.bunchings.get(bunchingKey(group));
  }

  setBunching(bunching: Bunching): Promise<void> {
    return this.put(bunchingKey(bunching), bunching);
  }

  async clearBunchings(scope: string | undefined): Promise<void> {
    const own = [...this.bunchings].filter(([, bunching]) => bunching.scope === scope);
    await eachAtOnce(own, ([key]) => this.put(key, undefined));
  }

  target(of: TargetRef): HealthTarget | undefined {
    return this.targets.get(nameOf(of));
  }

  /** Never lowers one that is recorded. */
  raiseTarget(target: HealthTarget): Promise<void> {
    const key = targetKey(target);
    return this.pages.update(key, (json) =>
      (this.decode(targetRecord, key, json)?.healthy ?? -1) >= target.healthy ? json : encode(target),
    );
  }

  setServed(target: TargetRef, served: Served | undefined): Promise<void> {
    const { job, group, scope } = target;
    return this.put(targetKey(target), { job, group, scope, healthy: 0, served });
  }

  setMarks(id: string, marks: readonly string[] | undefined): Promise<void> {
    return this.put(MARKS_PREFIX + id, marks);
  }

  clearTarget(target: TargetRef): Promise<void> {
    return this.put(targetKey(target), undefined);
  }

  setSurge(surge: SurgeRecord): Promise<void> {
    return this.put(surgeKey(surge.job), surge);
  }

  clearSurge({ job }: SurgeRecord): Promise<void> {
    return this.put(surgeKey(job), undefined);
  }

  stayOf(copy: CopyRecord): StayRecord | undefined {
    return this.stays.get(stayKey(copy));
  }

  setStay(stay: StayRecord): Promise<void> {
    return this.put(stayKey(stay), stay);
  }

  clearStay(stay: StayRecord): Promise<void> {
    return this.put(stayKey(stay), undefined);
  }

  setDisk(disk: DiskRecord): Promise<void> {
    return this.put(diskKey(disk), disk);
  }

  async clearDisks(which: (disk: DiskRecord) => boolean): Promise<void> {
    await eachAtOnce([...this.disks.values()].filter(which), (disk) => this.put(diskKey(disk), undefined));
  }

  gapTallyOf(group: TargetRef): GapTally | undefined {
    return this.gapTallies.get(gapKey(group));
  }

  setGapTally(tally: GapTally): Promise<void> {
    return this.put(gapKey(tally), tally);
  }

  async clearGapTallies(scope: string | undefined): Promise<void> {
    const own = [...this.gapTallies].filter(([, tally]) => tally.scope === scope);
    await eachAtOnce(own, ([key]) => this.put(key, undefined));
  }

  private put(key: string, record: object | undefined): Promise<void> {
    return this.pages.update(key, () => record && encode(record));
  }

  private decode<T>(schema: ZodType<T>, key: string, json: string | undefined): T | undefined {
    return json === undefined ? undefined : decode(schema, json, `${key} of ${this.pages.folder}`);
  }

  private takeNode(key: string, json: string | undefined): void {
    const id = key.slice(NODE_PREFIX.length);
    keep(this.nodes, id, this.decode(nodeRecord, key, json));
    keep(this.nodeTexts, id, json);
  }

  private takeTarget(key: string, target: HealthTarget | undefined): void {
    this.targets.delete(this.targetNames.get(key) ?? '');
    this.targetNames.delete(key);
    if (!target) return;
    this.targets.set(nameOf(target), target);
    this.targetNames.set(key, nameOf(target));
  }

  private take(key: string, json: string | undefined): void {
    if (key === 'run') this.run = this.decode(runRecord, key, json);
    else if (key === 'abort') this.abort = this.decode(abortRecord, key, json);
    else if (key.startsWith(NODE_PREFIX)) this.takeNode(key, json);
    else if (key.startsWith(OUTPUTS_PREFIX)) keep(this.outputs, key.slice(OUTPUTS_PREFIX.length), json);
    else if (key.startsWith(TARGET_PREFIX)) this.takeTarget(key, this.decode(targetRecord, key, json));
    else if (key.startsWith(MARKS_PREFIX))
      keep(this.marks, key.slice(MARKS_PREFIX.length), this.decode(marksRecord, key, json));
    else if (key === 'pause') this.pause = this.decode(signature, key, json);
    else if (key === 'actor') this.actor = this.decode(actorRecord, key, json);
    else if (key === 'handed') this.handed = this.decode(handedRecord, key, json);
    else if (key === 'beginning') this.beginning = this.decode(beginningRecord, key, json);
    else if (key.startsWith('approval:')) keep(this.approvals, key, this.decode(approvalRecord, key, json));
    else if (key.startsWith('bunching:')) keep(this.bunchings, key, this.decode(bunchingRecord, key, json));
    else if (key.startsWith('gaps:')) keep(this.gapTallies, key, this.decode(gapRecord, key, json));
    else if (key.startsWith('stay:')) keep(this.stays, key, this.decode(stayRecord, key, json));
    else if (key.startsWith('disk:')) keep(this.disks, key, this.decode(diskRecord, key, json));
    else if (key.startsWith('surge:')) keep(this.surges, key, this.decode(surgeRecord, key, json));
  }
}
