import type { JobDocument } from '../../../../lib/clients/job-document';
import { notOnNode } from '../../../../lib/clients/job-document';
import { hasKey, hasValue } from '../../../../lib/clients/filter';
import { Probes } from '../../../../lib/clients/probes';
import { hasEnded } from '../../../../lib/model/cluster';
import { NODES, soon, type Case, type Stage } from './stage';

const ref = (jobId: string) => ({ namespace: 'default', jobId });
const live = async ({ nomad }: Stage, id: string) =>
  (await nomad.allocationsOf(ref(id))).filter((each) => !hasEnded(each));

export const evaluated = (stage: Stage, id: string) =>
  soon(stage, async () => {
    const evaluation = await stage.nomad.evaluation(id, 'default');
    expect(evaluation?.status).not.toBe('pending');
    return evaluation!;
  });

export const variables: Case = async ({ nomad: { variables } }) => {
  const place = { namespace: 'default', path: 'contract/a' };
  const first = await variables.write(place, { n: '1' }, 0);
  expect(await variables.write(place, { n: '2' }, 0)).toBeUndefined();
  const second = await variables.write(place, { n: '2' }, first);
  expect(second).toBeGreaterThan(first!);
  expect(await variables.write(place, { n: '2' }, first)).toBeUndefined();
  await variables.remove(place, first);
  expect(await variables.read(place)).toEqual({ items: { n: '2' }, index: second });
  expect(await variables.list({ ...place, path: 'contract/' })).toEqual(new Map([['contract/a', second]]));
  await expect(variables.write(place, { n: 'x'.repeat(65_536) })).rejects.toThrow(/64KiB/);
  await expect(variables.write({ ...place, path: 'contract/a.b' }, { n: '1' })).rejects.toThrow(/invalid path/);
  await variables.remove(place, second);
  expect(await variables.read(place)).toBeUndefined();
  expect(await variables.write(place, { n: '3' }, second)).toBeUndefined();
};

export const listsAndProbes: Case = async ({ nomad, nodeId, api }) => {
  expect(await nomad.nodeIds(hasValue('Meta', 'odd.key', ['other', '/a "b" é']))).toEqual([nodeId('park-1')]);
  expect(await nomad.nodeIds(`not (${hasKey('Meta', 'odd.key')})`)).toHaveLength(NODES.length - 1);
  await expect(nomad.nodeIds('Name === 1')).rejects.toThrow(/filter/);
  expect((await nomad.nodes()).map(({ cpu, memory }) => [cpu, memory])).toEqual(NODES.map(() => [4000, 4096]));
  expect((await api<object[]>('/v1/nodes'))[0]).not.toHaveProperty('Meta');

  const ids = NODES.map(({ name }) => nodeId(name)).sort();
  const page = await nomad.http.send({ path: '/v1/nodes', query: { per_page: 2, next_token: ids[1] } });
  expect(JSON.parse(page.body.toString())).toMatchObject([{ ID: ids[1] }, { ID: ids[2] }]);
  expect(page.headers['x-nomad-nexttoken']).toBe(ids[3]);

  const probes = new Probes(nomad.http);
  expect(await probes.policies()).toBe('off');
  const allowed = [
    probes.writesNodes(),
    probes.submitsJobs('default'),
    probes.changesVariables('default', 'contract/'),
  ];
  expect(await Promise.all(allowed)).toEqual([true, true, true]);
};

