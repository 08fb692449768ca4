// A webhook's URL is a secret, so messages name its variable.
import pLimit from 'p-limit';
import type { HttpResponse, Transport } from '../clients/transport';
import type { Manifest } from '../manifest/manifest';
import type { Clock } from '../model/clock';
import type { Occasion } from '../model/events';
import { badInput, warning, type Finding } from '../model/finding';
import { messageOf } from '../model/words';
import type { Notice } from '../report/notices';
import { keepSecret } from './secrets';

export interface Webhook {
  readonly urlEnv: string;
  readonly url: string;
  readonly on: readonly Occasion[];
  readonly output?: boolean;
}

interface Failure {
  readonly why: string;
  /** Absent if another try would fare no better. */
  readonly waitMs?: number;
}

const ANSWER_MS = 10_000;
const MOST_TRIES = 4;
const FIRST_WAIT_MS = 1000;
/** No try of a post begins later than this after its first. */
const RETRY_FOR_MS = 60_000;

export const webhooksOf = ({ notify = [] }: Pick<Manifest, 'notify'>): Webhook[] =>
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

/** Posts to one webhook, in order. A post that got no answer may arrive twice, which is better than not at all. */
export class Poster {
  private readonly inOrder = pLimit(1);
  /** One that is down gets one try for each notice until it takes one, so that it cannot keep a run from ending. */
  private isDown = false;

  /** Once `signal` has aborted, nothing is waited for. */
  constructor(
    private readonly webhook: Webhook,
    private readonly use: { readonly transport: Transport; readonly clock: Clock; readonly signal?: AbortSignal },
  ) {}

  /** Gives what went wrong. */
  async post(notice: Notice): Promise<Finding[]> {
    const { urlEnv, on } = this.webhook;
    const failure = on.includes(notice.occasion) && (await this.inOrder(() => this.deliver(notice)));
    if (!failure) return [];
    const message = `the webhook in ${urlEnv} was not told of '${notice.occasion}': ${failure.why}`;
    return [warning({ code: 'not-notified', subject: urlEnv, message })];
  }

  private async deliver(notice: Notice): Promise<Failure | undefined> {
    const { clock, signal } = this.use;
    const until = clock.now() + RETRY_FOR_MS;
    for (let tries = 1; ; tries++) {
      const failure = await this.send(notice, FIRST_WAIT_MS * 2 ** (tries - 1));
      const waitMs = failure?.waitMs ?? Infinity;
      if (this.isDown || tries === MOST_TRIES || clock.now() + waitMs > until || signal?.aborted) {
        this.isDown = failure !== undefined;
        return failure;
      }
      await clock.sleep(waitMs, signal);
    }
  }

  /** Slack and Mattermost answer 429 with `Retry-After` to more than about one post a second. */
  private async send(notice: Notice, waitMs: number): Promise<Failure | undefined> {
    const request = { url: this.webhook.url, headers: { 'content-type': 'application/json' }, timeoutMs: ANSWER_MS };
    try {
      const response = await this.use.transport.send({ ...request, method: 'POST', body: JSON.stringify(notice) });
      const { status } = response;
      if (status >= 200 && status < 300) return undefined;
      const mayPass = status === 408 || status === 429 || status >= 500;
      return { why: `it answered ${status}`, waitMs: mayPass ? Math.max(waitMs, this.askedWait(response)) : undefined };
    } catch (error) {
      return { why: `it gave no answer (${messageOf(error) || 'the connection failed'})`, waitMs };
    }
  }

  /** `Retry-After` is seconds or a date. */
  private askedWait({ headers }: HttpResponse): number {
    const asked = String(headers['retry-after'] ?? 0);
    return (/^[\d.]+$/.test(asked) ? Number(asked) * 1000 : Date.parse(asked) - this.use.clock.date()) || 0;
  }
}
