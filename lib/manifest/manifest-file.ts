import { dirname } from 'node:path';
import { Lexer, parseDocument, Parser } from 'yaml';
import { isRecord } from '../model/collections';
import { messageOf } from '../model/words';
import { badFile, checkNesting, inlineFiles, MAX_NESTING, readText, tooDeep } from './files';
import { parseManifest, type Manifest } from './manifest';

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
  // A first pass stops at the limit, since building the values recurses.
  const parser = new Parser();
  let documents = 0;
  for (const lexeme of new Lexer().lex(source)) {
    for (const token of parser.next(lexeme)) if (token.type === 'document') documents++;
    if (parser.stack.length > MAX_NESTING + 2) throw tooDeep(file);
  }
  documents += [...parser.end()].filter((token) => token.type === 'document').length;
  if (documents > 1)
    throw badFile(file, 'holds several YAML documents', 'keep one manifest in a file, and no --- after it');
  try {
    const document = parseDocument(source, { merge: true, logLevel: 'error' });
    const [fault] = [...document.errors, ...document.warnings];
    if (fault) throw fault;
    return document.toJS({ maxAliasCount: 100 });
  } catch (error) {
    throw badFile(file, `is not valid JSON or YAML: ${messageOf(error).split(':\n')[0]}`, 'mend that place');
  }
}
