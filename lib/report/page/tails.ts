import { sum } from 'd3-array';
import { clip } from '../../model/words';

const MOST_LINES = 200;
const LONGEST_LINE = 1000;
/** In characters. Each kind has its own, so that chatty nodes that pass cannot push out the log of one that fails. */
const BUDGET = 1_000_000;
/** What holding a line costs besides its characters. */
const OVERHEAD = 16;
/** A shorter log would not explain a failure. So when very many nodes fail, only the first ones keep theirs. */
const LEAST_LINES = { failed: 25, running: 0, passed: 0 };
type Kind = keyof typeof LEAST_LINES;

export interface Tail {
  readonly lines: readonly string[];
  /** How many lines came before these. */
  readonly dropped: number;
}

interface Kept {
  lines: string[];
  dropped: number;
  kind: Kind;
}

const costOf = (line: string): number => line.length + OVERHEAD;

/** The end of each node's log. The more there is in all, the shorter each becomes. */
export class Tails {
  private readonly tails = new Map<string, Kept>();
  private readonly most = { failed: MOST_LINES, running: MOST_LINES, passed: MOST_LINES };
  private readonly cost = { failed: 0, running: 0, passed: 0 };

  of(id: string): Tail | undefined {
    return this.tails.get(id);
  }

  add(id: string, text: string): void {
    const tail = this.tail(id);
    const line = clip(text, LONGEST_LINE);
    tail.lines.push(line);
    this.cost[tail.kind] += costOf(line);
    this.fit(tail);
  }

  /** `log` is the end that the node's result brings. It is used if less than that has been kept. */
  end(id: string, kind: 'failed' | 'passed', log: readonly string[]): void {
    if (log.length === 0 && !this.tails.has(id)) return;
    const tail = this.tail(id);
    this.cost[tail.kind] -= sum(tail.lines, costOf);
    if (log.length > tail.lines.length) {
      tail.dropped = Math.max(0, tail.dropped + tail.lines.length - log.length);
      tail.lines = log.map((line) => clip(line, LONGEST_LINE));
    }
    tail.kind = kind;
    this.cost[kind] += sum(tail.lines, costOf);
    this.fit(tail);
  }

  private tail(id: string): Kept {
    const tail = this.tails.get(id) ?? { lines: [], dropped: 0, kind: 'running' };
    this.tails.set(id, tail);
    return tail;
  }

  private fit(tail: Kept): void {
    const { kind } = tail;
    this.trim(tail);
    while (this.cost[kind] > BUDGET && this.most[kind] > LEAST_LINES[kind]) {
      this.most[kind] = Math.floor(this.most[kind] / 2);
      for (const each of this.tails.values()) this.trim(each);
    }
    if (this.cost[kind] > BUDGET) this.trim(tail, 0);
  }

  private trim(tail: Kept, most = this.most[tail.kind]): void {
    const dropped = tail.lines.splice(0, tail.lines.length - most);
    tail.dropped += dropped.length;
    this.cost[tail.kind] -= sum(dropped, costOf);
  }
}
