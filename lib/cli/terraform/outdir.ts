// Finds the runs in what `cdktf synth` wrote.
import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { uniq } from 'es-toolkit';
import { z } from 'zod';
import { badFile } from '../../manifest/files';
import { HOOK_ARGUMENT, withoutSensitiveMark } from '../../manifest/hook-protocol';
import { type Manifest, parseManifest } from '../../manifest/manifest';
import { tokenKeys } from '../../manifest/placeholders';
import { messageOf } from '../../model/words';
import { inputSchema, readContext } from './input';

/** One run of a SOURCE. */
export interface SourceRun {
  /** The construct's path if only Terraform knows the name. */
  readonly name: string;
  /** Absent if there are `unresolved` fields, whose values only Terraform knows. */
  readonly manifest?: Manifest;
  readonly unresolved: string[];
  readonly baseDir: string;
}

const STACK_FILE = 'cdk.tf.json';
const REMEDY = 'run `cdktf synth`, and give its cdktf.out folder or one of the stacks in it';

const indexSchema = z.object({ stacks: z.record(z.string(), z.object({ workingDirectory: z.string() })) });
const stackSchema = z.object({ data: z.object({ external: z.record(z.string(), z.unknown()).optional() }).optional() });
const previewSchema = z.object({
  program: z.tuple([z.string(), z.string(), z.literal(HOOK_ARGUMENT), z.literal('preview')]),
  query: inputSchema,
});

/** `dir` is cdktf.out, or the folder of one stack. */
export function runsIn(dir: string): SourceRun[] {
  if (existsSync(join(dir, STACK_FILE))) return runsOfStack(dir);
  // Folders of stacks that the app no longer has stay behind, so go by cdktf's index.
  const { stacks } = readJson(join(dir, 'manifest.json'), indexSchema);
  return Object.values(stacks).flatMap((stack) => runsOfStack(join(dir, stack.workingDirectory)));
}

function runsOfStack(stackDir: string): SourceRun[] {
  const sources = Object.values(readJson(join(stackDir, STACK_FILE), stackSchema).data?.external ?? {});
  return sources.flatMap((source) => {
    const query = previewSchema.safeParse(source).data?.query;
    if (!query) return [];
    const { construct, baseDir } = readContext(query.context);
    const template = JSON.parse(withoutSensitiveMark(query.manifest)) as { name: unknown };
    const unresolved = uniq(tokenKeys(template).map((key) => key.replace(/#\d+$/, '')));
    return {
      name: typeof template.name === 'string' ? template.name : construct,
      manifest: unresolved.length > 0 ? undefined : parseManifest(template, construct),
      unresolved,
      baseDir: resolve(stackDir, baseDir),
    };
  });
}

function readJson<T>(file: string, schema: z.ZodType<T>): T {
  let data: unknown;
  try {
    data = JSON.parse(readFileSync(file, 'utf8'));
  } catch (error) {
    throw badFile(file, `cannot be read: ${messageOf(error)}`, REMEDY);
  }
  const result = schema.safeParse(data);
  if (!result.success) throw badFile(file, 'was not written by cdktf', REMEDY);
  return result.data;
}
