import { ApiError } from '../../lib/clients/http';
import type { JobDocument } from '../../lib/clients/job-document';
import type { Nomad } from '../../lib/clients/nomad';
import { loadJobspec } from '../../lib/executor/node-job/jobspec';
import { parkedJob } from '../../lib/executor/node-job/parked-job';
import { submit } from '../../lib/executor/node-job/parking';
import type { MaintenanceManifest } from '../../lib/manifest/manifest';
import { Fleet, manifestOf } from './planner-support';

const task = { Name: 'patch', Driver: 'raw_exec' };
const jobspec = (job: object = {}, group: object = {}) => ({
  Type: 'batch',
  TaskGroups: [{ Name: 'main', Tasks: [task], ...group }],
  ...job,
});
const load = (job: object) => loadJobspec({} as Nomad, (manifestOf({ job }) as MaintenanceManifest).job);

test.each([
  ['has the type service', jobspec({ Type: undefined })],
  ['is periodic', jobspec({ Periodic: { Spec: '@daily' } })],
  ['requires a payload', jobspec({ ParameterizedJob: { Payload: 'required' } })],
  ['requires the meta kernel', jobspec({ ParameterizedJob: { MetaRequired: ['kernel'] } })],
  ['has count 2', jobspec({}, { Count: 2 })],
  ['uses Consul Connect', jobspec({}, { Services: [{ Connect: {} }] })],
  ['has no main task', jobspec({}, { Tasks: [{ ...task, Lifecycle: { Hook: 'poststop' } }] })],
  ['has the task "main/a.b"', jobspec({}, { Tasks: [{ Name: 'a.b' }] })],
  ['has a group maintenance-verify', jobspec({}, { Name: 'maintenance-verify' })],
  ['is not a Nomad job: TaskGroups.0.Tasks', jobspec({}, { Tasks: 3 })],
])('a jobspec is refused that %s', async (complaint, spec) => {
  await expect(load({ jobspec: spec })).rejects.toThrow(`the jobspec ${complaint}`);
});

test('a parameterized jobspec is accepted with its meta', async () => {
  const spec = jobspec({ ParameterizedJob: { MetaRequired: ['kernel'] } });
  expect(await load({ jobspec: spec, meta: { kernel: '6.1' } })).toEqual(spec);
});

test('a job for an old client has both settings that outlast a reboot, unless the servers reject that', async () => {
  const node = new Fleet('a').node('a', { version: '1.7.7' }).nodes.get('a')!;
  const job = parkedJob({
    manifest: manifestOf() as MaintenanceManifest,
    ref: { namespace: 'default', jobId: 'j' },
    node,
    stages: ['job'],
  });
  const settings = ({ TaskGroups: [group] }: JobDocument) => [
    Boolean(group!.MaxClientDisconnect),
    Boolean(group!.Disconnect),
  ];
  const picky = async (sent: JobDocument) => {
    if (settings(sent).every(Boolean))
      throw new ApiError('Nomad', 'POST', 500, 'using both lost_after and max_client_disconnect is not allowed');
    return settings(sent);
  };
  expect(await submit(job, async (sent) => settings(sent))).toEqual([true, true]);
  expect(await submit(job, picky)).toEqual([false, true]);
});
