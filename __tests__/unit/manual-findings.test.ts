import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { PROJECT_ROOT } from '../../dev/toolchain';
import { read } from '../support/examples';

function nodesIn(node: ts.Node, found: ts.Node[] = []): ts.Node[] {
  found.push(node);
  node.forEachChild((child) => void nodesIn(child, found));
  return found;
}

const isNamed = ({ name }: { name?: ts.Node }, wanted: string) => name?.getText() === wanted;

/** Follows a choice, a constant, or the parameter of a helper in the same file. Anything else fails the test. */
function textsOf(value: ts.Node): string[] {
  if (ts.isStringLiteral(value)) return [value.text];
  if (ts.isConditionalExpression(value)) return [value.whenTrue, value.whenFalse].flatMap(textsOf);
  for (let scope = value.parent; scope && ts.isIdentifier(value); scope = scope.parent) {
    const declared = ts.isBlock(scope) ? scope.statements.filter(ts.isVariableStatement) : [];
    const constant = declared
      .flatMap((each) => each.declarationList.declarations)
      .find((each) => isNamed(each, value.text));
    if (constant?.initializer) return textsOf(constant.initializer);
    const position = ts.isFunctionLike(scope) ? scope.parameters.findIndex((each) => isNamed(each, value.text)) : -1;
    if (position < 0) continue;
    const helper = ts.getNameOfDeclaration(scope as ts.Declaration)?.getText();
    const calls = nodesIn(value.getSourceFile()).filter(ts.isCallExpression);
    const given = calls.filter(({ expression }) => expression.getText() === helper);
    if (given.length > 0) return given.flatMap((call) => textsOf(call.arguments[position]!));
  }
  throw new Error(`Cannot tell the finding's code in ${value.getSourceFile().fileName}: ${value.parent.getText()}`);
}

/** A finding is an object with a code and a subject. The schema of a saved plan has both too, and is none. */
function codesIn(file: string): string[] {
  return nodesIn(ts.createSourceFile(file, read(file), ts.ScriptTarget.Latest, true))
    .filter(ts.isObjectLiteralExpression)
    .filter(({ properties }) => properties.some((each) => isNamed(each, 'subject')))
    .flatMap(({ properties }) => properties.filter((each) => isNamed(each, 'code')))
    .map((code) => (ts.isPropertyAssignment(code) ? code.initializer : code.name!))
    .filter((value) => !value.getText().startsWith('z.'))
    .flatMap(textsOf);
}

test('the manual lists each code that a finding can have, once, and no other', () => {
  const files = readdirSync(join(PROJECT_ROOT, 'lib'), { recursive: true, encoding: 'utf8' });
  const inSource = new Set(files.filter((file) => /\.tsx?$/.test(file)).flatMap((file) => codesIn(`lib/${file}`)));
  const listed = [...read('docs/findings.md').matchAll(/^\| `([^`]+)` +\| \S[^|]*\| \S[^|]*\|$/gm)];

  expect(listed.map(([, code]) => code).sort()).toEqual([...inSource].sort());
  expect(inSource).toContain('no-room');
});
