// What a policy that says nothing comes to.
import { policyOf } from '../../lib/cli/policy-flags';
import { withEarlierDefaults } from '../../lib/manifest/policy';
import { parseArguments } from './cli-support';
import { Fleet, manifestOf } from './planner-support';

const SHARED = { strategy: 'continuous', overlap: true, surge: 'auto', rebalance: 'auto', maxUnavailable: 1 };

test.each([
  [{}, { ...SHARED, canaryNodes: 1, cordon: 'brief' }],
  [{ kind: 'drain' }, { ...SHARED, canaryNodes: 0, cordon: 'auto' }],
  [{ drain: false }, { canaryNodes: 1, rebalance: false }],
  [{ policy: { maxUnavailable: 'all' } }, { canaryNodes: 0 }],
  [{ policy: { maxUnavailable: 'all', canaryNodes: 1 } }, { canaryNodes: 1 }],
  [{ policy: { maxUnavailable: 'all', approval: 'canary' } }, { canaryNodes: 1 }],
  [{ policy: { canaryNodes: 0 } }, { canaryNodes: 0 }],
  [{ policy: { approval: 'wave' } }, { strategy: 'waves' }],
  [{ policy: { cordon: 'auto' } }, { cordon: 'brief' }],
  [{ policy: { force: true } }, { rebalance: false }],
  [{ kind: 'drain', policy: { grace: 'forever' } }, { rebalance: false }],
])('the policy of %j has %j', (input, policy) => {
  expect(manifestOf(input).policy).toMatchObject(policy);
});

test('the earlier defaults replace only what is not set', () => {
  const earlier = (policy: object) => withEarlierDefaults(manifestOf({ policy })).policy;
  const set = { strategy: 'continuous', overlap: true, canaryNodes: 1, cordon: 'brief', surge: 'all', rebalance: true };

  expect(earlier(set)).toMatchObject(set);
  expect(earlier({})).toMatchObject({
    ...{ strategy: 'waves', overlap: false, canaryNodes: 0 },
    ...{ cordon: 'auto', surge: 'none', rebalance: false },
  });
});

test.each([
  ['drain', true],
  ['drain --overlap', true],
  ['drain --no-overlap', false],
])('`%s` has overlap: %s', (command, overlap) => {
  expect(policyOf(parseArguments(command).options).overlap).toBe(overlap);
});

test.each([
  ['surge', 'a singleton whose deploys have a canary', 'a', { hasCanary: true }, {}],
  ['gap', 'any other singleton', 'a', {}, {}],
  ['paced', 'several copies whose deploys have a canary', 'a b', { hasCanary: true }, {}],
  ['gap', 'one in neverSurge', 'a', { hasCanary: true }, { neverSurge: ['web'] }],
  ['gap', "one under surge: 'none'", 'a', { hasCanary: true }, { surge: 'none' }],
  ['gap', 'one that cannot run twice', 'a', { hasCanary: true, manualHealth: true }, {}],
])('the method is %s for %s', (method, _, on, group, policy) => {
  const plan = new Fleet('a b c').deploy('web', on, { group }).plan({ policy }, 'a');
  expect(plan).toMatchObject({ verdict: 'ready', waves: [{ moves: [{ method }] }] });
});
