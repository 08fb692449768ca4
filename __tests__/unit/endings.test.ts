import { endingOfAllocation } from '../../lib/executor/node-job/endings';
import { stageSizes } from '../../lib/executor/node-job/stage-sizes';
import { jobSchema } from '../../lib/manifest/job';
import type { Allocation } from '../../lib/model/cluster';

const event = (type: string, exitCode = 0, message = '') => ({ type, exitCode, message });
const STARTED = event('Started');

function endingOf(tasks: Record<string, ReturnType<typeof event>[]>) {
  const states = Object.entries(tasks).map(([name, events]) => [
    name,
    { state: 'dead', failed: false, started: events.includes(STARTED), events },
  ]);
  const allocation = {
    group: 'patch',
    wanted: true,
    clientStatus: 'complete',
    tasks: Object.fromEntries(states),
  } as Allocation;
  const ending = endingOfAllocation(allocation, 'job', Object.keys(tasks));
  return ending.is === 'passed' ? ending.is : ending.message;
}

test.each([
  [
    'each main task exits 0',
    { a: [STARTED, event('Terminated')], b: [STARTED, event('Terminated'), event('Killing')] },
    /^passed$/,
  ],
  [
    'a helper follows its leader',
    {
      a: [STARTED, event('Terminated')],
      b: [STARTED, event('Leader Task Dead'), event('Killing'), event('Terminated', 130)],
    },
    /^passed$/,
  ],
  [
    'Nomad kills a task that then exits 0',
    { a: [STARTED, event('Killing', 0, 'exceeded max_run_duration'), event('Terminated')] },
    /a was stopped .*max_run_duration/,
  ],
  [
    'Nomad kills it while it is parked',
    { a: [STARTED, event('Terminated')], b: [event('Killing')] },
    /b never started/,
  ],
  ['one exits with another code', { a: [STARTED, event('Terminated', 137)] }, /a exited with code 137 .*memory/],
])('an allocation is complete, and %s', (_, tasks, expected) => {
  expect(endingOf(tasks)).toMatch(expected);
});

test.each([
  [{ script: 'x' }, 4096, [1024]],
  [{ script: 'x', reboot: { when: 'x' }, verify: 'x' }, 4096, [1024, 512, 512]],
  [{ script: 'x', reboot: { when: 'x' }, verify: 'x' }, 900, [512, 64, 256]],
  [
    {
      script: 'x',
      resources: { memory: 50 },
      reboot: { resources: { memory: 60 } },
      verify: 'x',
      verifyResources: { memory: 70 },
    },
    4096,
    [50, 60, 70],
  ],
])('the job %j on a node of %d MB gets %j MB', (job, memory, expected) => {
  const sizes = Object.values(stageSizes(jobSchema.parse(job), { cpu: 1000, memory }));
  expect(sizes.slice(0, expected.length).map((size) => size.memory)).toEqual(expected);
});
