import { selectorOf } from '../../lib/cli/commands/node-choice';
import { policyOf } from '../../lib/cli/policy-flags';
import { createProgram } from '../../lib/cli/program';
import { policySchema } from '../../lib/manifest/policy';
import { parseArguments } from './cli-support';

const policy = (flags: string) => policyOf(parseArguments(`drain ${flags}`).options);

// Scripts depend on these. Add to the snapshot, but never change or remove a line.
test('the commands and their flags', () => {
  const lines = createProgram('0', () => undefined).commands.flatMap((command) => [
    `${command.name()} ${command.usage()}`,
    ...command.options.map(({ flags, argChoices, defaultValue }) =>
      [' ', flags, argChoices?.join('|'), defaultValue && `(${defaultValue})`].filter(Boolean).join(' '),
    ),
  ]);
  expect(lines.join('\n')).toMatchSnapshot();
});

test.each(['drain', 'consul-sync --action drain'])('%s has a flag for every policy option', (command) => {
  const flags = `--max-unavailable 3 --canary-nodes 1 --topology meta.rack --cordon group --grace 1m --deadline 2m
    --on-deadline force --ignore-system-jobs logs --ignore-system-jobs csi-* --surge all --never-surge db
    --allow-unplaced kafka --ignore-unhealthy dev/* --ignore-owners old --consul-maintenance --wave-interval 3m --max-failed-nodes 2
    --window 22:00-04:00 --window-days Sat,sun --window-time-zone Europe/Berlin --max-duration 4h
    --strategy continuous --overlap --approval canary --rebalance --blackout 2026-12-24 --check-command up=true`;
  const { drains, unset, ...parsed } = policyOf(parseArguments(`${command} ${flags}`.split(/\s+/)).options);
  expect([drains, unset]).toEqual([true, []]);
  expect(parsed).toEqual({
    maxUnavailable: 3,
    canaryNodes: 1,
    topology: 'meta.rack',
    strategy: 'continuous',
    overlap: true,
    cordon: 'group',
    grace: 60_000,
    deadline: 120_000,
    onDeadline: 'force',
    force: false,
    ignoreSystemJobs: ['logs', 'csi-*'],
    surge: 'all',
    neverSurge: ['db'],
    allowUnplaced: ['kafka'],
    ignoreUnhealthy: ['dev/*'],
    ignoreOwners: ['old'],
    consulMaintenance: true,
    waveInterval: 180_000,
    maxFailedNodes: 2,
    window: { days: ['sat', 'sun'], start: '22:00', end: '04:00', timeZone: 'Europe/Berlin' },
    maxDuration: 14_400_000,
    approval: 'canary',
    rebalance: true,
    blackouts: [expect.objectContaining({ from: '2026-12-24', to: '2026-12-24' })],
    checks: [{ name: 'up', command: 'true', timeout: 900_000 }],
  });
  expect(Object.keys(parsed).sort()).toEqual(Object.keys(policySchema.in.shape).sort());
});

describe("Nomad's spelling", () => {
  test.each([
    ['-deadline 5m', { deadline: 300_000, onDeadline: 'force' }],
    ['-deadline=5m', { deadline: 300_000, onDeadline: 'force' }],
    ['--deadline 5m', { deadline: 300_000, onDeadline: 'halt' }],
    ['-no-deadline', { deadline: Infinity, onDeadline: 'halt' }],
    ['-force', { force: true, deadline: 0 }],
    ['-force=false', { force: false }],
    ['-ignore-system', { ignoreSystemJobs: true }],
    ['-ignore-system=false', { ignoreSystemJobs: false }],
    ['--ignore-system-jobs --yes', { ignoreSystemJobs: true }],
  ])('%s is %j', (flags, expected) => {
    expect(policy(flags)).toMatchObject(expected);
  });

  test('works for switches, the record and the connection, and leaves values and nodes alone', () => {
    const { args, options } = parseArguments(
      'drain -enable -yes=true -detach -keep-ineligible -m -force -meta a=b=c -meta=d=e -address=h:1 -region eu ' +
        '-namespace ops -token= -ca-cert ca -insecure -no-color -ignore-system f7476465 -- -odd',
    );
    expect(args).toEqual(['f7476465', '-odd']);
    expect(options).toEqual({
      ...{ enable: true, yes: true, detach: true, keepIneligible: true, message: '-force', meta: ['a=b=c', 'd=e'] },
      ...{ address: 'h:1', region: 'eu', namespace: 'ops', caCert: 'ca', tlsSkipVerify: true, color: false },
      ...{ ignoreSystemJobs: ['true'], name: 'adhoc', format: 'text' },
    });
  });
});

test.each([
  ['-deadline 5m -no-deadline', '-deadline and -no-deadline give --deadline two values'],
  ['-deadline 5m --on-deadline halt', '-deadline and --on-deadline give --on-deadline two values'],
  ['-deadline 5m -force', '--deadline cannot go with force'],
  ['-enable -disable', "'--disable' cannot be used with option '--enable'"],
  ['-monitor -enable', "'--monitor' cannot be used with option '--enable'"],
  ['-yes=maybe', '-yes takes no value but true or false'],
  ['-dealine 5m', 'Did you mean --deadline?'],
  ['--name= --all', '--name needs a value'],
  ['--name --yes', '--name needs a value'],
  ['--grace 90', "--grace has no unit: write '90s'"],
  ['--max-unavailable 0', '--max-unavailable must be'],
  ['--canary-nodes few', '--canary-nodes must be a whole number (got "few")'],
  ['--window 22:00', '--window must be like 22:00-04:00'],
  ['--window 22-04', '--window must be a time of day'],
  ['--window-days sat', '--window must be like'],
  ['--window 22:00-04:00 --window-days sat,sonday', "--window-days must be 'mon' or"],
  ['--window sax/22:00-04:00', "--window must be 'mon' or"],
  ['--window 01:00-02:00 --window sax/22:00-04:00 --window-days sat', "--window must be 'mon' or"],
  ['--window sat/01:00-02:00 --window 22:00-04:00 --window-days sax', "--window-days must be 'mon' or"],
  ['--window 22:00-04:00 --window-time-zone Mars', '--window-time-zone must be a time zone'],
])('drain %s is refused', (flags, message) => {
  expect(() => policy(flags)).toThrow(message);
});

describe('--match', () => {
  test('needs every key, and any value of one key', () => {
    const matches = 'meta.rack=a meta.rack=b meta.k=x=y attr.os.name=debian name=w-* pool=p class=c version=<1.9';
    expect(selectorOf([...matches.split(' '), 'datacenter=dc1', 'id=0a'])).toMatchObject({
      meta: { rack: ['a', 'b'], k: ['x=y'] },
      attributes: { 'os.name': ['debian'] },
      names: ['w-*'],
      ids: ['0a'],
      datacenters: ['dc1'],
      nodePools: ['p'],
      nodeClasses: ['c'],
      nomadVersion: '<1.9',
    });
  });

  test.each([
    ['worker', 'must be KEY=VALUE'],
    ['version=', 'needs a value'],
    ['version=old', '--match must be a semver range'],
    ['datacentre=dc1', 'did you mean datacenter?'],
    ['constructor=x', 'the keys are meta.KEY'],
    ['meta.role!=db', 'cannot select by "meta.role!"'],
  ])('%s is refused', (match, message) => {
    expect(() => selectorOf([match])).toThrow(message);
  });
});

test('a glob of 100,000 characters is bad input', () => {
  expect(() => selectorOf([`name=${'a*'.repeat(50_000)}`])).toThrow('at most 4096 characters');
});
