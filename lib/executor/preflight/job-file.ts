// An application's jobspec, read as `nomad job run` would read it.
import { ApiError } from '../../clients/http';
import { withDefaults } from '../../clients/job-defaults';
import { jobDocument, type JobDocument } from '../../clients/job-document';
import type { Nomad } from '../../clients/nomad';
import { readJobspec } from '../../manifest/job';
import { checkNesting } from '../../manifest/nesting';
import { isRecord } from '../../model/collections';
import { badInput, type Problem } from '../../model/finding';
import { REDACTED, SHORTEST_SECRET } from '../../model/secrets';
import { clip, messageOf, some } from '../../model/words';
import { hclLiteral } from '../node-job/jobspec';

export interface TextFile {
  readonly name: string;
  readonly text: string;
}

export interface JobFile extends TextFile {
  /** From `NOMAD_VAR_*`. These count only if the jobspec declares them, and least of all. */
  readonly inherited?: Readonly<Record<string, string>>;
  /** A later one overrides an earlier one, and `vars` override them all. */
  readonly varFiles?: readonly TextFile[];
  readonly vars?: Readonly<Record<string, string>>;
  /** For a jobspec that names none. */
  readonly namespace?: string;
}

const isJson = (text: string): boolean => text.trimStart().startsWith('{');
const badFile = ({ name }: TextFile, complaint: string, remedy: string): Problem =>
  badInput(name, `${name} ${complaint}`, remedy);

export async function loadJobFile(nomad: Nomad, file: JobFile): Promise<JobDocument> {
  const namespace = file.namespace ?? 'default';
  if (file.text.trim() === '') throw badFile(file, 'is empty', 'give a jobspec in HCL or JSON');
  const parsed = isJson(file.text) ? fromJson(file) : await fromHcl(nomad, file, namespace);
  const document = { ...parsed, Namespace: parsed.Namespace || namespace };
  const why = await nomad.whyInvalid(document);
  if (why) throw badFile(file, `is not a valid job: ${oneLine(why)}`, 'try it with `nomad job validate`');
  return withDefaults(document);
}

const oneLine = (text: string): string => clip(text.replace(/\s+/g, ' ').trim(), 600);

function parseJson<T>(file: TextFile, parse: (text: string) => T): T {
  try {
    const parsed = parse(file.text);
    checkNesting(parsed, file.name);
    return parsed;
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    // The message may quote the file, and so a secret.
    throw badFile(file, `is not JSON: ${messageOf(error).replace(/, (\.\.\.)?".*/s, '')}`, 'mend it');
  }
}

function fromJson(file: JobFile): JobDocument {
  if (Object.keys(file.vars ?? {}).length + (file.varFiles?.length ?? 0) > 0)
    throw badFile(file, 'is JSON, which has no variables', 'leave out --var and --var-file');
  const { data, error } = jobDocument.safeParse(parseJson(file, readJobspec));
  if (data?.ID) return data;
  const faults = error?.issues.map((issue) => `${issue.path.join('.')}: ${issue.message}`) ?? ['it has no ID'];
  throw badFile(file, `is not a Nomad job: ${some(faults, 3)}`, 'JSON must be as `nomad job run -output` prints it');
}

async function fromHcl(nomad: Nomad, file: JobFile, namespace: string): Promise<JobDocument> {
  const values = new Map<string, string>();
  const secrets: string[] = [];
  const parse = (source: TextFile, hcl: string, variables: string, remedy: string): Promise<JobDocument> =>
    nomad.parseJob(hcl, variables, namespace).catch((error: unknown) => {
      if (!(error instanceof ApiError) || error.transient || error.denied) throw error;
      const text = secrets.reduce((all, each) => all.replaceAll(each, REDACTED), error.text);
      throw badFile(source, `does not parse: ${oneLine(text.replaceAll('input.hcl', source.name))}`, remedy);
    });
  const set = (name: string, value: unknown, expression = hclLiteral(value)): void => {
    if (!/^[\p{L}_][\p{L}\p{N}_-]*$/u.test(name))
      throw badInput(name, `${JSON.stringify(name)} cannot name a variable`);
    if (typeof value === 'string' && value.length >= SHORTEST_SECRET) secrets.push(value);
    values.set(name, expression);
  };
  // As in Nomad, a word is text unless its variable is a list, a map or an object.
  const setWord = (name: string, word: string): void => {
    const isText = /\btype\s*=\s*string\b|\bdefault\s*=\s*"/.test(declarationOf(file.text, name) ?? '');
    set(name, word, /^\s*[[{]/.test(word) && !isText ? word : undefined);
  };

  for (const [name, word] of Object.entries(file.inherited ?? {}))
    if (declarationOf(file.text, name) !== undefined) setWord(name, word);
  for (const each of file.varFiles ?? []) {
    // Nomad's API takes one file, in which no name may repeat. A file's lines are also an object, which it can evaluate.
    const asJob = `job "variables" { meta = { all = jsonencode({ ${each.text}\n}) } }`;
    const given: unknown = isJson(each.text)
      ? parseJson(each, JSON.parse)
      : JSON.parse((await parse(each, asJob, '', 'it must have only lines like name = "value"')).Meta?.all ?? '{}');
    for (const [name, value] of Object.entries(isRecord(given) ? given : {})) set(name, value);
  }
  for (const [name, word] of Object.entries(file.vars ?? {})) {
    // Nomad's command rejects it too, but its API would drop it without a word.
    if (declarationOf(file.text, name) === undefined)
      throw badFile(file, `declares no variable ${name}`, 'mend that --var, or leave it out');
    setWord(name, word);
  }
  const variables = [...values].map(([name, expression]) => `${name} = ${expression}\n`).join('');
  const remedy =
    'give its variables with --var or --var-file; if it reads files, pipe `nomad job run -output FILE` into `--job -`';
  return parse(file, file.text, variables, remedy);
}

/** The start of the block that declares a variable. In a `variables` block, that is its line, worded as a default. */
function declarationOf(hcl: string, name: string): string | undefined {
  for (const [, declared, body] of hcl.matchAll(/^\s*variable\s+"?([^\s"{]+)"?\s*\{([^}]*)/gm))
    if (declared === name) return body;
  for (const [, block = ''] of hcl.matchAll(
    /^\s*variables\s*\{(.*?)(?=^\s*(?:job|variables?|locals)\b[^=\n]*\{|(?![^]))/gms,
  ))
    for (const [, declared, value] of block.matchAll(/^\s*([^\s=]+)\s*=(.*)$/gm))
      if (declared === name) return `default = ${value}`;
  return undefined;
}
