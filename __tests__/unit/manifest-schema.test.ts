import { join } from 'node:path';
import { omit } from 'es-toolkit';
import { normalizeAddress } from '../../lib/manifest/cluster';
import { digestsOf } from '../../lib/manifest/identity';
import { parseManifest } from '../../lib/manifest/manifest';
import { readManifest } from '../../lib/manifest/manifest-file';
import { readPlan } from '../../lib/manifest/plan-file';
import { withEarlierDefaults } from '../../lib/manifest/policy';
import { asReviewed, settingsOf } from '../../lib/manifest/review-settings';
import { parseDuration } from '../../lib/manifest/durations';
import { reviewOf } from '../../lib/model/plan';

const BASE = { version: 1, kind: 'maintenance', name: 'monthly', nodes: { all: true }, job: { script: 'true' } };
const parse = (changes: object = {}) => parseManifest({ ...BASE, ...changes }, 'm.yaml');
const sample = (name: string) => join(__dirname, 'samples', name);

test('the defaults are those of the manual', () => {
  expect(parse()).toMatchObject({
    rerunOn: 'change',
    retryFailed: false,
    keepIneligible: false,
    nodes: { allowEmpty: false },
    job: { driver: 'raw_exec', timeout: 1_800_000 },
  });
  expect(parse().policy).toEqual({
    maxUnavailable: 1,
    canaryNodes: 1,
    strategy: 'continuous',
    overlap: true,
    cordon: 'brief',
    grace: 0,
    deadline: 3_600_000,
    onDeadline: 'halt',
    force: false,
    ignoreSystemJobs: false,
    surge: 'auto',
    neverSurge: [],
    allowUnplaced: [],
    ignoreUnhealthy: [],
    ignoreOwners: [],
    consulMaintenance: false,
    waveInterval: 0,
    maxFailedNodes: 0,
    blackouts: [],
    checks: [],
    approval: 'none',
    rebalance: 'auto',
    unset: ['strategy', 'overlap', 'canaryNodes', 'cordon', 'surge', 'rebalance'],
    drains: true,
  });
});

test.each([
  ['90s', 90_000],
  ['1h30m', 5_400_000],
  ['1.5h', 5_400_000],
  ['2d', 172_800_000],
  ['250ms', 250],
  ['0', 0],
  ...['', '90', '-5s', '1h 30m', '5M', '1,5h', 'h'].map((text): [string, undefined] => [text, undefined]),
])('the duration %j is %j ms', (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
});

test.each([
  ['nomad.example.com:4646', 'http://nomad.example.com:4646'],
  [' https://nomad.example.com/ ', 'https://nomad.example.com'],
  ['http://[::1]:4646/nomad//', 'http://[::1]:4646/nomad'],
  ['unix:///run/nomad.sock', 'unix:///run/nomad.sock'],
  ['unix://nomad.sock', undefined],
  ['http://user:secret@nomad.example.com', undefined],
])('the address %j is %j', (text, address) => {
  expect(normalizeAddress(text, false)).toBe(address);
});

test.each([
  [{ polcy: {} }, 'm.yaml: polcy is not a known option\n  did you mean policy?'],
  [{ policy: { max_unavailable: 2 } }, 'policy.max_unavailable is not a known option\n  did you mean maxUnavailable?'],
  [{ nodes: { all: true, exclude: { name: ['a'] } } }, 'did you mean names?'],
  [{ hooks: { zzzzzzzz: 'x' } }, 'the known ones are beforeDrain, afterReturn'],
  [{ script: 'true' }, 'script is not a known option\n  did you mean job.script?'],
  [{ maxUnavailable: 2 }, 'did you mean policy.maxUnavailable?'],
  [{ nodes: ['a', 'b'] }, 'nodes must be an object, such as { all: true } or { names: [NAME, ...] }'],
  [{ nodes: undefined }, 'nodes is required'],
  [{ version: undefined }, 'version is required: add `version: 1`'],
  [{ kind: undefined, Kind: 'drain' }, 'Kind is not a known option\n  did you mean kind?'],
  [{ policy: { deadline: 90 } }, "policy.deadline has no unit: write '90s' for seconds or '90m' for minutes"],
  [{ job: { script: 'true', timeout: '30' } }, 'job.timeout has no unit'],
  [{ revision: 2026.1 }, 'revision must be text, but was read as a number, which may have changed it: put it in'],
  [{ nodes: { meta: { gpu: 1.5 } } }, 'nodes.meta.gpu must be text in quotes'],
  [{ nodes: {} }, 'nodes selects nothing: give all: true'],
  [{ nodes: { names: [] } }, 'nodes.names must not be an empty list'],
  [{ nodes: { all: true, nomadVersion: ' ' } }, 'nodes.nomadVersion must be a semver range'],
  [{ policy: { maxUnavailable: '0%' } }, `a share from '1%' to '100%', or 'all' (got "0%")`],
  [{ policy: { maxFailedNodes: 1 } }, 'policy.maxFailedNodes must be below maxUnavailable (1)'],
  [{ policy: { force: true, surge: 'all' } }, 'policy.surge cannot go with force'],
  [{ policy: { window: { start: '22:00', end: '4:00', timeZone: 'Berlin' } } }, 'timeZone must be a time zone'],
  [{ job: { script: 'true', jobspec: 'job "a" {}' } }, 'but has script and jobspec'],
  [{ job: { jobspec: '{"Job": ' } }, 'job.jobspec starts like JSON but does not parse'],
  [{ version: 2 }, 'version must be 1; a later format needs a later release'],
])('%j is refused', (changes, message) => {
  expect(() => parse(changes)).toThrow(message);
});

