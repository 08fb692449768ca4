// Posts a run's notices to its webhooks. A URL is a secret, so messages name its variable.
import pLimit from 'p-limit';
import type { Transport } from '../clients/transport';
import { UndiciTransport } from '../clients/undici-transport';
import { apply } from '../executor/operations/apply';
import type { ApplyOptions } from '../executor/run-spec';
import type { Services } from '../executor/services';
import type { Manifest } from '../manifest/manifest';
import { eachAtOnce } from '../model/async';
import type { Occasion, RunEvent, RunReport } from '../model/events';
import { badInput, findingsOf, warning, type Finding } from '../model/finding';
import { messageOf } from '../model/words';
import { Notices, remark, type Notice } from '../report/notices';
import { proxiesIn } from './proxies';
import { keepSecret, redactAll } from './secrets';

interface Webhook {
  readonly urlEnv: string;
  readonly url: string;
  readonly on: readonly Occasion[];
}

export interface NotifyOptions extends ApplyOptions {
  /** Whether the run's end is worth a notice. @default - always */
  readonly isNews?: (report: RunReport) => boolean;
}

const ANSWER_MS = 10_000;

const webhooksOf = ({ notify = [] }: Manifest): Webhook[] =>
  notify.map((each) => ({ ...each, url: urlIn(each.urlEnv) }));

/** An apply that tells the manifest's webhooks how it goes. Its report waits for the last post. */
export async function applyAndNotify(
  services: Services,
  manifest: Manifest,
  { isNews = (): boolean => true, ...options }: NotifyOptions,
): Promise<RunReport> {
  const webhooks = webhooksOf(manifest);
  if (webhooks.length === 0) return apply(services, manifest, options);

  const notices = new Notices(manifest, services.who);
  const transport = new UndiciTransport({}, proxiesIn(process.env));
  const inOrder = pLimit(1);
  const posts: Promise<Finding[]>[] = [];
  const emit = (event: RunEvent): void => {
    const notice = event.type !== 'finished' || isNews(event.report) ? notices.take(redactAll(event)) : undefined;
    const wanted = webhooks.filter(({ on }) => notice && on.includes(notice.occasion));
    if (notice)
      posts.push(inOrder(async () => (await eachAtOnce(wanted, (each) => post(transport, each, notice))).flat()));
    if (event.type !== 'finished') services.emit(event);
  };
  try {
    const ended = await apply({ ...services, emit }, manifest, options);
    const report = { ...ended, findings: [...ended.findings, ...(await Promise.all(posts)).flat()] };
    services.emit({ type: 'finished', report, time: services.clock.date() });
    return report;
  } finally {
    await transport.close();
  }
}

/** Posts one notice outside a run, and gives what went wrong. */
export async function announce(manifest: Manifest, occasion: Occasion, text: string): Promise<readonly Finding[]> {
  const transport = new UndiciTransport({}, proxiesIn(process.env));
  try {
    const wanted = webhooksOf(manifest).filter(({ on }) => on.includes(occasion));
    const notice = remark(manifest.name, occasion, redactAll(text));
    return (await eachAtOnce(wanted, (each) => post(transport, each, notice))).flat();
  } catch (error) {
    return findingsOf(error);
  } finally {
    await transport.close();
  }
}

function urlIn(urlEnv: string): string {
  const given = process.env[urlEnv]?.trim();
  keepSecret(given);
  const { protocol = '', origin = '', pathname = '', search = '', username } = URL.parse(given ?? '') ?? {};
  if (/^https?:$/.test(protocol) && !username) return origin + pathname + search;
  const fault = given ? 'is no URL that starts with http:// or https:// and has no user in it' : 'is not set';
  throw badInput(
    'notify.urlEnv',
    `notify.urlEnv names ${urlEnv}, which ${fault}`,
    `set ${urlEnv} to the webhook's URL, or take it out of notify`,
  );
}

async function post(transport: Transport, { urlEnv, url }: Webhook, notice: Notice): Promise<Finding[]> {
  const headers = { 'content-type': 'application/json' };
  const failure = await transport
    .send({ method: 'POST', url, headers, body: JSON.stringify(notice), timeoutMs: ANSWER_MS })
    .then(
      ({ status }) => (status >= 200 && status < 300 ? undefined : `it answered ${status}`),
      (error: unknown) => `it gave no answer (${messageOf(error) || 'the connection failed'})`,
    );
  const message = `the webhook in ${urlEnv} was not told of '${notice.occasion}': ${failure}`;
  return failure ? [warning({ code: 'not-notified', subject: urlEnv, message })] : [];
}
