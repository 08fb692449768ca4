import { execa } from 'execa';
import { PROJECT_ROOT } from '../../dev/toolchain';

// It is all computing, so its time grows with whatever else runs.
jest.setTimeout(20 * 60_000);

// In processes of their own: jest's sandbox makes the same code several times slower.
function simulate(...args: string[]) {
  return execa(process.execPath, ['--require', 'tsx/cjs', 'dev/simulate/main.ts', ...args], { cwd: PROJECT_ROOT });
}

test('300 seeds of clusters, policies and faults break no promise', async () => {
  const { stdout } = await simulate('--seeds', '300');

  expect(stdout).toMatch(/^300 seeds, .* 0 with a violation$/m);
  // A generator that stopped reaching these would pass without testing them.
  const steps = [
    'unless',
    'prepare',
    'replace',
    'park',
    'hook',
    'grace',
    'move',
    'consul',
    'job',
    'reboot',
    'verify',
    'return',
  ].map((step) => `step ${step}`);
  const times = ['pause for a window', 'pause for a blackout'];
  const execs = ['done', 'killed', 'node failed', 'node skipped', 'job left'].map((what) => `exec ${what}`);
  const runs = ['two runs at once', 'three runs at once', 'default policy'];
  const actions = ['may-stop', 'before-stop'].flatMap((name) =>
    ['service', 'system'].map((type) => `maintenance-${name} in a ${type} job`),
  );
  const data = ['pin', 'disk copied', 'disk lost', 'finding disk-left-behind', 'finding below-floor'];
  for (const what of [
    ...actions,
    ...['ready', 'refused', 'finds blocks', 'finds loses-data', 'finds down'].map((what) => `check ${what}`),
    ...data,
    'pause for an owner',
    ...runs,
    ...steps,
    ...times,
    ...execs,
    'killed',
    'halted',
    'paused',
    'refused',
    'eviction by promote',
  ]) {
    expect(stdout).toContain(` ${what}: `);
  }
});

test('a seed replays exactly', async () => {
  const [first, second] = await Promise.all([simulate('--seed', '7'), simulate('--seed', '7')]);

  expect(first.stdout).toContain('finished: done');
  expect(second.stdout).toBe(first.stdout);
});
