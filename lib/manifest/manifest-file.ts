import { dirname } from 'node:path';
import { Composer, Lexer, LineCounter, Parser, type CST } from 'yaml';
import { isRecord } from '../model/collections';
import type { Problem } from '../model/finding';
import { messageOf } from '../model/words';
import { badFile, readText } from './files';
import { inlineFiles } from './job-files';
import { parseManifest, type Manifest } from './manifest';
import { checkNesting, MAX_NESTING, tooDeep } from './nesting';

/** Reads a manifest in JSON or YAML. Paths in it are relative to the file. */
export function readManifest(file: string): Manifest {
  const data = parseData(readText(file), file);
  checkNesting(data, file);
  const inlined = isRecord(data) && data.job ? { ...data, job: inlineFiles(data.job, dirname(file)) } : data;
  return parseManifest(inlined, file);
}

/** JSON is YAML, and that parser also rejects a repeated key and names the line. */
function parseData(source: string, file: string): unknown {
  if (source.trim() === '') throw badFile(file, 'is empty', 'write a manifest in it');
  const lines = new LineCounter();
  const composer = new Composer({ merge: true, logLevel: 'error' });
  const [document, second] = composer.compose(tokensOf(source, file, lines), true, source.length);
  if (second) throw badFile(file, 'holds several YAML documents', 'keep one manifest in a file, and no --- after it');
  const invalid = (why: string): Problem => badFile(file, `is not valid JSON or YAML: ${why}`, 'mend that place');
  const fault = document?.errors[0] ?? document?.warnings[0];
  if (fault) {
    const { line, col } = lines.linePos(fault.pos[0]);
    throw invalid(`${fault.message} at line ${line}, column ${col}`);
  }
  try {
    return document?.toJS({ maxAliasCount: 100 });
  } catch (error) {
    throw invalid(messageOf(error));
  }
}

/** Stops at the limit on nesting. The parser has none, and stalls on a kilobyte or two of braces. */
function* tokensOf(source: string, file: string, lines: LineCounter): Generator<CST.Token> {
  lines.addNewLine(0);
  const parser = new Parser(lines.addNewLine);
  for (const lexeme of new Lexer().lex(source)) {
    yield* parser.next(lexeme);
    if (parser.stack.length > MAX_NESTING + 2) throw tooDeep(file);
  }
  yield* parser.end();
}
