import { dirname } from 'node:path';
import {
  Composer,
  CST,
  type Document,
  isAlias,
  isCollection,
  isNode,
  isPair,
  isScalar,
  Lexer,
  LineCounter,
  Parser,
  visit,
} from 'yaml';
import { isRecord } from '../model/collections';
import type { Problem } from '../model/finding';
import { clip, messageOf } from '../model/words';
import { refuseDoubts } from './doubts';
import { badFile, MAX_MANIFEST_BYTES, readText } from './files';
import { inlineFiles } from './job-files';
import { parseManifest, respeltManifest, type Manifest } from './manifest';
import { checkNesting, MAX_NESTING, tooDeep } from './nesting';

/** The parser looks through all of them for each alias. */
const MOST_ALIASES = 1000;
const MOST_EXPANDED = 2 * MAX_MANIFEST_BYTES;

/** Reads a manifest in JSON or YAML. Paths in it are relative to the file. */
export function readManifest(file: string): Manifest {
  const { values, typed } = parseData(readText(file), file);
  checkNesting(values, file);
  const data = respeltManifest(withoutSchema(values), typed);
  const inlined = isRecord(data) && data.job ? { ...data, job: inlineFiles(data.job, dirname(file)) } : data;
  const manifest = parseManifest(inlined, file);
  refuseDoubts(data, file);
  return manifest;
}

/** In JSON, `$schema` tells an editor where the JSON Schema is. */
function withoutSchema(data: unknown): unknown {
  if (!isRecord(data)) return data;
  const { $schema, ...rest } = data;
  return typeof $schema === 'string' ? rest : data;
}

/** Where text is due, `1.10` and `010` are not the numbers 1.1 and 10. */
function keepAsTyped(document: Document): void {
  visit(document, {
    Scalar(place, node): void {
      if (place !== 'key' && node.value !== null) node.value = node.source;
    },
  });
}

/** JSON is YAML, and that parser names the line of a fault. */
function parseData(source: string, file: string): { values?: unknown; typed?: unknown } {
  if (source.trim() === '') throw badFile(file, 'is empty', 'write a manifest in it');
  const lines = new LineCounter();
  // Its own checks for repeated keys, in maps and in `!!omap`, compare every pair.
  const composer = new Composer({
    merge: true,
    logLevel: 'error',
    uniqueKeys: false,
    resolveKnownTags: false,
    customTags: (tags) => tags.filter((each) => typeof each === 'string' || !/:(omap|set)$/.test(each.tag)),
  });
  const [document, second] = composer.compose(tokensOf(source, file, lines), true, source.length);
  if (second) throw badFile(file, 'holds several YAML documents', 'keep one manifest in a file, and no --- after it');
  const invalid = (why: string, remedy = 'mend that place'): Problem =>
    badFile(file, `is not valid JSON or YAML: ${why}`, remedy);
  const fault = document?.errors[0] ?? document?.warnings[0];
  const invalidAt = (offset: number, why: string): Problem => {
    const { line, col } = lines.linePos(offset);
    return invalid(`${clip(why, 200)} at line ${line}, column ${col}`, remedyFor(source.split('\n')[line - 1]));
  };
  if (fault) throw invalidAt(fault.pos[0], withoutQuote(fault.message));
  if (expandedSize(document?.contents, invalidAt) > MOST_EXPANDED) {
    throw badFile(file, `is over ${MOST_EXPANDED / 1024} KiB with its aliases written out`, 'use fewer');
  }
  if (!document) return {};
  try {
    const values: unknown = document.toJS({ maxAliasCount: 100 });
    keepAsTyped(document);
    return { values, typed: document.toJS({ maxAliasCount: 100 }) };
  } catch (error) {
    throw invalid(withoutQuote(messageOf(error)));
  }
}

/** The parser quotes what it could not read, which may be a password that starts with `!` or `*`. */
const withoutQuote = (message: string): string => message.replace(/: .*/s, '');

/** For the causes that the parser's own words hide. */
function remedyFor(line = ''): string | undefined {
  if (/[^\S \t]/.test(line)) return 'that line has a no-break space or the like, as copied text may; type a plain one';
  return /^\s*\/[/*]/.test(line) ? 'a comment starts with #' : undefined;
}

/** About how many characters it has with its aliases written out. It also rejects keys that would be lost. */
function expandedSize(root: unknown, invalidAt: (offset: number, why: string) => Problem): number {
  const anchors = new Map<string, number>();
  const sizeOf = (node: unknown): number => {
    if (isPair(node)) return sizeOf(node.key) + sizeOf(node.value);
    if (isAlias(node)) return node.source.length + (anchors.get(node.source) ?? 0);
    if (!isNode(node)) return 0;
    const items: unknown[] = isCollection(node) ? node.items : [];
    const keys = new Set<string>();
    for (const { key } of items.filter(isPair)) {
      // Each merge key is a symbol.
      if (!isScalar(key) || typeof key.value === 'symbol') continue;
      if (keys.has(String(key.value))) throw invalidAt(key.range?.[0] ?? 0, 'Map keys must be unique');
      keys.add(String(key.value));
    }
    const own = isScalar(node) ? (node.source?.length ?? 0) : 0;
    // An alias inside its own anchor has no end.
    if (node.anchor) anchors.set(node.anchor, Infinity);
    const size = items.reduce<number>((total, item) => total + sizeOf(item), 1 + own);
    if (node.anchor) anchors.set(node.anchor, size);
    return size;
  };
  return sizeOf(root);
}

/** Stops at the limits on nesting and aliases. The parser has none, and stalls on a kilobyte or two of braces. */
function* tokensOf(source: string, file: string, lines: LineCounter): Generator<CST.Token> {
  lines.addNewLine(0);
  const parser = new Parser(lines.addNewLine);
  let [aliases, before] = [0, ''];
  for (const lexeme of new Lexer().lex(source)) {
    // The text of a scalar follows a marker, and may start with anything.
    if (/^[&*]/.test(lexeme) && before !== CST.SCALAR && ++aliases > MOST_ALIASES)
      throw badFile(file, `has more than ${MOST_ALIASES} anchors and aliases`, 'write the values out');
    before = lexeme;
    yield* parser.next(lexeme);
    if (parser.stack.length > MAX_NESTING + 2) throw tooDeep(file);
  }
  yield* parser.end();
}
