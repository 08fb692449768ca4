// A module hands over its variables as they were written. They are the props of a manifest, in snake case.
import { inlineFiles } from '../../manifest/job-files';
import { findingOf, Invalid } from '../../manifest/validate';
import { isRecord } from '../../model/collections';
import { badInput, findingsOf, type Finding } from '../../model/finding';

/** The keys inside these props are the user's own. */
const VERBATIM = new Set(['meta', 'attributes', 'env', 'variables', 'jobspec']);

/** A name in camel case, or a quoted value, which must be shown as it was given. */
const NAME_OR_VALUE = /"[^"]*"|\S*\/\S*|\b[a-z]+(?:[A-Z][a-z]+)+\b/g;

export const camelCase = (name: string): string => name.replace(/_([a-z])/g, (_, first: string) => first.toUpperCase());
export const snakeCase = (name: string): string => name.replace(/[A-Z]/g, (first) => `_${first.toLowerCase()}`);

/** Files that the job names are read from where Terraform runs. */
export function propsOfVariables(variables: unknown): unknown {
  const props = renamed(variables, []);
  return isRecord(props) && props.job ? { ...props, job: inlineFiles(props.job, '.') } : props;
}

function renamed(value: unknown, path: readonly string[]): unknown {
  if (Array.isArray(value)) return value.map((item, i) => renamed(item, [...path, String(i)]));
  if (!isRecord(value)) return value;
  // Terraform's null means "not set".
  const given = Object.entries(value).filter(([, item]) => item !== null);
  return Object.fromEntries(
    given.map(([key, item]) => {
      if (key !== snakeCase(key)) {
        const field = [...path, key].join('.');
        throw badInput(field, `"${field}" is not a known option`, 'write it in snake case, as in max_unavailable');
      }
      return [camelCase(key), VERBATIM.has(key) ? item : renamed(item, [...path, key])];
    }),
  );
}

const respell = (text: string): string =>
  text.replace(NAME_OR_VALUE, (word) => (/^\w+$/.test(word) ? snakeCase(word) : word));

/** What is wrong with the props, with their names as a module spells them. */
export function inSnakeCase(error: unknown): Finding[] {
  const findings =
    error instanceof Invalid
      ? error.complaints.map((each) =>
          findingOf({ ...each, field: respell(each.field), fault: respell(each.fault) }, error.where),
        )
      : findingsOf(error).map((each) => ({ ...each, message: respell(each.message) }));
  return findings.map((each) => ({ ...each, remedy: each.remedy && respell(each.remedy) }));
}
