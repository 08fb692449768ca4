// `sh -e` stops nowhere within a function or a block that is tested, as in `patch || exit 1`.
import { memoize } from 'es-toolkit';
import type { SyntaxNode } from 'unbash';
import { callOf, isTest, lastIn } from './commands';
import type { Outline, Part } from './outline';

const HARMLESS = /^(|echo|printf|logger|local|export|readonly|set|shift|unset|trap|sleep)$/;

/** Where a script gives up if such a step fails, and so expects to hear of a failure that would go unseen. */
export function testedSteps({ parts }: Outline): Part[] {
  const bodies = new Map(parts.flatMap(({ node }) => (node.type === 'Function' ? [[node.name.value, node.body]] : [])));
  const resolved = (node: SyntaxNode): SyntaxNode => bodies.get(callOf(node).path) ?? node;
  const dropped = new Set(parts.flatMap(({ node, use }) => (use === 'dropped' ? node : [])));
  const isWork = (node: SyntaxNode): boolean =>
    dropped.has(node) &&
    !isTest(node) &&
    (node.type === 'Pipeline' || (resolved(node) === node && !HARMLESS.test(callOf(node).name)));
  const dropsWork = memoize((block: SyntaxNode) => commandsIn(block).some(isWork));
  return parts.filter(({ node }) => {
    const { steps, otherwise } = testIn(node) ?? {};
    return otherwise && fails(resolved(otherwise)) && steps?.some((step) => dropsWork(resolved(step)));
  });
}

/** Of `STEPS || OTHERWISE`, and of `if ! STEP; then OTHERWISE; fi`. */
function testIn(node: SyntaxNode): { steps: SyntaxNode[]; otherwise?: SyntaxNode } | undefined {
  if (node.type === 'AndOr')
    return { steps: node.commands.slice(0, node.operators.lastIndexOf('||') + 1), otherwise: node.commands.at(-1) };
  const asked = node.type === 'If' ? node.clause.commands.at(-1)?.command : undefined;
  if (node.type !== 'If' || asked?.type !== 'Pipeline') return undefined;
  const isNegated = asked.prefixes.some(({ type }) => type === 'Negation');
  return isNegated ? { steps: asked.commands.slice(-1), otherwise: node.then } : undefined;
}

function fails(node: SyntaxNode | undefined): boolean {
  if (node?.type !== 'Command') return node !== undefined && fails(lastIn(node));
  const { name, args } = callOf(node);
  return (name === 'exit' || name === 'return') && args[0] !== '0';
}

function commandsIn(block: SyntaxNode | undefined): SyntaxNode[] {
  if (block?.type === 'CompoundList') return block.commands.map(({ command }) => command);
  return block ? commandsIn(lastIn(block)) : [];
}
