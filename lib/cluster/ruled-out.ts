// Node lists carry no meta and no attributes, so Nomad's filter says which nodes a constraint on them rules out.
import { hasKey, hasValue } from '../clients/filter';
import type { Nomad } from '../clients/nomad';
import type { NodeRule } from '../model/cluster';

/** Of the nodes in `ids`, those that surely fail the rule. Most operands can be judged only for a key that is not set. */
export async function ruledOutBy(nomad: Nomad, rule: NodeRule, ids: readonly string[]): Promise<Set<string>> {
  const { target, operand, value } = rule;
  const [, kind, key] = /^\$\{(meta|attr)\.(.+)\}$/.exec(target) ?? [];
  if (!key || value.includes('${')) return new Set();
  const map = kind === 'meta' ? 'Meta' : 'Attributes';
  const byValue = ['=', '==', 'is', '!=', 'not'].includes(operand);
  const negated = ['!=', 'not', 'is_not_set'].includes(operand);
  const matching = new Set(await nomad.nodeIds(byValue ? hasValue(map, key, [value]) : hasKey(map, key)));
  return new Set(ids.filter((id) => matching.has(id) === negated));
}
