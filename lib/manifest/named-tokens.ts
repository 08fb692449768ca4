import { mapPlaceholders } from './placeholders';

/** A template for people to read, in which each token appears as `<its key>`. */
export function withNamedTokens(template: unknown): unknown {
  return mapPlaceholders(template, (placeholder) => {
    const parts = '$text' in placeholder ? placeholder.$text : [placeholder];
    return parts.map((part) => (typeof part === 'string' ? part : `<${part.$token}>`)).join('');
  });
}
