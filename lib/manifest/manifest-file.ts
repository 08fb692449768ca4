import { dirname } from 'node:path';
import { Lexer, parseDocument } from 'yaml';
import { isRecord } from '../model/collections';
import { messageOf } from '../model/words';
import { badFile, checkNesting, inlineFiles, MAX_NESTING, readText } from './files';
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
  let depth = 0;
  for (const token of new Lexer().lex(source)) {
    if (token === '[' || token === '{') depth++;
    else if (token === ']' || token === '}') depth--;
    if (depth > MAX_NESTING) throw badFile(file, `is nested more than ${MAX_NESTING} levels deep`, 'flatten it');
  }
  try {
    const document = parseDocument(source, { merge: true, logLevel: 'error' });
    const [fault] = [...document.errors, ...document.warnings];
    if (fault) throw fault;
    return document.toJS({ maxAliasCount: 100 });
  } catch (error) {
    throw badFile(file, `is not valid JSON or YAML: ${messageOf(error).split(':\n')[0]}`, 'mend that place');
  }
}
