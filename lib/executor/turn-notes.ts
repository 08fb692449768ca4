// The steps and moves of the turns in flight. They reach a node's record with its next change, and cost no write.
import type { View } from '../cluster/view';
import { turnSoFar } from '../journal/ended-turns';
import type { RunRecords } from '../journal/run-records';
import type { Clock } from '../model/clock';
import { isService, type NodeRef } from '../model/cluster';
import type { RunEvent } from '../model/events';
import type { PastTurn } from '../model/history';
import { isEmptying, isInFlight, type NodeRecord } from '../model/node-record';
import { packSteps, type Step, type StepMark, unpackSteps, withMark } from '../model/steps';

interface Notes {
  marks: readonly StepMark[];
  moves: number;
}

export class TurnNotes {
  /** Off nodes that were not in their turn, as by rebalancing. */
  otherMoves = 0;
  private readonly notes = new Map<string, Notes>();
  private readonly putBack = new Map<string, PastTurn>();
  /** Only a process that carries the run out knows the allocations. */
  private carriesOut = false;

  constructor(private readonly use: { records: RunRecords; view: View; clock: Clock }) {
    use.records.rider = this.addTo;
  }

  /** The copies that have left a node since its last record are the moves that a killed process did not store. */
  takeUp(own: readonly NodeRecord[]): void {
    this.carriesOut = true;
    for (const record of own.filter(isEmptying))
      this.of(record).moves += Math.max(0, (record.toMove ?? 0) - this.copiesOn(record));
  }

  hear(event: RunEvent): void {
    if (event.type === 'step') for (const node of event.nodes) this.mark(node, event.step);
    else if (event.type === 'rest') this.mark(event.node);
    else if (event.type === 'node') this.notes.delete(event.node.id);
  }

  /** For a step that begins with a write, so that this write has it. */
  mark(node: NodeRef, step?: Step): void {
    if (!this.carriesOut) return;
    const notes = this.of(node);
    notes.marks = withMark(notes.marks, [this.use.clock.date(), step]);
  }

  countMove(nodeId: string): void {
    if (isInFlight(this.use.records.nodes.get(nodeId))) this.of({ id: nodeId }).moves++;
    else this.otherMoves++;
  }

  movesOf(node: NodeRef): number {
    return this.of(node).moves;
  }

  /** The turns that moved work, and were then given up. No record tells of them. */
  takePutBack(): PastTurn[] {
    const turns = [...this.putBack.values()];
    this.putBack.clear();
    return turns;
  }

  private of({ id }: Pick<NodeRef, 'id'>): Notes {
    const known = this.notes.get(id);
    if (known) return known;
    const record = this.use.records.nodes.get(id);
    const { steps, moves = 0 } = record && isInFlight(record) ? record : {};
    const notes = { marks: unpackSteps(steps), moves };
    this.notes.set(id, notes);
    return notes;
  }

  private copiesOn({ id }: NodeRef): number {
    return this.use.view.allocationsOn(id).filter((each) => each.wanted && isService(each)).length;
  }

  private readonly addTo = (next: NodeRecord, before: NodeRecord): NodeRecord => {
    const endedAt = next.endedAt === before.endedAt ? undefined : next.endedAt;
    if (isInFlight(next) || endedAt !== undefined) return this.noted(next, endedAt);
    if (isInFlight(before)) this.notePutBack(this.noted(before));
    return next;
  };

  private noted(record: NodeRecord, endedAt?: number): NodeRecord {
    const notes = this.notes.get(record.id);
    if (!notes) return record;
    const marks = endedAt === undefined || notes.marks.length === 0 ? notes.marks : withMark(notes.marks, [endedAt]);
    const [steps, moves] = [packSteps(marks), notes.moves || record.moves];
    const toMove = (isEmptying(record) && this.carriesOut && this.copiesOn(record)) || undefined;
    const isKnown = steps === record.steps && moves === record.moves && toMove === record.toMove;
    return isKnown ? record : Object.assign({}, record, { steps, moves, toMove });
  }

  private notePutBack(record: NodeRecord): void {
    const { records, clock } = this.use;
    this.notes.delete(record.id);
    if (!record.moves) return;
    const { revision, beganAt } = records.run ?? {};
    const endedAt = clock.date();
    const turn = { ...turnSoFar(record, records, endedAt), endedAt, revision, beganAt, by: records.actor?.by };
    const message = 'it was put back before its turn had ended';
    this.putBack.set(`${record.id} ${record.startedAt}`, { ...turn, result: 'released', message });
  }
}
