import { Poster } from '../../lib/cli/webhooks';
import type { Transport } from '../../lib/clients/transport';
import { systemClock } from '../../lib/model/clock';
import { OCCASIONS } from '../../lib/model/events';
import { remark } from '../../lib/report/notices';

type Answer = number | [status: number, retryAfter: string] | Error;

/** The last answer is given from then on. `tries` has the second at which each request came. */
function webhookAnswering(answers: Answer[], signal?: AbortSignal) {
  let now = 0;
  const tries: number[] = [];
  const sleep = (ms: number) => Promise.resolve(void (now += ms));
  const send: Transport['send'] = () => {
    const answer = answers[tries.push(now / 1000) - 1] ?? answers.at(-1)!;
    if (answer instanceof Error) return Promise.reject(answer);
    const [status, retryAfter] = typeof answer === 'number' ? [answer] : answer;
    return Promise.resolve({ status, headers: { 'retry-after': retryAfter }, body: Buffer.alloc(0) });
  };
  const clock = { ...systemClock, now: () => now, date: () => now, sleep };
  const webhook = { urlEnv: 'CHAT', url: 'http://127.0.0.1/hook', on: OCCASIONS };
  const poster = new Poster(webhook, { transport: { send } as Transport, clock, signal });
  return { tries, post: async () => (await poster.post(remark('a', 'halted', ''))).map(({ code }) => code) };
}

test.each<[string, Answer[], number[], string[]]>([
  ['waits as long as a 429 asks', [[429, '30'], 200], [0, 30], []],
  ['waits until the date that it names', [[503, new Date(9000).toUTCString()], 200], [0, 9], []],
  ['backs off after errors', [500, new Error('reset'), [502, 'soon'], 204], [0, 1, 3, 7], []],
  ['gives up after four tries', [500], [0, 1, 3, 7], ['not-notified']],
  ['gives up on a wait of over a minute', [[429, '3600']], [0], ['not-notified']],
  ['does not repeat what was rejected', [404], [0], ['not-notified']],
])('a post %s', async (_, answers, expected, codes) => {
  const { post, tries } = webhookAnswering(answers);
  expect([await post(), tries]).toEqual([codes, expected]);
});

test('a webhook that is down gets one try for each notice, until it takes one', async () => {
  const { post, tries } = webhookAnswering([500, 500, 500, 500, 500, 200, 500, 200]);
  expect(await Promise.all([post(), post(), post(), post()])).toEqual([['not-notified'], ['not-notified'], [], []]);
  expect(tries).toEqual([0, 1, 3, 7, 7, 7, 7, 8]);
});

test('a run that was cancelled does not wait', async () => {
  const { post, tries } = webhookAnswering([500], AbortSignal.abort());
  expect([await post(), tries]).toEqual([['not-notified'], [0]]);
});
