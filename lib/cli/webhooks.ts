// A webhook's URL is a secret, so messages name its variable.
import type { Transport } from '../clients/transport';
import type { Manifest } from '../manifest/manifest';
import { eachAtOnce } from '../model/async';
import type { Occasion } from '../model/events';
import { badInput, warning, type Finding } from '../model/finding';
import { messageOf } from '../model/words';
import type { Notice } from '../report/notices';
import { keepSecret } from './secrets';

interface Webhook {
  readonly urlEnv: string;
  readonly url: string;
  readonly on: readonly Occasion[];
}

const ANSWER_MS = 10_000;

export const webhooksOf = ({ notify = [] }: Manifest): Webhook[] =>
  notify.map((each) => ({ ...each, url: urlIn(each.urlEnv) }));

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

/** Posts to those that want the notice, and gives what went wrong. */
export async function postToAll(
  transport: Transport,
  webhooks: readonly Webhook[],
  notice: Notice,
): Promise<Finding[]> {
  const wanted = webhooks.filter(({ on }) => on.includes(notice.occasion));
  return (await eachAtOnce(wanted, (each) => post(transport, each, notice))).flat();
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
