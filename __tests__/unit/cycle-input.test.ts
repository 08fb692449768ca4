import { askCheck } from '../../lib/cli/checks';
import { policyOf } from '../../lib/cli/policy-flags';
import { digestsOf } from '../../lib/manifest/identity';
import { parseManifest } from '../../lib/manifest/manifest';
import { policySchema, withEarlierDefaults } from '../../lib/manifest/policy';
import { settingsOf } from '../../lib/manifest/review-settings';

const parse = ({ job, ...more }: { job?: object; [key: string]: unknown } = {}) =>
  parseManifest(
    { version: 1, kind: 'maintenance', name: 'x', nodes: { all: true }, job: { script: 'true', ...job }, ...more },
    'm',
  );
const check = (fields: object) => ({ policy: { checks: [{ name: 'a', ...fields }] } });
const blackout = (fields: object) => ({ policy: { blackouts: [{ from: '2026-12-24', to: '2026-12-26', ...fields }] } });

test.each<[Parameters<typeof parse>[0], RegExp]>([
  [{ drain: false, job: { reboot: {} } }, /job.reboot needs a drained node/],
  [{ drain: false, policy: { surge: 'all' } }, /policy.surge needs a drained node/],
  [{ job: { runOn: 'executor', reboot: {} } }, /job.reboot cannot go with runOn: 'executor'; have the script restart/],
  [{ job: { runOn: 'executor', script: undefined, jobspec: 'job "x" {}' } }, /job.jobspec cannot go with runOn/],
  [{ job: { replacedBy: { all: true } } }, /job.replacedBy needs runOn: 'executor'/],
  [{ job: { runOn: 'executor', replacedBy: {} } }, /job.replacedBy selects nothing/],
  [{ job: { aheadAtOnce: 2 } }, /aheadAtOnce is for unless and prepare/],
  [{ policy: { approval: 'wave', strategy: 'continuous' } }, /approval cannot be 'wave' with strategy 'continuous'/],
  [{ policy: { approval: 'canary', canaryNodes: 0 } }, /approval needs canaryNodes/],
  [{ policy: { rebalance: true, force: true } }, /rebalance .*cannot go with force/],
  [{ policy: { window: [{ start: '22:00', end: '25:00' }] } }, /policy.window\[0\].end must be a time of day/],
  [{ policy: { window: [{ start: '22:00', ned: '04:00' }] } }, /did you mean end/],
  [{ policy: { window: [] } }, /must not be an empty list/],
  [{ policy: { window: '22:00' } }, /policy.window must be an object, or a list of them/],
  [blackout({ from: '2026-02-30' }), /blackouts\[0\].from must be a date that exists/],
  [blackout({ to: '24.12.2026' }), /blackouts\[0\].to must be a date that exists/],
  [blackout({ to: '2026-12-23' }), /blackouts\[0\].to must be later than from/],
  [blackout({ timeZone: 'Europe/Bonn' }), /timeZone must be a time zone/],
  [check({}), /checks\[0\] needs exactly one of command, http, prometheus, but has none/],
  [check({ http: 'ftp://example.com' }), /http must be a URL/],
  [
    { policy: { checks: Array(2).fill({ name: 'a', command: 'true' }) } },
    /checks\[1\].name is that of an earlier check/,
  ],
])('%j is rejected with its cause', (input, message) => {
  expect(() => parse(input)).toThrow(message);
});

test.each([
  check({ http: 'https://user:hunter2@example.com' }),
  check({ prometheus: { address: 'http://example.com', query: 'up', tokenEnv: 'hunter2.secret' } }),
])('a secret in %j is rejected and not shown', (input) => {
  expect(() => parse(input)).toThrow(/^(?!.*hunter2)/s);
});

test('the new props at their defaults change neither the work nor the settings', () => {
  const policy = { checks: [], blackouts: [], approval: 'none' };
  const [plain, spelt] = [parse(), parse({ drain: true, policy, job: { runOn: 'node' } })];

  expect([digestsOf(spelt), settingsOf(spelt)]).toEqual([digestsOf(plain), settingsOf(plain)]);
  expect(
    Object.keys(settingsOf(withEarlierDefaults(plain))).filter((key) =>
      /drain|checks|blackouts|approval|rebalance|\.runOn|unless/.test(key),
    ),
  ).toEqual([]);
});

test.each([{ unless: 'true' }, { prepare: 'true' }, { runOn: 'executor' }])('%j is another job', (job) => {
  expect(digestsOf(parse({ job }))).not.toEqual(digestsOf(parse()));
});

test('the flags give the same policy as a manifest', () => {
  const flags = {
    ...{ window: ['sat,sun/22:00-04:00', '12:00-13:00'], windowDays: 'wed', windowTimeZone: 'Europe/Berlin' },
    ...{ blackout: ['2026-12-24..2026-12-26', '2026-12-31'], approval: 'wave', rebalance: true, checkTimeout: '1m' },
    ...{ checkCommand: ['a=test 1 = 1'], checkPrometheus: ['b=up == 0'], prometheusAddress: 'http://example.com' },
  };
  const timeZone = 'Europe/Berlin';
  const policy = {
    window: [
      { days: ['sat', 'sun'], start: '22:00', end: '04:00', timeZone },
      { days: ['wed'], start: '12:00', end: '13:00', timeZone },
    ],
    blackouts: [
      { from: '2026-12-24', to: '2026-12-26', timeZone },
      { from: '2026-12-31', to: '2026-12-31', timeZone },
    ],
    checks: [
      { name: 'a', timeout: '1m', command: 'test 1 = 1' },
      { name: 'b', timeout: '1m', prometheus: { address: 'http://example.com', query: 'up == 0' } },
    ],
    ...{ approval: 'wave', rebalance: true },
  };

  expect(policyOf(flags)).toEqual(policySchema.parse(policy));
});

test.each([
  [{ blackout: ['2026-13-01'] }, /^--blackout must be a date/],
  [{ checkHttp: ['a=example.com'] }, /^--check-http must be a URL/],
  [{ checkPrometheus: ['a=up'] }, /^--prometheus-address is required/],
  [{ checkTimeout: '1m' }, /^--check-timeout works only with a check/],
])('%j is rejected by its flag', (flags, message) => {
  expect(() => policyOf(flags)).toThrow(message);
});

test.each([
  [{}, undefined],
  [{ warnings: [], infos: ['metric might not be a counter'] }, undefined],
  [{ warnings: ['PromQL info: metric might not be a counter'] }, undefined],
  [{ warnings: ['store eu-1 is down'] }, 'its answer may be incomplete: store eu-1 is down'],
])("Prometheus's empty answer with %j gives the failure %s", async (more, failure) => {
  const body = Buffer.from(JSON.stringify({ status: 'success', data: { resultType: 'vector', result: [] }, ...more }));
  const transport = { send: async () => ({ status: 200, headers: {}, body }), stream: jest.fn(), converse: jest.fn() };
  const [asked] = parse(check({ prometheus: { address: 'http://prometheus.invalid', query: 'ALERTS' } })).policy.checks;

  expect(await askCheck({ env: {}, baseDir: '.', transport }, asked!, new AbortController().signal)).toEqual({
    failure,
  });
});

test.each(['1.1h', '30d', '50d'])('a command check may have a timeout of %s', async (timeout) => {
  const transport = { send: jest.fn(), stream: jest.fn(), converse: jest.fn() };
  const [asked] = parse(check({ command: 'sleep 0.1', timeout })).policy.checks;

  const asking = { env: {}, baseDir: '.', transport };
  expect(await askCheck(asking, asked!, new AbortController().signal)).toEqual({});
});
