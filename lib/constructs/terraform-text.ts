import { withNamedTokens } from '../manifest/named-tokens';
import { canonicalJson, digest } from '../model/digest';
import { PROMPTS, unicodeEscape } from '../model/escapes';

/** A longer value stalls Terraform's rendering of the difference. */
const LONGEST_SHOWN = 16 * 1024;

/** JSON that Terraform passes on unchanged: it finds no `${` or `%{` in it, and no Unicode to normalize. */
export function terraformJson(value: unknown): string {
  return canonicalJson(value).replace(/[$%](?=\{)|[\u007f-\uffff]/g, unicodeEscape);
}

/** A template for people to read in a plan, which shows JSON decoded. A token appears as `<its key>`. */
export function shownJson(template: unknown): string {
  const shown = JSON.stringify(withNamedTokens(template), (key, value: unknown) => {
    const length = key === '' || value === undefined ? 0 : JSON.stringify(value).length;
    return length > LONGEST_SHOWN ? `(${length} characters with digest ${digest(value)})` : value;
  });
  return terraformJson(JSON.parse(shown.replace(PROMPTS, (words) => words.replaceAll(' ', '\u00a0'))));
}

/** One text of a template, without its quotes. */
export const shownText = (template: unknown): string => shownJson(template).slice(1, -1);
