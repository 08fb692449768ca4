import type { JobDocument } from '../../../../lib/clients/job-document';
import { addressOf } from '../../../../lib/clients/raft';
import { hasEnded } from '../../../../lib/model/cluster';
import { evaluated } from './scheduling';
import { type Case, soon, type Stage } from './stage';

const ref = (jobId: string) => ({ namespace: 'default', jobId });
const wanted = async ({ nomad }: Stage, id: string) =>
  (await nomad.allocationsOf(ref(id))).filter((each) => each.wanted && !hasEnded(each));
const versions = async (stage: Stage, id: string) => (await wanted(stage, id)).map((each) => each.jobVersion).sort();

const deployment = (stage: Stage, id: string, status: string, jobVersion: number) =>
  soon(stage, async () => {
    const latest = await stage.nomad.latestDeployment(ref(id));
    expect(latest).toMatchObject({ status, jobVersion });
    return latest!;
  });

export const untidyService: Case = async (stage) => {
  const { api } = stage;
  const options = { datacenters: ['untidy'], minHealthyTime: 0.2 };
  const groups = { front: {}, back: { update: { MaxParallel: 0 } } };
  await api('/v1/jobs', { Job: stage.service('mixed', { ...options, groups }) });
  await deployment(stage, 'mixed', 'successful', 0);
  await stage.sleep(2000);
  const verdicts = (await wanted(stage, 'mixed')).map(({ group, startedHealthy, clientStatus }) => [
    group,
    startedHealthy,
    clientStatus,
  ]);
  expect(verdicts.sort()).toEqual([
    ['back', undefined, 'running'],
    ['front', true, 'running'],
  ]);

  await api('/v1/jobs', { Job: stage.service('shop', options) });
  await deployment(stage, 'shop', 'successful', 0);
  await api('/v1/jobs', { Job: stage.service('shop', { ...options, meta: { release: '2' }, update: { Canary: 1 } }) });
  const { id } = await deployment(stage, 'shop', 'running', 1);
  await soon(stage, async () => expect(await versions(stage, 'shop')).toEqual([0, 1]));
  await api(`/v1/deployment/pause/${id}`, { DeploymentID: id, Pause: true });
  expect(await deployment(stage, 'shop', 'paused', 1)).toMatchObject({ active: true });
  await api(`/v1/deployment/fail/${id}`, { DeploymentID: id });
  await deployment(stage, 'shop', 'failed', 1);
  await soon(stage, async () => expect(await versions(stage, 'shop')).toEqual([0]));
  expect((await stage.nomad.job(ref('shop')))?.Version).toBe(1);
};

export const halfDeployedSystemJob: Case = async (stage) => {
  const { nomad, api } = stage;
  const options = { datacenters: ['half'], minHealthyTime: 0.2 };
  await api('/v1/jobs', { Job: stage.system('half', options) });
  await soon(stage, async () =>
    expect(await wanted(stage, 'half')).toMatchObject(Array(3).fill({ clientStatus: 'running' })),
  );
  // Before 1.11 a system job has no deployments, and so is never half deployed.
  if (stage.legacy) return expect(await nomad.latestDeployment(ref('half'))).toBeUndefined();
  await soon(stage, async () => expect((await nomad.latestDeployment(ref('half')))?.active).toBeFalsy());
  await api('/v1/jobs', { Job: stage.system('half', { ...options, meta: { release: '2' }, update: { Canary: 10 } }) });
  await deployment(stage, 'half', 'running', 1);
  await soon(stage, async () => expect(await versions(stage, 'half')).toEqual([0, 0, 1]));

  const old = (await wanted(stage, 'half')).find((each) => each.jobVersion === 0)!;
  await nomad.setEligible(old.nodeId, false);
  await evaluated(stage, await nomad.evaluate(ref('half')));
  expect(await versions(stage, 'half')).toEqual([0, 1]);
  await nomad.setEligible(old.nodeId, true);
  await soon(stage, async () =>
    expect((await wanted(stage, 'half')).find((each) => each.nodeId === old.nodeId)?.jobVersion).toBe(1),
  );
};

export const forcedBatch: Case = async (stage) => {
  const { nomad, api } = stage;
  const job = stage.batch('report', { datacenters: ['batch'], seconds: 600 });
  const nodes = [stage.nodeId('batch-1'), stage.nodeId('batch-2')];
  const trial = (...Constraints: object[]) =>
    nomad.dryRun({
      ...job,
      ...{ ID: 'trial', Type: 'sysbatch' },
      Constraints: [
        { LTarget: '${node.unique.id}', Operand: 'set_contains_any', RTarget: nodes.join() },
        ...Constraints,
      ],
      TaskGroups: job.TaskGroups.map((group) => ({ ...group, ReschedulePolicy: null })),
    } as unknown as JobDocument);
  expect((await trial()).updates.main?.Place).toBe(2);
  expect((await trial({ LTarget: '${node.unique.name}', Operand: '=', RTarget: 'batch-1' })).updates.main?.Place).toBe(
    1,
  );
  expect((await trial({ LTarget: '${meta.none}', Operand: '=', RTarget: 'x' })).failures.get('main')?.kind).toBe(
    'unsuited',
  );

  await api('/v1/jobs', { Job: job });
  await soon(stage, async () => expect(await wanted(stage, 'report')).toMatchObject([{ clientStatus: 'running' }]));
  const [first] = await wanted(stage, 'report');
  await nomad.startDrain(first!.nodeId, 'contract', {}, true);
  await soon(stage, async () =>
    expect((await nomad.allocationsOf(ref('report'))).find(({ id }) => id === first!.id)?.clientStatus).toBe(
      'complete',
    ),
  );
  expect(await wanted(stage, 'report')).toHaveLength(stage.legacy ? 1 : 0);
  expect(await nomad.answers(first!.nodeId)).toBe(true);
};

export const serverLists: Case = async (stage) => {
  const { nomad } = stage;
  const [member, another] = await nomad.members();
  expect([member, another]).toEqual([expect.objectContaining({ alive: true, region: 'global' }), undefined]);
  expect(member!.name).toMatch(/^server(-1)?$/);
  const address = addressOf(member!);
  await soon(stage, async () => {
    const { peers, leader, autopilot } = await nomad.raft.read();
    expect([peers, leader, autopilot?.get(address)]).toEqual([
      [address],
      address,
      expect.objectContaining({ Healthy: true, Voter: true }),
    ]);
  });
};
