// Asks the policy's checks from this machine.
import { z } from 'zod';
import type { Transport } from '../clients/transport';
import type { CheckAnswer } from '../executor/services';
import type { Check } from '../manifest/checks';
import type { PrometheusQuery } from '../manifest/props';
import { LONGEST_TIMER_MS } from '../model/clock';
import { redactOutput } from '../model/secrets';
import { clip, messageOf, some } from '../model/words';
import type { Env } from './connection';
import { runHook } from './hooks';
import { keepSecret, redact } from './secrets';

interface Asking {
  readonly env: Env;
  readonly baseDir: string;
  readonly transport: Transport;
}

const ANSWER_MS = 30_000;

const prometheusReply = z.object({
  status: z.string(),
  error: z.string().optional(),
  warnings: z.array(z.string()).nullish(),
  data: z.object({ resultType: z.string(), result: z.array(z.unknown()) }).optional(),
});
const series = z.object({ metric: z.record(z.string(), z.string()) });

/** Whatever goes wrong is a failure of the check. */
export async function askCheck(asking: Asking, check: Check, signal: AbortSignal): Promise<CheckAnswer> {
  const { command, http, prometheus } = check;
  const timeoutMs = Math.min(ANSWER_MS, check.timeout);
  try {
    if (command !== undefined) return await askCommand(asking, command, check.timeout, signal);
    if (prometheus) return await askPrometheus(asking, prometheus, timeoutMs, signal);
    const { origin, pathname, search } = new URL(http ?? '');
    const { status } = await asking.transport.send({
      method: 'GET',
      url: origin + pathname + search,
      headers: {},
      timeoutMs,
      signal,
    });
    return status >= 200 && status < 300 ? {} : { failure: `${origin} answers ${status}` };
  } catch (error) {
    return { failure: `it gives no answer (${messageOf(error) || 'the connection failed'})` };
  }
}

async function askCommand(
  { baseDir }: Asking,
  command: string,
  timeoutMs: number,
  stop: AbortSignal,
): Promise<CheckAnswer> {
  const limit = AbortSignal.timeout(Math.min(Math.ceil(timeoutMs), LONGEST_TIMER_MS));
  let last = '';
  const onLine = (line: string): void => void (last = line.trim() || last);
  const code = await runHook({ command, env: {}, signal: AbortSignal.any([stop, limit]), onLine }, baseDir);
  if (limit.aborted) return { failure: 'its command does not end' };
  return code === 0
    ? {}
    : { failure: `its command exits with code ${code}`, output: last ? [clip(redactOutput(last), 200)] : undefined };
}

async function askPrometheus(
  { env, transport }: Asking,
  { address, query, tokenEnv }: PrometheusQuery,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<CheckAnswer> {
  const token = tokenEnv && env[tokenEnv]?.trim();
  if (tokenEnv && !token) return { failure: `its tokenEnv names ${tokenEnv}, which is not set`, wrong: 'tokenEnv' };
  keepSecret(token);
  const url = new URL(address);
  url.pathname = `${url.pathname.replace(/\/+$/, '')}/api/v1/query`;
  url.searchParams.set('query', query);
  const headers: Record<string, string> = token ? { authorization: `Bearer ${token}` } : {};
  const { status, body, cut } = await transport.send({ method: 'GET', url: url.href, headers, timeoutMs, signal });
  if (cut) return { failure: `${url.origin} answers ${status}, with too much to read` };
  const text = redact(body.toString());
  const { error, warnings, data } = (text.startsWith('{') && prometheusReply.safeParse(JSON.parse(text)).data) || {};
  if (error && status === 400) return { failure: `Prometheus rejects its query: ${clip(error, 300)}`, wrong: 'query' };
  // Such as 422, for a query that is right and cannot be worked out on the present data.
  if (error) return { failure: `Prometheus cannot answer its query now: ${clip(error, 300)}` };
  if (status !== 200 || !data) return { failure: `${url.origin} answers ${status}, and not with a query's result` };
  if (data.resultType === 'scalar' || data.resultType === 'string') {
    return { failure: `its query gives a ${data.resultType}, which is never empty`, wrong: 'query' };
  }
  const found = data.result.map((each) => describeSeries(series.safeParse(each).data?.metric ?? {}));
  if (found.length > 0) return { failure: `its query finds ${clip(some(found, 3), 300)}` };
  // A store that did not answer may be the one that has the alert. Some versions put mere hints here too.
  const doubts = (warnings ?? []).filter((text) => !text.startsWith('PromQL info:'));
  return doubts.length > 0 ? { failure: `its answer may be incomplete: ${clip(some(doubts, 3), 300)}` } : {};
}

function describeSeries({ __name__: name = '', ...labels }: Record<string, string>): string {
  return `${name}{${Object.entries(labels)
    .map(([key, value]) => `${key}="${value}"`)
    .join(', ')}}`;
}
