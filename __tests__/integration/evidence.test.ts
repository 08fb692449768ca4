// What an auditor is shown, on real Nomad: outputs, the job's digest, and `status --exit-code`.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { RunReport } from '../../lib/model/events';
import type { HistoryReport } from '../../lib/model/history';
import type { Plan } from '../../lib/model/plan';
import { type Argument, runCli } from '../support/cli';
import { useCluster, waitFor } from '../support/real';
import { Reboots } from '../support/reboots';
import { apply, command, maintenance, NAME, nodeNames, startApply } from '../support/runs';

const real = useCluster({ clients: 2 });
const SECRET = 'hunter2-hunter2';
const OUT = '>>"$MAINTENANCE_OUTPUT"';
const lease = { cluster: { lease: '1s' } };

const json = async <T>(...args: Argument[]) =>
  JSON.parse((await runCli(real.cluster, [...args, '--format', 'json'])).stdout) as T;
const turnsOf = async (...args: string[]) => (await json<HistoryReport>('history', ...args)).turns;
const covered = async () => (await runCli(real.cluster, ['status', NAME, '--exit-code'])).code;

test('outputs outlast a kill and a reboot, and stay in the history of a run that is forgotten', async () => {
  const { cluster, work } = real;
  const [go, waits] = [join(work.dir, 'go'), join(work.dir, 'waits')];
  const reboots = new Reboots(work.dir);
  const script = `printf 'packages=3\\r\\n\\nkernel=old\\ntoken=%s\\n' "$TOKEN" ${OUT}
    echo forged=1; echo 'nomad-maintenance outputs: 613d31' >&2
    touch ${waits}; until [ -e ${go} ]; do sleep 0.1; done`;
  const verify = `echo kernel=new ${OUT}; echo not a pair ${OUT}; printf 'long=%02000d\\n' 0 ${OUT}`;
  const job = { ...reboots.job(), script, verify, env: { TOKEN: SECRET } };
  const manifest = maintenance(['node-1'], job, { revision: '2026-12', ...lease });
  const plan = await json<Plan>('plan', manifest);

  const inScript = startApply(cluster, manifest);
  await waitFor('the script', () => existsSync(waits));
  await inScript.killAll();
  writeFileSync(go, '');
  const inReboot = startApply(cluster, manifest);
  await waitFor('the reboot', () => reboots.count('asked', 'node-1'));
  await inReboot.killAll();
  await cluster.powerCut('node-1');
  reboots.boot('node-1');
  await cluster.startAgent('node-1');
  expect(await covered()).toBe(1);
  const report = await json<RunReport>('apply', manifest, '--yes');

  const outputs = { packages: '3', kernel: 'new', token: '[redacted]' };
  expect(report).toMatchObject({ outcome: 'done', findings: [{ code: 'bad-output', details: { length: 2 } }] });
  expect(report.story?.turns.map((turn) => turn.outputs)).toEqual([outputs]);
  expect(await covered()).toBe(0);

  await command(cluster, ['forget', NAME]);
  expect(await covered()).toBe(1);
  const turns = await turnsOf('--revision', '2026-12');
  expect(turns.map((turn) => [turn.run, turn.job, turn.outputs])).toEqual([[NAME, plan.job, outputs]]);
  expect(await command(cluster, ['history', NAME])).toMatch(new RegExp(`${plan.job} +node-1 .* packages=3 kernel=new`));
  await command(cluster, ['forget', NAME, '--history']);
  expect(await turnsOf()).toEqual([]);
});

test.each(['node', 'executor'])('a failed script and an undo leave outputs too, on the %s', async (runOn) => {
  const { cluster } = real;
  const script = `echo "at=$MAINTENANCE_NODE_NAME" ${OUT}; [ $MAINTENANCE_NODE_NAME = node-1 ]`;
  const job = { runOn, script, verify: `echo well=yes ${OUT}`, undo: `echo back=yes ${OUT}` };
  await apply(cluster, maintenance(nodeNames(2), job), 1);
  expect(await covered()).toBe(1);
  await apply(cluster, maintenance(nodeNames(2), job, { state: 'undone' }));
  expect(await covered()).toBe(1);

  expect((await turnsOf(NAME)).map(({ name, result, outputs }) => [name, result, outputs])).toEqual([
    ['node-1', 'done', { at: 'node-1', well: 'yes' }],
    ['node-2', 'failed', { at: 'node-2' }],
    ['node-2', 'done', { back: 'yes' }],
    ['node-1', 'done', { back: 'yes' }],
  ]);
});

test('a script that outlives a killed executor has its outputs found by the next', async () => {
  const { cluster, work } = real;
  const go = join(work.dir, 'go');
  const script = `echo asked=yes ${OUT}; until [ -e ${go} ]; do echo working; sleep 0.2; done`;
  const manifest = maintenance(['node-1'], { runOn: 'executor', script }, lease);
  const killed = startApply(cluster, manifest);
  await killed.waitForLine('| working');
  killed.signal('SIGKILL');
  writeFileSync(go, '');

  await apply(cluster, manifest, 1);
  expect(await turnsOf(NAME)).toMatchObject([{ result: 'unknown', outputs: { asked: 'yes' } }]);
});

test('abort keeps the outputs of a script that has ended, and hides its secrets with no manifest', async () => {
  const { cluster, work } = real;
  const [go, waits, ended] = ['go', 'waits', 'ended'].map((name) => join(work.dir, name)) as [string, string, string];
  const script = `touch ${waits}; until [ -e ${go} ]; do sleep 0.1; done; echo "token=$TOKEN" ${OUT}; touch ${ended}`;
  const killed = startApply(cluster, maintenance(['node-1'], { script, env: { TOKEN: SECRET } }, lease));
  await waitFor('the script', () => existsSync(waits));
  await killed.killAll();
  writeFileSync(go, '');
  await waitFor('its end', () => existsSync(ended));

  await command(cluster, ['abort', NAME]);
  expect(await turnsOf(NAME)).toMatchObject([{ outputs: { token: '[redacted]' } }]);
});
