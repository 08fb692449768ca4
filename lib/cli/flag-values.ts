// From flags to the manifest's own fields, so that one schema judges both.
import { group as groupBy } from 'd3-array';
import type { ZodType } from 'zod';
import type { NodeSelector } from '../manifest/props';
import { groupSchema } from '../manifest/selector';
import { didYouMean, validate } from '../manifest/validate';
import { badInput, Problem } from '../model/finding';

const LISTS = { name: 'names', id: 'ids', datacenter: 'datacenters', pool: 'nodePools', class: 'nodeClasses' };
const MATCH_KEYS = ['meta.KEY', 'attr.KEY', ...Object.keys(LISTS), 'version'];

/** What is no number stays text, for the schema to complain of. */
export const numeric = (text?: string): number | string | undefined =>
  /^-?\d+$/.test(text ?? '') ? Number(text) : text;

/** Like `validate`, but the message names the flag where it would name the field. */
export function validateFlags<T>(schema: ZodType<T>, input: unknown, flagFor: (field: string) => string): T {
  try {
    return validate(schema, input, '');
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    throw new Problem(
      error.findings.map((finding) => {
        const complaint = finding.message.slice(`: ${finding.subject}`.length).trim();
        const subject = flagFor(finding.subject);
        return { ...finding, subject, message: `${subject} ${complaint}` };
      }),
    );
  }
}

export function pairsOf(flag: string, words: readonly string[] = []): [key: string, value: string][] {
  return words.map((word) => {
    const at = word.indexOf('=');
    if (at < 1) throw badInput(flag, `${flag} must be KEY=VALUE (got ${JSON.stringify(word)})`);
    return [word.slice(0, at), word.slice(at + 1)];
  });
}

/** Different keys must all match. Several values of one key mean any of them. */
export function selectorOf(matches: readonly string[]): NodeSelector {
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
  return validateFlags(groupSchema, selector, () => '--match');
}
