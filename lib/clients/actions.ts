// Runs a job's action in one of its allocations.
import { stripVTControlCharacters } from 'node:util';
import { attempt } from 'es-toolkit';
import { z } from 'zod';
import { childController } from '../model/async';
import type { Allocation } from '../model/cluster';
import { Problem } from '../model/finding';
import { clip, messageOf } from '../model/words';
import { path, type Http } from './http';

export interface ActionResult {
  /** Why it has not passed, if it has not: its last line, or what went wrong. It is short, and one line of text. */
  readonly failure?: string;
  /** No verdict came, from the command or from Nomad. It may still be running. */
  readonly unanswered?: boolean;
  /** The token may not run it. */
  readonly denied?: boolean;
}

export interface ActionCall {
  readonly copy: Allocation;
  readonly task: string;
  readonly name: string;
  readonly timeoutMs: number;
  readonly signal?: AbortSignal;
}

const BYTES_KEPT = 2048;
const LONGEST_REASON = 200;

const output = z.object({ data: z.string().nullish() }).nullish();
const frame = z.object({
  stdout: output,
  stderr: output,
  exited: z.boolean().nullish(),
  result: z.object({ exit_code: z.number().nullish(), signal: z.number().nullish() }).nullish(),
});

function lastLineOf(text: string): string | undefined {
  const lines = stripVTControlCharacters(text)
    .split(/[\r\n]/)
    .map((line) => line.replace(/[\p{Cc}\p{Cf}]/gu, ' ').trim());
  const last = lines.findLast(Boolean);
  return last && clip(last, LONGEST_REASON);
}

/** Nomad drops the socket once the command has ended, so only its last frame tells how that went. */
export async function runAction(
  http: Http,
  { copy, task, name, timeoutMs, signal }: ActionCall,
): Promise<ActionResult> {
  const over = childController(signal);
  const query = { namespace: copy.namespace, action: name, allocID: copy.id, group: copy.group, task, tty: false };
  const call = {
    path: path`/v1/job/${copy.jobId}/action`,
    query,
    body: { stdin: { close: true } },
    fenced: true,
    timeoutMs,
    signal: over.signal,
  };
  let tail = Buffer.alloc(0);
  let code: number | undefined;
  const take = (text: string): void => {
    const { stdout, stderr, exited, result } = attempt(() => frame.parse(JSON.parse(text)))[1] ?? {};
    for (const data of [stdout?.data, stderr?.data])
      if (data) tail = Buffer.concat([tail, Buffer.from(data, 'base64')]).subarray(-BYTES_KEPT);
    if (!exited) return;
    code = result?.exit_code || (result?.signal ? 128 + result.signal : 0);
    over.abort();
  };
  let said = '';
  const why = await http.converse(call, take).then(
    ({ reason }) => (said = reason),
    (error: unknown) => {
      if (error instanceof Problem) throw error;
      return messageOf(error);
    },
  );
  over.abort();
  if (code !== undefined)
    return code === 0 ? {} : { failure: lastLineOf(tail.toString()) ?? `it exited with code ${code}` };
  return {
    failure: lastLineOf(why) ?? 'its connection to Nomad failed',
    unanswered: !said,
    denied: why.includes('Permission denied'),
  };
}
