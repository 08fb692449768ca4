import { changes, type Change } from '../../../../lib/clients/event-stream';
import { gatePlaceOf, parkedJob, WRAPPED_GROUPS } from '../../../../lib/executor/node-job/parked-job';
import { parseResult } from '../../../../lib/executor/node-job/wrappers';
import { maintenanceSchema } from '../../../../lib/manifest/manifest';
import { evaluated } from './scheduling';
import { soon, type Case, type Stage } from './stage';

const TASK = WRAPPED_GROUPS.job;

/** The executor's own job and wrapper, for one node. */
export async function parkingOn(stage: Stage, name: string, script: string, memory = 64) {
  const { nomad } = stage;
  const node = (await nomad.node(stage.nodeId(name)))!;
  const ref = {
    namespace: 'default',
    jobId: `nomad-maintenance-${name}-00000000-00000000-000000${String(memory).padStart(5, '0')}`,
  };
  const job = { script, resources: { memory } };
  const manifest = maintenanceSchema.parse({ version: 1, kind: 'maintenance', name, nodes: { all: true }, job });
  const gate = gatePlaceOf(ref, TASK, TASK);
  const allocation = async () => (await nomad.allocationsOf(ref))[0]!;
  const log = async (type: 'stdout' | 'stderr') => (await nomad.log(await allocation(), TASK, type, 0)).toString();
  const task = async () => (await allocation()).tasks![TASK]!;
  return {
    node,
    ref,
    allocation,
    log,
    /** What stdout holds once the wrapper has added its result. */
    ending: async (output: string, result: unknown) =>
      `${output}[${(await allocation()).id}] nomad-maintenance result: ${result}\n`,
    task,
    park: async () => evaluated(stage, await nomad.register(parkedJob({ manifest, ref, node, stages: ['job'] }))),
    open: () => nomad.variables.write(gate, { open: 'true' }),
    close: () => nomad.variables.remove(gate),
    events: async () => (await task()).events.map((event) => event.type),
    result: (wanted: unknown) => soon(stage, async () => expect(parseResult(await log('stderr'))).toBe(wanted)),
  };
}

export const parking: Case = async (stage) => {
  const { nomad } = stage;
  const { node, ref, ...parked } = await parkingOn(stage, 'park-1', 'echo patched; exit 3');
  const seen: Change[] = [];
  const stop = new AbortController();
  const listening = (async () => {
    for await (const batch of changes(nomad.http, await nomad.nodesIndex(), stop.signal)) seen.push(...batch);
  })().catch(() => undefined);

  const tooLarge = await parkingOn(stage, 'park-1', 'true', 9000);
  expect((await tooLarge.park()).failures.get(TASK)?.reasons.join()).toMatch(/memory exhausted on 1/);
  await soon(stage, async () => {
    expect(seen.some(({ evaluation }) => evaluation?.job.endsWith('09000') && evaluation.status === 'blocked')).toBe(
      true,
    );
  });
  await nomad.purge(tooLarge.ref);

  await nomad.setEligible(node.id, false);
  await parked.park();
  expect(await nomad.allocationsOf(ref)).toEqual([]);
  await nomad.setEligible(node.id, true);
  await stage.sleep(500);
  expect(await nomad.allocationsOf(ref)).toEqual([]);
  await evaluated(stage, await nomad.evaluate(ref));
  await nomad.startDrain(node.id, 'contract', {});
  await expect(nomad.setEligible(node.id, true)).rejects.toThrow(/while it is draining/);
  await soon(stage, async () => expect(await parked.events()).toContain('Template'));
  expect(await parked.allocation()).toMatchObject({ wanted: true, clientStatus: 'pending' });
  expect(await parked.task()).toMatchObject({ state: 'pending', started: false });
  await expect(parked.log('stdout')).rejects.toThrow(/404.*not started yet/);
  expect(await nomad.hasStarted(await parked.allocation(), TASK)).toBe(false);

  await parked.open();
  await parked.result(3);
  await soon(stage, async () => expect(await parked.log('stdout')).toBe(await parked.ending('patched\n', 3)));
  expect((await nomad.log(await parked.allocation(), TASK, 'stdout', -3)).toString()).toBe(' 3\n');
  await soon(stage, async () => expect(await parked.task()).toMatchObject({ state: 'running', started: true }));
  expect(await nomad.hasStarted(await parked.allocation(), TASK)).toBe(true);
  expect((await nomad.node(node.id))?.draining).toBe(true);

  const index = await nomad.allocationsIndex();
  expect(index).toBeGreaterThanOrEqual((await parked.allocation()).createIndex);
  await soon(stage, async () => expect(seen.at(-1)?.index).toBeGreaterThanOrEqual(index));

  await nomad.purge(ref);
  await soon(stage, async () => {
    expect(await nomad.allocationsOf(ref)).toMatchObject(stage.legacy ? [{ clientStatus: 'complete' }] : []);
  });
  await nomad.endDrain(node.id, true);
  await soon(stage, async () => expect(seen.findLast((each) => each.node?.id === node.id)?.node?.eligible).toBe(true));
  stop.abort();
  await listening;
  const allocations = seen.flatMap(({ allocation }) => (allocation?.jobId === ref.jobId ? allocation : []));
  expect(allocations[0]).toMatchObject({ clientStatus: 'pending', jobType: '', memory: 64 });
  expect(allocations.at(-1)?.clientStatus).toBe(stage.legacy ? 'complete' : 'running');
  expect(seen.some(({ job, removed }) => job?.ID === ref.jobId && removed)).toBe(!stage.legacy);
  expect(seen.some(({ evaluation, removed }) => evaluation?.job.endsWith(ref.jobId) && removed)).toBe(true);
};

async function runningBehindClosedGate(stage: Stage, name: string, script: string) {
  const parked = await parkingOn(stage, name, script);
  await parked.park();
  await parked.open();
  await soon(stage, async () => expect(await parked.log('stdout')).toBe('begun\n'));
  await parked.close();
  return parked;
}

export const agentRestart: Case = async (stage) => {
  const parked = await runningBehindClosedGate(stage, 'restart-1', 'echo begun; sleep 3; echo ended');
  await stage.restartAgent('restart-1');
  await soon(stage, async () => expect((await parked.events()).at(-1)).toBe('Template'));
  expect(await parked.events()).not.toContain('Failed Restoring Task');
  expect((await parked.task()).state).toBe('running');
  await parked.result(0);
  await soon(stage, async () => expect(await parked.log('stdout')).toBe(await parked.ending('begun\nended\n', 0)));
};

export const powerCut: Case = async (stage) => {
  const parked = await runningBehindClosedGate(stage, 'reboot-1', 'echo begun; sleep 600');
  await stage.powerCycle('reboot-1');
  await soon(stage, async () => expect(await parked.events()).toContain('Failed Restoring Task'));
  expect(await parked.task()).toMatchObject({ state: 'pending', started: true });
  expect(await parked.allocation()).toMatchObject({ wanted: true, clientStatus: 'pending' });
  expect(parseResult(await parked.log('stderr'))).toBeUndefined();

  await parked.open();
  await parked.result('unknown');
  await soon(stage, async () => expect(await parked.log('stdout')).toBe(await parked.ending('begun\n', 'unknown')));
};
