import type { Nomad } from '../../lib/clients/nomad';
import { TaskLogs } from '../../lib/executor/node-job/task-logs';
import type { Allocation } from '../../lib/model/cluster';

const ended = { state: 'dead', failed: true, started: true, events: [] };
const allocation = { id: 'a1', tasks: { patch: ended } } as unknown as Allocation;

// `logs --follow` reads a failed node's output to its end at every look.
test.each([
  ['whose last line has no end', 1000, ['one', 'disk full']],
  ['that is too long to show whole', 5, ['[the output is long, so only its end follows]', 'one', 'disk full']],
])('output %s is shown once, however often it is read', async (_, bytes, expected) => {
  const log = async (_: Allocation, __: string, type: string, offset: number) =>
    Buffer.from(type === 'stdout' ? 'one\ndisk full' : '').subarray(offset);
  const lines: string[] = [];
  const logs = new TaskLogs({ log } as unknown as Nomad, (_, line) => lines.push(line), { lineLength: 100, bytes });

  for (let look = 0; look < 3; look++) await logs.read([allocation], true);

  expect(lines).toEqual(expected);
});

test('of a long log that is first read at its end, only the start and the end are fetched', async () => {
  const whole = Buffer.from(`${'a line\n'.repeat(100_000)}disk full`);
  let fetched = 0;
  const log = async (_: Allocation, __: string, type: string, offset: number, most = Infinity) => {
    const bytes = whole.subarray(offset).subarray(0, type === 'stdout' ? most : 0);
    fetched += bytes.length;
    return bytes;
  };
  const lines: string[] = [];
  const limits = { lineLength: 100, bytes: 10_000 };

  await new TaskLogs({ log } as unknown as Nomad, (_, line) => lines.push(line), limits).read([allocation], true);

  expect(lines.at(-1)).toBe('disk full');
  expect(fetched).toBeLessThan(20_000);
});
