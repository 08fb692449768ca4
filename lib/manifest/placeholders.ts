// A manifest in a stack is a template: Terraform supplies the values of its tokens, each under a key of its own.
import { isRecord } from '../model/collections';
import { badInput } from '../model/finding';

interface TokenPlaceholder {
  readonly $token: string;
}

export type Placeholder = TokenPlaceholder | { readonly $text: readonly (string | TokenPlaceholder)[] };

export const isPlaceholder = (value: unknown): value is Placeholder =>
  isRecord(value) && (typeof value.$token === 'string' || Array.isArray(value.$text));

export function mapPlaceholders(template: unknown, replace: (placeholder: Placeholder) => unknown): unknown {
  const map = (value: unknown): unknown => {
    if (isPlaceholder(value)) return replace(value);
    if (Array.isArray(value)) return value.map(map);
    return isRecord(value) ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, map(item)])) : value;
  };
  return map(template);
}

/** The keys of the tokens that a template needs. */
export function tokenKeys(template: unknown): string[] {
  const keys: string[] = [];
  mapPlaceholders(template, (placeholder) => {
    const parts = '$text' in placeholder ? placeholder.$text : [placeholder];
    for (const part of parts) if (typeof part !== 'string') keys.push(part.$token);
  });
  return keys;
}

/** `valueOf` gives the JSON of the token with that key. */
export function fillPlaceholders(template: unknown, valueOf: (key: string) => string): unknown {
  const inText = ({ $token }: TokenPlaceholder): string => {
    const value: unknown = JSON.parse(valueOf($token));
    if (typeof value === 'string' || typeof value === 'number') return String(value);
    // Taken as empty, it would turn `rm -r /data/NAME` into another command.
    throw badInput(
      $token,
      `${$token} is a Terraform value inside text, and must not be null`,
      'give it a value or a default',
    );
  };
  return mapPlaceholders(template, (placeholder) => {
    if ('$text' in placeholder) return placeholder.$text.map((p) => (typeof p === 'string' ? p : inText(p))).join('');
    // Terraform's null means "not set".
    return (JSON.parse(valueOf(placeholder.$token)) as unknown) ?? undefined;
  });
}