test.each([{ tokenEnv: 'hunter2-0000' }, { address: 'https://me:hunter2@nomad.example.com' }, { token: 'hunter2' }])(
  'a secret put into %j is refused without being repeated',
  (cluster) => {
    expect(() => parse({ cluster })).toThrow(/^m.yaml: cluster\.(?![^]*hunter2)/);
  },
);

describe("a job's identity", () => {
  const identity = (job: object) => digestsOf(parse({ job: { script: 'true', ...job } })).job;

  test.each([{ timeout: '1m' }, { resources: { cpu: 1 } }, { driver: 'raw_exec', namespace: 'default', env: {} }])(
    'ignores %j',
    (job) => expect(identity(job)).toBe(identity({})),
  );

  test.each([{ script: 'false' }, { env: { A: '1' } }, { verify: 'true' }, { reboot: {} }])('follows %j', (job) =>
    expect(identity(job)).not.toBe(identity({})),
  );
});

// Users hold files like these, and journals hold these digests. If one of these tests fails, mend the code.
describe('version 1', () => {
  test.each(['maintenance-v1.json', 'drain-v1.json'])('of %s keeps its meaning', (name) => {
    const { policy, ...rest } = withEarlierDefaults(readManifest(sample(name)));
    expect({ ...rest, policy: omit(policy, ['unset']) }).toMatchSnapshot();
  });

  test('of a job keeps its digest, so that an upgrade starts no run', () => {
    expect(digestsOf(parse())).toEqual({ revision: '74234e98afe7498f', job: '537e4f28cd4cd90c' });
    expect(digestsOf(readManifest(sample('maintenance-v1.json')))).toEqual({
      revision: '56886304db7a09cc',
      job: 'a7414a2b924c6519',
    });
  });

  test('of a saved plan is read, and still fits the manifest that it was made from', () => {
    const review = reviewOf(readPlan(sample('plan-v1.json')));
    expect(review.nodes!.map((node) => node.name)).toEqual(['1', '2', '3', '4', '5', '6'].map((n) => `worker-${n}`));
    expect(review.risks).toEqual(['gap prod/ledger main']);
    expect(review.settings).toEqual(settingsOf(asReviewed(readManifest(sample('maintenance-v1.json')), review)));
  });
});

describe('undo', () => {
  const job = { script: 'true', undo: 'false' };
  const replacing = { runOn: 'executor', replacedBy: { all: true } };

  test.each<[string, object]>([
    ['state', { state: 'undone' }],
    ['state', { state: 'undone', job, runBy: 'controller', schedule: { cron: '0 2 * * sat' } }],
    ['state', { state: 'undone', job: { script: 'true', ...replacing } }],
    ['job.undo', { job: { ...job, ...replacing } }],
    ['job.undo', { state: 'undone', job: { ...job, undo: ' ' } }],
  ])('rejects %s in %j', (subject, changes) => {
    expect(() => parse(changes)).toThrow(
      expect.objectContaining({ findings: [expect.objectContaining({ code: 'bad-input', subject })] }),
    );
  });

  test('enters neither the identity nor the settings of a run that is applied', () => {
    const written = parse({ job, state: 'applied' });
    expect([digestsOf(written), settingsOf(written)]).toEqual([digestsOf(parse()), settingsOf(parse())]);
  });

  test('has digests that never change', () => {
    expect(digestsOf(parse({ job, state: 'undone' }))).toMatchInlineSnapshot(`
     {
       "job": "6ee52196c2f6876b",
       "revision": "undo-2db4c069f38831ae",
     }
    `);
  });
});
