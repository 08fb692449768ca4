import { checkNodes } from '../../lib/executor/operations/check';
import { checkLines, checkMarkdown } from '../../lib/report/check';
import { render } from '../../lib/report/lines';
import { reportLines } from '../../lib/report/run-text';
import { maintenance, MINUTE, named, simulation } from '../support/simulator/cases';
import { service } from '../support/simulator/workloads';

const withVolumes = (...names: string[]) => named(...names).map((node) => ({ ...node, hostVolumes: ['data'] }));

test.each([
  ['a retry', 'one', /no healthy copy for (up to )?1\dm/],
  ['a new revision', 'two', /no healthy copy for \d+s, and for an unknown time before that/],
])('an outage that lasted through a halt is not told as a short one by %s', async (_, revision, told) => {
  const sim = simulation({ nodes: withVolumes('A', 'B') });
  sim.deploy(service('db', { hostVolume: 'data', meta: { maintenance_stay: 'true' } }), ['A']);
  const patch = (revision: string) => maintenance('A', {}, { revision, job: { script: 'sleep 20' } });
  sim.world.scriptOn = () => 'exit 7';
  expect(render(reportLines(await sim.apply(patch('one'))))).not.toContain('before that');
  sim.world.scriptOn = () => undefined;
  await sim.pass(10 * MINUTE);
  if (revision === 'one') await sim.retry('patch');

  const report = await sim.apply(patch(revision));

  expect(report.outcome).toBe('done');
  expect(render(reportLines(report))).toMatch(told);
});

test('a check of many databases, each with lines of its own, stays short to read', async () => {
  const names = Array.from({ length: 300 }, (_, i) => `n${i}`);
  const sim = simulation({ nodes: withVolumes(...names) });
  for (const name of names) sim.deploy(service(`db-${name}`, { hostVolume: 'data' }), [name]);

  const found = await sim.finish(sim.start('check', (services) => checkNodes(services, { all: true })));

  expect(new Set(found.jobs.map(({ fix }) => fix?.lines.join())).size).toBe(300);
  expect(render(checkLines(found)).split('\n').length).toBeLessThan(200);
  expect(render(checkLines(found))).toContain('and 292 more sets of lines');
  expect(checkMarkdown(found)).toContain('maintenance_stay');
  expect(checkMarkdown(found)).toContain('and 270 more sets of lines');
});
