import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { RunReport } from '../../lib/model/events';
import type { Plan } from '../../lib/model/plan';
import { runCli } from '../support/cli';
import { useCluster } from '../support/real';

describe('what was reviewed is what runs', () => {
  const worker = { meta: { role: 'worker' } };
  const real = useCluster({ clients: [worker, worker, {}] });

  const manifest = (script = real.work.script()) => ({
    version: 1,
    kind: 'maintenance',
    name: 'monthly',
    revision: 'one',
    nodes: worker,
    policy: { maxUnavailable: 'all' },
    job: { script },
  });
  const file = () => join(real.work.dir, 'plan.json');

  async function savePlan() {
    expect(await runCli(real.cluster, ['plan', manifest(), '--out', file()])).toMatchObject({ code: 0 });
    const plan: Plan = JSON.parse(readFileSync(file(), 'utf8'));
    return plan.waves.flatMap((wave) => wave.nodes.map((node) => node.name)).sort();
  }

  async function applyPlan(source = manifest()) {
    const result = await runCli(real.cluster, ['apply', source, '--plan', file(), '--yes', '--format', 'json']);
    return { ...result, report: JSON.parse(result.stdout) as RunReport };
  }

  /** The index of the variables and the events of a node also show a write that was undone. */
  async function everything() {
    const { address, api, clients } = real.cluster;
    const nodes = await Promise.all(
      clients.map(({ id }) => api<{ Events: { Subsystem: string }[] }>(`/v1/node/${id}`)),
    );
    return {
      variables: (await fetch(`${address}/v1/vars?namespace=*`)).headers.get('x-nomad-index'),
      jobs: (await api<{ JobModifyIndex: number }[]>('/v1/jobs?namespace=*')).map((job) => job.JobModifyIndex),
      allocations: (await real.cluster.allocations()).map(({ ID, DesiredStatus }) => [ID, DesiredStatus]),
      cordonsAndDrains: nodes.map((node) => node.Events.filter((event) => event.Subsystem !== 'Driver')),
    };
  }

  test('a node that joined is reported and not touched, and one that vanished is skipped', async () => {
    const { cluster, work } = real;
    const doomed = await cluster.addClient({ ...worker, name: 'doomed' });
    expect(await savePlan()).toEqual(['doomed', 'node-1', 'node-2']);

    await cluster.powerCut('doomed');
    await cluster.api(`/v1/node/${doomed.id}/purge`, {});
    await cluster.addClient({ ...worker, name: 'joined' });
    const eligibility = work.watchEligibility();
    const { code, report, stderr } = await applyPlan();

    expect([code, stderr]).toEqual([0, expect.stringContaining('joined')]);
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1, 'node-2': 1 });
    expect((await eligibility.stop()).everIneligible).toEqual(['node-1', 'node-2']);
    expect(report.nodes.find((node) => node.name === 'doomed')?.result).toBe('skipped');
    expect(JSON.stringify(report.findings)).toContain('joined');
  });

  test('a changed job is refused with the difference', async () => {
    await savePlan();
    const { code, stderr } = await applyPlan(manifest(real.work.script({ body: 'echo unreviewed' })));
    expect([code, stderr]).toEqual([2, expect.stringContaining('job.script')]);
    expect(real.work.log.runs()).toEqual([]);
    expect(await real.cluster.api('/v1/vars')).toEqual([]);
  });

  test('a gap that the plan did not show is refused, and runs once a plan has shown it', async () => {
    const { work } = real;
    await savePlan();
    await work.deploy(work.service('ledger'), ['node-1']);

    const refused = await applyPlan();
    expect(refused.code).toBe(2);
    expect(refused.report.findings.filter((each) => each.severity === 'refusal')).toEqual([
      expect.objectContaining({ message: expect.stringContaining('ledger') }),
    ]);
    expect([work.log.runs(), work.log.movesPerJob()]).toEqual([[], { ledger: 0 }]);

    await savePlan();
    expect((await applyPlan()).code).toBe(0);
    expect(work.log.runsPerNode()).toEqual({ 'node-1': 1, 'node-2': 1 });
  });

  test('planning writes nothing, and neither does an apply that cannot ask', async () => {
    const { cluster, work } = real;
    await work.deploy(work.service('web', { count: 2 }), ['node-1', 'node-2']);
    const source = { ...manifest(), policy: { surge: 'all' } };
    const before = await everything();

    const [text, markdown, unasked] = await Promise.all([
      runCli(cluster, ['plan', source]),
      runCli(cluster, ['plan', source, '--format', 'markdown']),
      runCli(cluster, ['apply', source]),
    ]);
    expect(text.stdout).toMatch(/^monthly: ready to maintain 2 nodes continuously[^]*step 2: [^]*surge: +default\/web/);
    expect(markdown.stdout).toContain('```mermaid');
    expect(unasked).toMatchObject({ code: 2, stderr: expect.stringContaining('no terminal to ask on') });
    expect(unasked.stdout).toContain('ready to maintain 2 nodes');
    expect(await everything()).toEqual(before);
  });
});
