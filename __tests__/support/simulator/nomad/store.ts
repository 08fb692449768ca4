import { addSize, type JobSpec } from '../spec';
import {
  hasEnded,
  isOpen,
  type Alloc,
  type Deployment,
  type Evaluation,
  type Job,
  type Node,
  type Variable,
} from '../state';
import { renderEvent } from './render';

export type Changed = Node | Alloc | Deployment | Evaluation | { readonly kind: 'job'; readonly spec: JobSpec };

/** Nomad keeps this many Raft entries for subscribers that come late. Older ones are skipped without a word. */
const EVENT_BUFFER = 100;

/** The servers' state, its indexes, and the events that its changes give. */
export class Store {
  index = 10;
  nodesIndex = 10;
  allocsIndex = 10;
  namespacesIndex = 1;
  /** Here a job brings its own into being. */
  readonly namespaces = new Set(['default']);
  readonly nodes = new Map<string, Node>();
  readonly jobs = new Map<string, Job>();
  readonly allocs = new Map<string, Alloc>();
  readonly deployments = new Map<string, Deployment>();
  readonly evaluations = new Map<string, Evaluation>();
  readonly variables = new Map<string, Variable>();
  /** In order of creation, collected ones included. */
  readonly allocList: Alloc[] = [];
  /** Ready and eligible, in no order. */
  readonly open: Node[] = [];
  readonly draining = new Set<Node>();
  readonly systemJobs = new Set<Job>();
  readonly blocked = new Set<Job>();
  readonly subscribers = new Set<(line: string) => void>();
  /** While a large cluster is being set up, nobody listens. */
  quiet = false;
  private readonly openAt = new Map<Node, number>();
  private readonly buffer: { index: number; line: string }[] = [];

  /** One Raft entry. Without a type it gives no events, as some entries do not. */
  commit(type: string | undefined, changed: readonly Changed[]): number {
    for (const item of changed) if (item.kind === 'job') this.addNamespace(item.spec.Namespace);
    const index = ++this.index;
    for (const item of changed) {
      if (item.kind === 'job') item.spec.ModifyIndex = index;
      else {
        item.createIndex ||= index;
        item.modifyIndex = index;
      }
      if (item.kind === 'node') this.fileNode(item);
      else if (item.kind === 'alloc') this.fileAlloc(item);
      else if (item.kind === 'deployment') this.deployments.set(item.id, item);
      else if (item.kind === 'evaluation') this.evaluations.set(item.id, item);
    }
    if (type && changed.length > 0 && !this.quiet) {
      const line = JSON.stringify({ Index: index, Events: changed.map((item) => renderEvent(type, index, item)) });
      if (this.buffer.push({ index, line }) > EVENT_BUFFER) this.buffer.shift();
      for (const send of this.subscribers) send(line);
    }
    return index;
  }

  addNamespace(name: string): void {
    if (!this.namespaces.has(name)) this.namespacesIndex = ++this.index;
    this.namespaces.add(name);
  }

  /** What a new subscriber gets first: from the closest entry that is still there. */
  backlog(index: number): string[] {
    if (index === 0) return this.buffer.map((entry) => entry.line);
    const from = this.buffer.findIndex((entry) => entry.index >= index);
    return this.buffer.slice(from).map((entry) => entry.line);
  }

  /** Deleting an allocation gives no event. */
  forget(alloc: Alloc): void {
    alloc.collected = true;
    this.allocsIndex = ++this.index;
    this.allocs.delete(alloc.id);
    for (const set of [alloc.job.allocs, alloc.node.allocs]) set.delete(alloc);
    this.setLive(alloc, false);
  }

  private fileAlloc(alloc: Alloc): void {
    this.allocsIndex = this.index;
    if (!this.allocs.has(alloc.id)) {
      this.allocs.set(alloc.id, alloc);
      alloc.serial = this.allocList.push(alloc);
      alloc.job.allocs.add(alloc);
      alloc.node.allocs.add(alloc);
    }
    this.setLive(alloc, !hasEnded(alloc));
  }

  private setLive(alloc: Alloc, isLive: boolean): void {
    const { live, used } = alloc.node;
    if (live.has(alloc) !== isLive) addSize(used, alloc.group, isLive ? 1 : -1);
    if (isLive) live.add(alloc);
    else live.delete(alloc);
  }

  private fileNode(node: Node): void {
    this.nodesIndex = this.index;
    if (node.purged) this.nodes.delete(node.id);
    else this.nodes.set(node.id, node);
    if (node.drain && !node.purged) this.draining.add(node);
    else this.draining.delete(node);

    const at = this.openAt.get(node);
    if (isOpen(node) && at === undefined) this.openAt.set(node, this.open.push(node) - 1);
    if (!isOpen(node) && at !== undefined) {
      const last = this.open.pop()!;
      if (last !== node) this.openAt.set((this.open[at] = last), at);
      this.openAt.delete(node);
    }
  }
}
