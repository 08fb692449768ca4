import { runAction } from '../../../../lib/clients/actions';
import { isPinned, withoutPin, withPin } from '../../../../lib/clients/job-pin';
import { hasEnded, type Allocation } from '../../../../lib/model/cluster';
import { contentOf, type JobSpec } from '../spec';
import { evaluated } from './scheduling';
import { type Case, soon, type Stage } from './stage';

const ref = (jobId: string) => ({ namespace: 'default', jobId });
const live = async ({ nomad }: Stage, id: string) =>
  (await nomad.allocationsOf(ref(id))).filter((each) => !hasEnded(each));

/** Its only copy, once that is healthy. */
const healthy = (stage: Stage, id: string, other?: Allocation) =>
  soon(stage, async () => {
    const copies = await live(stage, id);
    expect(copies).toMatchObject([{ clientStatus: 'running', startedHealthy: true }]);
    expect(copies[0]!.id).not.toBe(other?.id);
    return copies[0]!;
  });

const deployed = (stage: Stage, id: string, jobVersion: number) =>
  soon(stage, async () =>
    expect(await stage.nomad.latestDeployment(ref(id))).toMatchObject({ status: 'successful', jobVersion }),
  );

const setEligible = ({ api }: Stage, id: string, eligible: boolean) =>
  api(`/v1/node/${id}/eligibility`, { NodeID: id, Eligibility: eligible ? 'eligible' : 'ineligible' });

async function stopOnClosedNode(stage: Stage, copy: Allocation): Promise<string> {
  await setEligible(stage, copy.nodeId, false);
  return ((await stage.api(`/v1/allocation/${copy.id}/stop`, {})) as { EvalID: string }).EvalID;
}

export const pinnedCopy: Case = async (stage) => {
  const { nomad, api } = stage;
  const update = { AutoRevert: true, ProgressDeadline: 9e9 };
  await api('/v1/jobs', { Job: stage.service('pinned', { datacenters: ['pin'], healthyDeadline: 8, update }) });
  await deployed(stage, 'pinned', 0);
  const copy = await healthy(stage, 'pinned');
  const own = (await nomad.job(ref('pinned')))!;

  const edited = withPin(own, 'main', [copy.nodeId]);
  const { updates } = await nomad.dryRun(edited);
  expect(updates.main).toMatchObject({ DestructiveUpdate: 0, Stop: 0, Canary: 0 });
  await nomad.registerIfUnchanged(edited, own.JobModifyIndex!);
  await deployed(stage, 'pinned', 1);
  expect(await healthy(stage, 'pinned')).toMatchObject({ id: copy.id, jobVersion: 1 });

  await evaluated(stage, await stopOnClosedNode(stage, copy));
  await soon(stage, async () => expect(await live(stage, 'pinned')).toEqual([]));
  await api('/v1/job/pinned/evaluate', { JobID: 'pinned' });
  await stage.sleep(11_000);
  expect(await live(stage, 'pinned')).toEqual([]);
  expect((await nomad.latestDeployment(ref('pinned')))?.status).toBe(stage.legacy ? 'successful' : 'running');

  await setEligible(stage, copy.nodeId, true);
  const back = await healthy(stage, 'pinned', copy);
  expect(back.nodeId).toBe(copy.nodeId);
  expect(await api(`/v1/allocation/${back.id}`)).not.toHaveProperty('PreviousAllocation', copy.id);
  const pinned = (await nomad.job(ref('pinned')))!;
  expect([pinned.Version, isPinned(pinned)]).toEqual([1, true]);
  const groupsOf = ({ TaskGroups }: { TaskGroups: unknown }) => contentOf({ TaskGroups } as JobSpec);
  expect(groupsOf(withoutPin(pinned))).toBe(groupsOf(own));

  await nomad.revert(ref('pinned'), 1, 0);
  await deployed(stage, 'pinned', 2);
  expect(await healthy(stage, 'pinned')).toMatchObject({ id: back.id, jobVersion: 2 });
};

export const jobActions: Case = async (stage) => {
  // Jobs have actions from 1.7.
  if (stage.legacy) return expect(await stage.nomad.serviceIds('nowhere')).toEqual([]);
  const scripts = { yes: 'true', no: 'echo I lead; exit 7', slow: 'sleep 5' };
  const Actions = Object.entries(scripts).map(([Name, script]) => ({ Name, Command: '/bin/sh', Args: ['-c', script] }));
  await stage.api('/v1/jobs', { Job: stage.service('asked', { datacenters: ['action'], task: { Actions } }) });
  const copy = await healthy(stage, 'asked');
  await setEligible(stage, copy.nodeId, false);
  const run = (name: string, timeoutMs = 20_000) =>
    runAction(stage.nomad.http, { copy, task: 'work', name, timeoutMs });

  expect(await run('yes')).toEqual({});
  expect(await run('no')).toEqual({ failure: 'I lead' });
  expect(await run('slow', 1000)).toEqual({
    failure: expect.stringContaining('no answer'),
    unanswered: true,
    denied: false,
  });
  expect(await run('other')).toEqual({
    failure: expect.stringContaining('not found'),
    unanswered: false,
    denied: false,
  });
  expect(await stage.nomad.serviceIds('default')).toContain('asked');
};

export const failedDiskCopy: Case = async (stage) => {
  const { nomad, api } = stage;
  const modeOf = async (copy: Allocation, name: string) =>
    (await nomad.files(copy, 'alloc/data')).find(({ Name }) => Name === name)?.FileMode[0];
  const move = async (copy: Allocation): Promise<Allocation> => {
    await stopOnClosedNode(stage, copy);
    const heir = await healthy(stage, 'mover', copy);
    await setEligible(stage, copy.nodeId, true);
    const old = (await nomad.allocationsOn(copy.nodeId)).find(({ id }) => id === copy.id);
    expect(old?.legacy).toEqual({ heir: heir.id, awaitsHeir: false });
    return heir;
  };
  await api('/v1/jobs', { Job: stage.service('mover', { datacenters: ['disk'], disk: 'migrate' }) });
  await deployed(stage, 'mover', 0);
  const first = await healthy(stage, 'mover');
  stage.putOnDisk(first, 'rows', 'file');

  const second = await move(first);
  expect(await modeOf(second, 'rows')).toBe('-');

  stage.putOnDisk(second, 'socket', 'socket');
  const third = await move(second);
  expect(await modeOf(third, 'rows')).toBeUndefined();
  expect([await modeOf(second, 'rows'), await modeOf(second, 'socket')]).toEqual(['-', 'S']);
  await expect(nomad.files(third, 'alloc/data/none')).rejects.toThrow(/no such file/);
};
