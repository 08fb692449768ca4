// No exit 0 without evidence for every selected node.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { RunReport } from '../../lib/model/events';
import { type Argument, runCli, spawnCli } from '../support/cli';
import { eventually, useCluster } from '../support/real';
import { apply, command, exits, maintenance, nodeNames, QUICK } from '../support/runs';

describe('the outcome', () => {
  const real = useCluster({ clients: [{}, {}, {}] });

  /** The exit code, and the codes of the refusals. */
  async function ending(...args: Argument[]): Promise<string> {
    const { code, stdout } = await runCli(real.cluster, [...args, '--yes', '--format', 'json']);
    const { findings }: RunReport = JSON.parse(stdout);
    return [code, ...findings.filter(({ severity }) => severity === 'refusal').map((each) => each.code)].join(' ');
  }

  test('is no success over nodes that are cordoned or held, or over a group with a typo', async () => {
    const { cluster, work } = real;
    const job = { script: work.script() };
    await cluster.setEligible('node-1', false);
    await command(cluster, ['drain', 'node-2', '--yes']);

    expect(await ending('apply', maintenance(nodeNames(2), job))).toBe('1 skipped');
    expect(await ending('apply', maintenance(['node-2'], job))).toBe('1 skipped');
    expect(await ending('apply', maintenance(nodeNames(2), job, { onSkipped: 'warn' }))).toBe('0');
    expect(await ending('apply', maintenance(['worker-*'], job, { revision: '2' }))).toBe('2 no-nodes');
    expect(work.log.runs()).toEqual([]);
  });

  test('of a run whose last node is let go during its closing wait includes that node', async () => {
    const { cluster, work } = real;
    const [asked, go] = [join(work.dir, 'asked'), join(work.dir, 'go')];
    await command(cluster, ['drain', 'node-2', '--yes']);
    // It fails from the end of the first script, so the run waits for it with nothing else to do.
    const checks = [{ name: 'gate', command: `[ ! -e ${asked} ] || [ -e ${go} ]` }];
    const manifest = maintenance(
      nodeNames(2),
      { script: work.script({ body: `touch ${asked}` }) },
      { policy: { checks } },
    );
    const running = spawnCli(cluster, ['apply', manifest, '--yes', '--events', '-']);
    await running.waitForLine('"result":"done"');

    await command(cluster, ['release', 'adhoc']);
    writeFileSync(go, '');

    await exits(0, running);
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1, 'node-2': 1 });
  });

  test('of drain --monitor is no success under a wrong name', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web', QUICK), ['node-1']);
    await command(cluster, ['drain', 'node-1', '--detach', '--yes', '--name', 'rack-1']);

    expect(await ending('drain', 'node-1', '--monitor', '--name', 'rack1')).toBe('1 no-drain');
    await command(cluster, ['drain', 'node-1', '--yes', '--name', 'rack-1']);
    expect(await ending('drain', 'node-1', '--monitor', '--name', 'rack-1')).toBe('0');
  });

  test('is no success over a named node that is down, and only warns of one that a pattern matches', async () => {
    const { cluster, work } = real;
    const job = { script: work.script() };
    await cluster.powerCut('node-3');
    await eventually(async () => (await cluster.nodes()).some(({ Status }) => Status === 'down'));

    expect(await ending('apply', maintenance(['node-3'], job))).toBe('1 skipped');
    expect(await ending('drain', 'node-3')).toBe('1 skipped');
    expect(await ending('drain', 'node-3', '--on-skipped', 'warn')).toBe('0');
    await apply(cluster, maintenance(['node-*'], job));
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1, 'node-2': 1 });
  });
});
