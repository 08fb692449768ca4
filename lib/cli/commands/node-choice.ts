// The ways to tell `drain` and `exec` their nodes.
import { group as groupBy } from 'd3-array';
import { nodeGroupSchema, type Selector } from '../../manifest/selector';
import { didYouMean } from '../../manifest/validate';
import { badInput, type Finding } from '../../model/finding';
import { pairsOf, validateFlags } from '../flag-values';
import type { Output } from '../output';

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

/** For a warning about `--match`, where no plan shows it. */
export const noticeOf =
  (output: Pick<Output, 'notice'>) =>
  ({ message, details = [] }: Finding): void =>
    output.notice(`warning: ${[message, ...details].join('; ')}`);

const LISTS = { name: 'names', id: 'ids', datacenter: 'datacenters', pool: 'nodePools', class: 'nodeClasses' };
const MATCH_KEYS = ['meta.KEY', 'attr.KEY', ...Object.keys(LISTS), 'version'];

/** Different keys must all match. Several values of one key mean any of them. */
export function selectorOf(matches: readonly string[]): Selector {
  const selector: Record<string, unknown> = {};
  for (const [key, pairs] of groupBy(pairsOf('--match', matches), ([key]) => key)) {
    const values = pairs.map(([, value]) => value);
    // An unset variable in `version=$OLD` would otherwise match every node.
    if (values.includes('')) throw badInput('--match', `--match ${key}= needs a value`);
    const [, map, entry = ''] = /^(meta|attr)\.(.*[^!])$/.exec(key) ?? [];
    if (map) {
      const field = map === 'meta' ? 'meta' : 'attributes';
      selector[field] = { ...(selector[field] as object), [entry]: values };
    } else if (key === 'version') selector.nomadVersion = values.join(' || ');
    else if (Object.hasOwn(LISTS, key)) selector[LISTS[key as keyof typeof LISTS]] = values;
    else {
      const meant = didYouMean(key, MATCH_KEYS);
      const remedy = meant ? `did you mean ${meant}?` : `the keys are ${MATCH_KEYS.join(', ')}`;
      throw badInput('--match', `--match cannot select by ${JSON.stringify(key)}`, remedy);
    }
  }
  return validateFlags(nodeGroupSchema, selector, () => '--match');
}
