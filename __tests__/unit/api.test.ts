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

// Users' stacks are written against this. Lines may be added, but none may change or go.
test('the exported API is as released', () => {
  expect(Object.fromEntries(exported.map((symbol) => [symbol.name, linesOf(symbol)]))).toMatchSnapshot();
});

test('every optional prop states its default', () => {
  const optional = exported.flatMap(membersOf).filter(isOptional);
  const silent = optional.filter((prop) => !prop.getJsDocTags().some(({ name }) => name === 'default'));
  expect(optional.length).toBeGreaterThan(50);
  expect(silent.map(({ name }) => name)).toEqual([]);
});

test('the reference names every prop but those of the policy, which has a page of its own', () => {
  const reference = readFileSync(join(PROJECT_ROOT, 'docs/constructs.md'), 'utf8');
  const ofPolicy = ['DrainPolicyProps', 'MaintenanceWindow', 'Blackout', 'CheckProps', 'PrometheusQuery'];
  const props = exported.filter(({ name }) => !ofPolicy.includes(name));
  const missing = props.flatMap(membersOf).filter(({ name }) => !new RegExp(`[\`.]${name}\``).test(reference));
  expect(missing.map(({ name }) => name)).toEqual([]);
});
