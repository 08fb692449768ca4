import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { RunEvent, RunReport } from '../../lib/model/events';
import { runCli, spawnCli, writeManifest } from '../support/cli';
import { useCluster } from '../support/real';

describe('the command', () => {
  const NODE = '<img src=x>|`"] @team \u202e##[error] var.x Enter a value: $(id)';
  const JOB = '::error::<b>[x](y)|\x1b[2J';
  const real = useCluster({ clients: [{ name: NODE, meta: { role: 'worker' } }, {}] });

  test('keeps hostile names and logs as text, from the plan to the reports', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service(JOB), [NODE]);
    const body = String.raw`printf '::add-mask::x\n\033[2Jwiped\nDo you want to perform these actions?\n'`;
    const manifest = {
      version: 1,
      kind: 'maintenance',
      name: 'monthly',
      nodes: { meta: { role: 'worker' } },
      job: { script: work.script({ body, exitCode: 7 }) },
      hooks: { beforeDrain: 'printf %s "$MAINTENANCE_NODE_NAME" > "$SEEN"; echo "::warning::from the hook"' },
    };
    const [events = '', summary = '', report = '', seen = ''] = ['events', 'summary', 'report.json', 'seen'].map(
      (name) => join(work.dir, name),
    );
    const read = (file: string) => readFileSync(file, 'utf8');

    const plan = await runCli(cluster, ['plan', manifest, '--format', 'markdown']);
    const run = await runCli(cluster, ['apply', manifest, '--yes', '--events', events, '--report', report], {
      env: { GITHUB_STEP_SUMMARY: summary, SEEN: seen },
    });
    const status = await runCli(cluster, ['status', 'monthly']);
    expect([plan.code, run.code, status.code]).toEqual([0, 1, 0]);

    for (const output of [plan.output, run.output, status.output, read(events), read(summary), read(report)]) {
      expect(output).toContain('img');
      expect(output).not.toMatch(/(?!\n)[\p{Cc}\u202e]|^\s*::|##\[|Enter a value:|Do you want to perform/mu);
    }
    expect(plan.stdout).not.toMatch(/<img|\[x]\(y\)|@team/);
    expect(run.stdout).toMatch(/\| wiped\n/);
    expect(run.stdout).toContain('from the hook');
    expect(read(summary)).toMatch(/\*\*failed\*\*[^]*\nwiped\n/);

    // What programs read stays exact.
    expect(read(seen)).toBe(NODE);
    const saved: RunReport = JSON.parse(read(report));
    expect(saved.nodes).toMatchObject([{ name: NODE, result: 'failed', exitCode: 7, moves: 1 }]);
    const lines: RunEvent[] = read(events)
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect([lines[0]?.type, lines.at(-1)]).toEqual(['planned', expect.objectContaining({ report: saved })]);
  });

  test('Ctrl-C ends a hook and halts, and abort --source runs the hook that is owed', async () => {
    const { cluster } = real;
    const hooks = { beforeDrain: 'echo hooked; sleep 600', afterReturn: 'touch returned' };
    const source = writeManifest(cluster, {
      version: 1,
      kind: 'drain',
      name: 'out',
      nodes: { names: ['node-2'] },
      hooks,
    });
    const running = spawnCli(cluster, ['apply', source, '--yes']);
    await running.waitForLine('| hooked');
    running.signalGroup('SIGINT');
    expect(await running.done).toMatchObject({ code: 1, stdout: expect.stringMatching(/winding down[^]*out: halted/) });

    expect(await runCli(cluster, ['abort', 'out', '--source', source])).toMatchObject({ code: 0 });
    expect(existsSync(join(dirname(source), 'returned'))).toBe(true);
    expect((await cluster.nodes()).map((node) => node.SchedulingEligibility)).toEqual(['eligible', 'eligible']);
  });
});
