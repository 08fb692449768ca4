// Reads a shell script into a flat list of its parts, each with what becomes of its exit code.
import { forEachChild, parse, type Statement, type SyntaxNode } from 'unbash';
import { callOf, isTest, leaves } from './commands';

/**
 * - `asked`: it chooses a branch.
 * - `result`: it is the exit code of the script, or of a subshell.
 * - `returned`: it is that of a function, whose caller may ask it.
 * - `dropped`: the script goes on, unless `sh -e` stops it.
 * - `background`: the script does not wait for it.
 * - `inspected`: the next line reads `PIPESTATUS`.
 */
export type Use = 'asked' | 'result' | 'returned' | 'dropped' | 'background' | 'inspected';

/** The text in which a part's positions count, and where each of them is in the script. */
interface Source {
  readonly text: string;
  readonly place: (pos: number) => number;
}

export interface Part {
  readonly node: SyntaxNode;
  readonly source: Source;
  readonly use: Use;
  /** Where it starts, with any `time` before it. */
  readonly from: number;
  /** The name of the function that it is in. */
  readonly within?: string;
}

export interface Outline {
  /** Each before those inside it. */
  readonly parts: readonly Part[];
  /** The first place that could not be read. What stands there is not among the parts. */
  readonly unread?: { readonly pos: number; readonly why: string };
}

const TOO_COMPLEX = 'it has too many substitutions, or they are nested too deeply';
const MOST_DEPTH = 200;
/** The parser reads a text again for each of these that it is in. */
const EXPANSION = /Expansion$|^ProcessSubstitution$|^ExtendedGlob$/;
const MOST_EXPANSIONS = 8;
/** At worst, the parser reads the rest of the text for each of these. */
const OPENER = /[$<>]\(|<</;
const MOST_READING = 1e8;

export function outlineOf(text: string): Outline {
  const parts: Part[] = [];
  let unread: Outline['unread'];
  const skip = (pos: number, why: string): void => void (unread ??= { pos, why });
  const visit = (part: Part, depth: number, expansions: number): void => {
    const { node, source } = part;
    if (depth > MOST_DEPTH || expansions > MOST_EXPANSIONS) return skip(source.place(node.pos), TOO_COMPLEX);
    const [error] = (node.type === 'Script' && node.errors) || [];
    if (error) skip(source.place(error.pos), error.message);
    parts.push(part);
    // The shell runs the lines before a syntax error.
    const sound = error ? source.text.lastIndexOf('\n', error.pos - 1) : Infinity;
    for (const child of childrenOf(part)) {
      if (child.node.end > sound) break;
      if (child.node.end > child.node.pos) visit(child, depth + 1, expansions + Number(EXPANSION.test(node.type)));
    }
  };
  try {
    if (text.split(OPENER).length * text.length <= MOST_READING) {
      visit({ node: parse(text), source: { text, place: (pos) => pos }, use: 'result', from: 0 }, 0, 0);
      return { parts, unread };
    }
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
  }
  return { parts: [], unread: { pos: 0, why: TOO_COMPLEX } };
}

function childrenOf(parent: Part): Part[] {
  const { node } = parent;
  const children: SyntaxNode[] = [];
  forEachChild(node, (child) => children.push(child));
  const useOf = usesIn(parent);
  const within = node.type === 'Function' ? node.name.value : parent.within;
  const timed = node.type === 'Pipeline' && node.prefixes.at(-1)?.type === 'Time' ? node : undefined;
  const decoded = 'script' in node ? node.script?.source : undefined;
  const source = decoded === undefined ? parent.source : inBackticks(parent.source, node.pos + 1, decoded);
  return children.map((child, i) => {
    const from = (child === timed?.commands[0] ? timed.prefixes.at(-1) : undefined)?.pos ?? child.pos;
    return { node: child, source, use: useOf(child, i), from, within };
  });
}

/** The parser has taken one level of backslashes out of `text`, which stands at `start`. */
function inBackticks(outer: Source, start: number, text: string): Source {
  const places = [start];
  for (let i = 0, at = start; i < text.length; i++) {
    while (text[i] !== '\\' && outer.text.startsWith('\\\n', at)) at += 2;
    at += outer.text.startsWith(`\\${text[i]}`, at) ? 2 : 1;
    places.push(at);
  }
  return { text, place: (pos) => outer.place(places[pos] ?? start) };
}

function usesIn({ node, use, source: { text } }: Part): (child: SyntaxNode, i: number) => Use {
  const inner = use === 'background' || use === 'inspected' ? 'result' : use;
  switch (node.type) {
    case 'Script':
    case 'CompoundList':
      return (_, i) =>
        useInList(node.commands, i, node.type === 'Script' && use === 'dropped' ? 'result' : inner, text);
    case 'Statement':
      return () => use;
    case 'AndOr': {
      // In `test && test`, the first one's no is the answer of both.
      const branch = node.commands.findLastIndex((each, i) => node.operators[i - 1] === '||' || !isTest(each));
      return (_, i) => (use === 'inspected' ? use : i < branch ? 'asked' : inner);
    }
    case 'If':
    case 'Elif':
      return (child) => (child === node.clause ? 'asked' : inner);
    case 'While':
      return (child) => (child === node.clause ? 'asked' : 'dropped');
    case 'For':
    case 'ArithmeticFor':
      return () => 'dropped';
    case 'Command':
    case 'TestCommand':
      // Only a bare assignment takes the exit code of what it substitutes.
      return () => (node.type === 'Command' && !node.name ? inner : 'result');
    case 'Function':
      return () => 'returned';
    case 'Pipeline':
    case 'Subshell':
      return () => (use === 'dropped' ? 'result' : inner);
    default:
      return () => inner;
  }
}

function useInList(list: readonly Statement[], i: number, useOfList: Use, text: string): Use {
  const [own, next] = [list[i], list[i + 1]];
  if (own?.background) return 'background';
  const nextLine = next ? (text.slice(next.pos, next.end).split('\n', 1)[0] ?? '') : '';
  if (/\$\{?PIPESTATUS/.test(nextLine + text.slice(own?.pos, own?.end).split('\n').at(-1))) return 'inspected';
  if (!next) return useOfList;
  const handsOn = next.command.type === 'Command' && next.command.args.length === 0 && leaves(next.command);
  const reads = nextLine.includes('$?') && !/^(echo|printf|logger)$/.test(callOf(next.command).name);
  return handsOn || reads ? 'result' : 'dropped';
}

export const startOf = ({ node, source }: Part): number => source.place(node.pos);
export const endOf = ({ node, source }: Part): number => source.place(node.end);

/** Gives the line of a position, from 1. */
export function linesOf(text: string): (pos: number) => number {
  const lines = new Uint32Array(text.length + 1).fill(1);
  for (let i = 0; i < text.length; i++) lines[i + 1] = (lines[i] ?? 1) + Number(text[i] === '\n');
  return (pos) => lines[pos] ?? 1;
}