export const surgeAndStop: Case = async (stage) => {
  const { nomad, api } = stage;
  const job = ref('web');
  const deployment = (status: string, jobVersion: number) =>
    soon(stage, async () => expect(await nomad.latestDeployment(job)).toMatchObject({ status, jobVersion }));
  await api('/v1/jobs', { Job: stage.service('web', { datacenters: ['surge'], check: 'nomad', minHealthyTime: 0.2 }) });
  await deployment('successful', 0);
  const [old] = await live(stage, 'web');
  const original = (await nomad.job(job))!;
  const edited = (group: object): JobDocument => ({
    ...original,
    TaskGroups: [{ ...original.TaskGroups[0]!, ...group }],
  });
  const Update = { ...original.TaskGroups[0]!.Update, Canary: 1 };
  const surged = edited({
    Update,
    Constraints: [...(original.TaskGroups[0]!.Constraints ?? []), notOnNode(old!.nodeId)],
  });

  expect(original).toMatchObject({ Version: 0, Stable: true });
  expect((await nomad.dryRun(surged)).updates).toEqual({
    main: { Place: 0, Canary: 1, DestructiveUpdate: 0, Stop: 0 },
  });
  const huge = edited({ Tasks: [{ ...original.TaskGroups[0]!.Tasks[0]!, Resources: { CPU: 50, MemoryMB: 9000 } }] });
  expect((await nomad.dryRun(huge)).failures.get('main')?.reasons.join()).toMatch(/memory exhausted on/);
  await nomad.registerIfUnchanged(surged, original.JobModifyIndex! - 1);
  await nomad.registerIfUnchanged(original, original.JobModifyIndex!);
  expect(await nomad.job(job)).toMatchObject({ Version: 0, JobModifyIndex: original.JobModifyIndex });

  await nomad.registerIfUnchanged(surged, original.JobModifyIndex!);
  await deployment('running', 1);
  await expect(api('/v1/job/web/scale', { Target: { Group: 'main' }, Count: 2 })).rejects.toThrow(/active deployment/);
  await soon(stage, async () => {
    expect(await live(stage, 'web')).toContainEqual(expect.objectContaining({ canary: true, startedHealthy: true }));
  });
  expect((await live(stage, 'web')).map((each) => each.wanted)).toEqual([true, true]);
  await nomad.promote((await nomad.latestDeployment(job))!.id, 'default');
  await deployment('successful', 1);
  expect((await nomad.job(job))?.Stable).toBe(true);

  await nomad.markUnstable(job, 1);
  await nomad.revert(job, 0, 0);
  expect(await nomad.job(job)).toMatchObject({ Version: 1, Stable: false });
  await nomad.revert(job, 1, 0);
  await deployment('successful', 2);
  const all = await nomad.allocationsOf(job);
  expect(all).toHaveLength(2);
  expect(all.filter((each) => each.wanted)).toMatchObject([{ canary: false, startedHealthy: true }]);
  expect((await nomad.job(job))?.TaskGroups).toEqual(original.TaskGroups);

  const current = all.find((each) => each.wanted)!;
  expect(await nomad.checks(current)).toEqual([{ name: 'http', passes: true, pending: false }]);
  stage.sicken('web');
  await soon(stage, async () =>
    expect(await nomad.checks(current)).toEqual([{ name: 'http', passes: false, pending: false }]),
  );
  expect((await nomad.allocationsOf(job)).find(({ id }) => id === current.id)?.startedHealthy).toBe(true);

  await nomad.markUnstable(job, 0);
  expect((await nomad.job(job))?.Version).toBe(0);
  expect((await nomad.jobVersions(job)).map((each) => each.Version)).toEqual([2, 1, 0]);
};

export const cordonedNode: Case = async (stage) => {
  const { nomad, api } = stage;
  const node = stage.nodeId('system-1');
  const agent = stage.system('agent', { datacenters: ['system'] });
  const count = (id: string, clientStatus: string, n: number) =>
    soon(stage, async () => expect(await live(stage, id)).toMatchObject(Array(n).fill({ clientStatus })));
  const slow = stage.service('slow', { datacenters: ['system'], stopDelay: 1.5, minHealthyTime: 0.2 });
  await Promise.all([agent, slow].map((Job) => api('/v1/jobs', { Job })));
  await count('agent', 'running', 1);
  await soon(stage, async () => expect((await nomad.latestDeployment(ref('slow')))?.status).toBe('successful'));
  // The update below must not meet a deployment that is still under way.
  await soon(stage, async () => expect((await nomad.latestDeployment(ref('agent')))?.active).toBeFalsy());

  await nomad.setEligible(node, false);
  // A young client also updates its node by itself, so one try may see a change that is not ours.
  await soon(stage, async () => {
    const { modifyIndex } = (await nomad.node(node))!;
    await nomad.setEligible(node, false);
    expect((await nomad.node(node))?.modifyIndex).toBe(modifyIndex);
  });

  // It is stopped although there is nowhere for it to go.
  const [old] = await live(stage, 'slow');
  const { EvalID } = await api<{ EvalID: string }>(`/v1/allocation/${old!.id}/stop`, {});
  expect([...(await evaluated(stage, EvalID)).failures.keys()]).toEqual(['main']);
  expect(await live(stage, 'slow')).toMatchObject([{ wanted: false, leaving: false, clientStatus: 'running' }]);

  await api('/v1/jobs', { Job: { ...agent, Priority: 60 } });
  await count('slow', 'running', 0);
  await count('agent', 'running', stage.legacy ? 1 : 0);
  await nomad.startDrain(node, 'contract', {});
  await soon(stage, async () => {
    expect(await nomad.node(node)).toMatchObject({ draining: false, eligible: false, lastDrain: { run: 'contract' } });
  });

  await nomad.endDrain(node, true);
  await count('agent', 'running', 1);
  await soon(stage, async () => expect(await live(stage, 'slow')).toMatchObject([{ startedHealthy: true }]));

  await nomad.setEligible(node, false);
  await nomad.stopAllocation((await live(stage, 'agent'))[0]!);
  await count('agent', 'running', 0);
  await nomad.setEligible(node, true);
  await count('agent', 'running', 1);
};
