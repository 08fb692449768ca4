// Reads the props and their comments from the interfaces that the package exports.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { PROJECT_ROOT } from '../toolchain';

export interface Prop {
  readonly name: string;
  /** The interface that declares it. */
  readonly owner: string;
  readonly required: boolean;
  /** The first is enough for a table. */
  readonly paragraphs: readonly string[];
  /** Its default as code, such as `'15m'`, if it has a fixed one. */
  readonly literal?: string;
  /** Its default in words otherwise. */
  readonly otherwise?: string;
  /** A place in the manual, from `docs/`. */
  readonly see?: string;
  /** The interface of its own props, if it has any. */
  readonly kind?: string;
}

const OF_CONSTRUCTS = ['NodeGroup', 'DrainPolicy', 'MaintenanceJob', 'NomadCluster'];

const interfaces = new Map(
  ['lib/manifest/props', 'lib/constructs']
    .flatMap((folder) => readdirSync(join(PROJECT_ROOT, folder)).map((file) => join(PROJECT_ROOT, folder, file)))
    .flatMap((file) => [
      ...ts.createSourceFile(file, readFileSync(file, 'utf8'), ts.ScriptTarget.Latest, true).statements,
    ])
    .filter(ts.isInterfaceDeclaration)
    .map((declaration) => [declaration.name.text, declaration]),
);

export const KINDS = [...interfaces.keys()];

/** With those that it inherits first. */
export function propsOf(kind: string): Prop[] {
  const declaration = interfaces.get(kind);
  if (!declaration) return [];
  const inherited = declaration.heritageClauses?.flatMap(({ types }) =>
    types.flatMap((base) => propsOf(base.getText())),
  );
  return [...(inherited ?? []), ...declaration.members.filter(ts.isPropertySignature).map((each) => read(each, kind))];
}

function read(member: ts.PropertySignature, owner: string): Prop {
  const comment = member.getSourceFile().text.slice(member.pos, member.getStart());
  const lines = comment.replace(/^\s*\/\*\*|\*\/\s*$/g, '').replace(/^ +\* ?/gm, '');
  const tag = (name: string): string | undefined => new RegExp(`^@${name} (.*)`, 'm').exec(lines)?.[1];
  const fallback = tag('default');
  const types = member.type?.getText().match(/\w+/g) ?? [];
  return {
    name: member.name.getText(),
    owner,
    required: !member.questionToken,
    paragraphs: lines
      .replace(/^@.*/gm, '')
      .trim()
      .split('\n\n')
      .map((text) => text.replaceAll('\n', ' ')),
    literal: fallback?.startsWith('- ') ? undefined : fallback,
    otherwise: /^- (?!none$)(.*)/.exec(fallback ?? '')?.[1],
    see: tag('see')?.replace('docs/', ''),
    kind: types
      .map((type) => (OF_CONSTRUCTS.includes(type) ? `${type}Props` : type))
      .find((type) => interfaces.has(type)),
  };
}

export const valueOf = (literal: string): unknown => JSON.parse(literal.replaceAll("'", '"'));

export interface Row extends Prop {
  readonly path: string;
}

/** These have a table, or a variable, of their own. */
const DESCRIBED_ELSEWHERE = ['NodeSelector', ...OF_CONSTRUCTS.map((name) => `${name}Props`)];

/** The props, each followed by its own. A kind or a prop that has come before is not listed again. */
export function rowsOf(props: readonly Prop[], prefix = '', seen = new Set(DESCRIBED_ELSEWHERE)): Row[] {
  return props.flatMap((prop) => {
    const row = { ...prop, path: prefix + prop.name };
    if (!prop.kind || seen.has(prop.kind)) return [row];
    seen.add(prop.kind);
    const own = propsOf(prop.kind).filter(({ owner }) => owner === prop.kind);
    return [row, ...rowsOf(own, `${row.path}.`, seen)];
  });
}
