import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { PROJECT_ROOT } from '../../dev/toolchain';

const index = join(PROJECT_ROOT, 'lib/index.ts');
const program = ts.createProgram([index], { strict: true, module: ts.ModuleKind.Node16, types: [] });
const checker = program.getTypeChecker();
const exported = checker
  .getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(index)!)!)
  .map((symbol) => checker.getAliasedSymbol(symbol));

const isOptional = (member: ts.Symbol) => (member.flags & ts.SymbolFlags.Optional) !== 0;
const typeText = (type: ts.Type) => checker.typeToString(type, undefined, ts.TypeFormatFlags.NoTruncation);

/** The public members that this package declares, with those that it inherits from itself. */
function membersOf(symbol: ts.Symbol) {
  if (symbol.flags & ts.SymbolFlags.TypeAlias) return [];
  return checker.getPropertiesOfType(checker.getDeclaredTypeOfSymbol(symbol)).filter(({ valueDeclaration }) => {
    const isPrivate = ts.getCombinedModifierFlags(valueDeclaration!) & ts.ModifierFlags.Private;
    return !isPrivate && !valueDeclaration!.getSourceFile().isDeclarationFile;
  });
}

function linesOf(symbol: ts.Symbol) {
  const [declaration] = symbol.declarations!;
  if (ts.isTypeAliasDeclaration(declaration!)) return [declaration.type.getText()];
  const constructors =
    symbol.flags & ts.SymbolFlags.Class ? checker.getTypeOfSymbol(symbol).getConstructSignatures() : [];
  const members = membersOf(symbol).map((member) => {
    const type = typeText(checker.getTypeOfSymbol(member)).replace(/ \| undefined$/, '');
    return `${member.name}${isOptional(member) ? '?' : ''}: ${type}`;
  });
  return [...constructors.map((signature) => `new ${checker.signatureToString(signature)}`), ...members.sort()];
}

// Users' stacks are written against this. Lines may be added and props may take more, but nothing may go.
test('the exported API is as released', () => {
  expect(Object.fromEntries(exported.map((symbol) => [symbol.name, linesOf(symbol)]))).toMatchSnapshot();
});

test('every optional prop states its default', () => {
  const optional = exported.flatMap(membersOf).filter(isOptional);
  const silent = optional.filter((prop) => !prop.getJsDocTags().some(({ name }) => name === 'default'));
  expect(optional.length).toBeGreaterThan(50);
  expect(silent.map(({ name }) => name)).toEqual([]);
});

test('a table of the manual has each prop', () => {
  const tables = ['constructs', 'policy'].map((page) => readFileSync(join(PROJECT_ROOT, `docs/${page}.md`), 'utf8'));
  const props = exported.filter(({ flags }) => flags & ts.SymbolFlags.Interface).flatMap(membersOf);
  const missing = props.filter(({ name }) => !new RegExp(`^\\| \\[?\`(\\w+\\.)*${name}\``, 'm').test(tables.join('')));
  expect(missing.map(({ name }) => name)).toEqual([]);
});
