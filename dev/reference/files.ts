// Everything that is made from the props' comments.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { camelCase, snakeCase } from '../../lib/cli/terraform/module-variables';
import { PROJECT_ROOT } from '../toolchain';
import { manifestJsonSchema } from './json-schema';
import { propsOf, type Row, rowsOf } from './props';

const read = (file: string): string => readFileSync(join(PROJECT_ROOT, file), 'utf8');

const defaultOf = ({ required, literal, otherwise = '' }: Row): string =>
  required ? 'required' : literal ? `\`${literal}\`` : otherwise;

/** Lined up as Prettier does it. */
function tableOf(kind: string, page: string): string {
  const props = propsOf(kind).filter(({ owner }) => owner !== 'RunProps' || kind === owner);
  const cells = rowsOf(props).map((row) => {
    const name = row.see ? `[\`${row.path}\`](${row.see.replace(`${page}#`, '#')})` : `\`${row.path}\``;
    return [name, /^`(\[\]|\{\})`$/.test(defaultOf(row)) ? '' : defaultOf(row), row.paragraphs[0] ?? ''];
  });
  const head = ['Prop', 'Default', 'Meaning'];
  const widths = head.map((_, i) => Math.max(...[head, ...cells].map((row) => row[i]?.length ?? 0)));
  const lines = [head, widths.map((width) => '-'.repeat(width)), ...cells];
  return lines.map((row) => `| ${row.map((cell, i) => cell.padEnd(widths[i] ?? 0)).join(' | ')} |\n`).join('');
}

/** A table follows a comment such as `<!--DrainPolicyProps-->`. */
const withTables = (page: string): string =>
  read(`docs/${page}`).replace(
    /^<!--(\w+)-->\n\n(\|.*\n)*/gm,
    (_, kind: string) => `<!--${kind}-->\n\n${tableOf(kind, page)}`,
  );

/** In HCL's spelling. */
const inHcl = (text: string): string =>
  text
    .replace(/`[^`]+`/g, (code) =>
      code
        .replace(/\b[a-z]+([A-Z][a-z]+)+\b/g, snakeCase)
        .replaceAll("'", '"')
        .replace(': ', ' = '),
    )
    .replace(/`("[^`]*")`/g, '$1')
    .replaceAll('${', () => '$${');

function descriptionOf(name: string, kind: string): string | undefined {
  const prop = propsOf(kind).find((each) => each.name === camelCase(name));
  if (!prop) return undefined;
  const rows = rowsOf(propsOf(prop.kind ?? ''));
  const width = Math.max(...rows.map(({ path }) => snakeCase(path).length));
  const attributes = rows.map((row) => {
    const fallback = row.required ? ' Required.' : defaultOf(row) && ` Default: ${defaultOf(row)}.`;
    return `  ${snakeCase(row.path).padEnd(width)}  ${inHcl(row.paragraphs[0] + fallback)}`;
  });
  const lines = [...prop.paragraphs.map(inHcl), ...(rows.length > 0 ? ['', ...attributes] : [])];
  return `<<-EOT\n${lines.map((line) => (line ? `    ${line}\n` : '\n')).join('')}  EOT`;
}

const withDescriptions = (file: string, kind: string): string =>
  read(file).replace(
    /^variable "(\w+)" \{\n {2}description = (?:<<-EOT\n[^]*?^ {2}EOT|".*")$/gm,
    (old, name: string) => {
      const description = descriptionOf(name, kind);
      return description ? `variable "${name}" {\n  description = ${description}` : old;
    },
  );

/** By path, what each file should hold. */
export function referenceFiles(): Record<string, string> {
  const shared = withDescriptions('terraform/maintenance/shared-variables.tf', 'RunProps');
  return {
    'manifest.schema.json': `${JSON.stringify(manifestJsonSchema(), null, 2)}\n`,
    'docs/constructs.md': withTables('constructs.md'),
    'docs/policy.md': withTables('policy.md'),
    'terraform/maintenance/shared-variables.tf': shared,
    'terraform/node-drain/shared-variables.tf': shared,
    'terraform/maintenance/variables.tf': withDescriptions('terraform/maintenance/variables.tf', 'MaintenanceProps'),
    'terraform/node-drain/variables.tf': withDescriptions('terraform/node-drain/variables.tf', 'NodeDrainProps'),
  };
}
