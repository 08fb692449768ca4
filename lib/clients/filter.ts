/**
 * A string literal of Nomad's filter language. That language cannot escape a quote with a backslash, and reads a
 * leading slash as a selector, so every byte that is not plain becomes a hex escape.
 */
export function literal(text: string): string {
  const escape = (run: string): string => Buffer.from(run).toString('hex').replace(/../g, '\\x$&');
  return `"${text.replace(/[^A-Za-z0-9_.: -]+/g, escape)}"`;
}

export type NodeMap = 'Meta' | 'Attributes';

/** Tests for the key first, since older versions fail on a node that lacks it. */
export function hasValue(map: NodeMap, key: string, values: readonly string[]): string {
  const any = values.map((value) => `${map}[${literal(key)}] == ${literal(value)}`).join(' or ');
  return `${hasKey(map, key)} and (${any})`;
}

export const hasKey = (map: NodeMap, key: string): string => `${literal(key)} in ${map}`;
