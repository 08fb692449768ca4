// The ways to tell `drain` and `exec` their nodes.
import { badInput } from '../../model/finding';

export interface ChoiceOptions {
  readonly self?: boolean;
  readonly all?: boolean;
  readonly match?: readonly string[];
}

/** `flags` are those that the command has, in words. */
export function checkOneChoice(words: readonly string[], { self, all, match }: ChoiceOptions, flags: string): void {
  const ways = Object.entries({ NODE: words.length > 0, '--self': self, '--all': all, '--match': match }).flatMap(
    ([way, given]) => (given ? [way] : []),
  );
  if (ways.length === 1) return;
  const message = ways.length > 0 ? `${ways.join(' and ')} cannot go together` : 'no nodes are given';
  throw badInput('NODE', message, `name the nodes, or give one of ${flags}`);
}
