// A manifest in a stack is a template: Terraform supplies the values of its tokens, each under a key of its own.
import { isRecord } from '../model/collections';

export type Placeholder = { readonly $token: string } | { readonly $text: readonly (string | Placeholder)[] };

export const isPlaceholder = (value: unknown): value is Placeholder =>
  isRecord(value) && (typeof value.$token === 'string' || Array.isArray(value.$text));

/** `valueOf` gives the JSON of the token with that key. */
export function fillPlaceholders(template: unknown, valueOf: (key: string) => string): unknown {
  const fill = (value: unknown): unknown => {
    if (isPlaceholder(value)) {
      if ('$text' in value) return value.$text.map(fill).join('');
      // Terraform's null means "not set".
      return (JSON.parse(valueOf(value.$token)) as unknown) ?? undefined;
    }
    if (Array.isArray(value)) return value.map(fill);
    return isRecord(value) ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, fill(item)])) : value;
  };
  return fill(template);
}
