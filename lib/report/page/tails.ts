import { sum } from '../../model/collections';
import { clip } from '../../model/words';

const MOST_LINES = 200;
const LONGEST_LINE = 1000;
/** In characters, for all nodes together. */
const BUDGET = 1_000_000;
/** What holding a line costs besides its characters. */
const OVERHEAD = 16;

export interface Tail {
  readonly lines: readonly string[];
  /** How many lines came before these. */
  readonly dropped: number;
}

interface Kept {
  readonly lines: string[];
  dropped: number;
  kind: 'failed' | 'running' | 'passed';
}

const costOf = (line: string): number => line.length + OVERHEAD;

/** The end of each node's log. When there is too much, the nodes that passed give up lines first, and failed ones last. */
export class Tails {
  private readonly tails = new Map<string, Kept>();
  private readonly most = { failed: MOST_LINES, running: MOST_LINES, passed: MOST_LINES };
  private readonly cost = { failed: 0, running: 0, passed: 0 };

  of(id: string): Tail | undefined {
    return this.tails.get(id);
  }

  add(id: string, text: string): void {
    const tail = this.tails.get(id) ?? { lines: [], dropped: 0, kind: 'running' };
    const line = clip(text, LONGEST_LINE);
    this.tails.set(id, tail);
    tail.lines.push(line);
    this.cost[tail.kind] += costOf(line);
    this.fit(tail);
  }

  end(id: string, kind: 'failed' | 'passed'): void {
    const tail = this.tails.get(id);
    if (!tail) return;
    const cost = sum(tail.lines, costOf);
    this.cost[tail.kind] -= cost;
    this.cost[kind] += cost;
    tail.kind = kind;
    this.fit(tail);
  }

  /** Each kind has a budget of its own, so that many chatty nodes that pass cannot push out the log of one that fails. */
  private fit(tail: Kept): void {
    const { kind } = tail;
    this.trim(tail);
    while (this.cost[kind] > BUDGET) {
      this.most[kind] = Math.floor(this.most[kind] / 2);
      for (const each of this.tails.values()) this.trim(each);
    }
  }

  private trim(tail: Kept): void {
    const dropped = tail.lines.splice(0, tail.lines.length - this.most[tail.kind]);
    tail.dropped += dropped.length;
    this.cost[tail.kind] -= sum(dropped, costOf);
  }
}
