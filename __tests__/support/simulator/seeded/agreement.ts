// `check` against plans with no policy, on a seed's fleet: of all its workers, and of each alone.
import { checkNodes } from '../../../../lib/executor/operations/check';
import { plan } from '../../../../lib/executor/operations/plan';
import { parseManifest } from '../../../../lib/manifest/manifest';
import { cannotRun, type Plan } from '../../../../lib/model/plan';
import type { Violation } from '../checkers/rules';
import { buildManifest, buildSimulation } from './build';
import type { Played } from './play';
import type { Scenario } from './scenario';
import { withWord } from './stateful';

const WORKERS = { meta: { role: 'worker' } };
const MOST_PLANNED_ALONE = 6;
/** For a lease to run out, and for what was moving to come to rest. */
const SETTLES_MS = 6 * 60_000;

const refusalsOf = ({ findings }: Pick<Plan, 'findings'>): string =>
  findings.flatMap(({ severity, message }) => (severity === 'refusal' ? message : [])).join('; ');

export async function compareCheck(scenario: Scenario, seed: number, checker = checkNodes): Promise<Played> {
  const sim = await buildSimulation(scenario, seed);
  // Some fleets have a run that was killed halfway.
  if (seed % 4 === 0) {
    const run = sim.startApply(withWord(buildManifest(scenario, sim.world.time.now), scenario.stateful));
    await sim.pass((seed % 40) * 1000);
    run.link.kill();
    await sim.pass(SETTLES_MS);
  }
  const startPlan = (nodes: object) => {
    const manifest = parseManifest(
      { version: 1, kind: 'maintenance', name: 'plain', nodes, job: { script: 'patch' } },
      'plan',
    );
    return sim.start('plain', (services) => plan(services, manifest));
  };
  const workers = [...sim.world.machines.values()].filter(({ meta }) => meta.role === 'worker');
  // All at one moment, since the fleet does not stand still.
  const checking = sim.start('check', (services) => checker(services, WORKERS));
  const whole = startPlan(WORKERS);
  const alone = workers.slice(0, MOST_PLANNED_ALONE).map(({ id }) => ({ id, process: startPlan({ ids: [id] }) }));

  const violations: Violation[] = [];
  const report = (text: string) => violations.push({ promise: 5, text });
  const [check, planned] = [await sim.finish(checking), await sim.finish(whole)];
  if (check.verdict === 'ready' && cannotRun(planned))
    report(`check passes, but the plan is refused: ${refusalsOf(planned)}`);
  if (check.verdict === 'refused' && !cannotRun(planned) && !planned.findings.some(({ code }) => code === 'skipped'))
    report(`the plan passes, but check refuses: ${refusalsOf(check)}`);
  for (const { id, process } of alone) {
    const [own, node] = [await sim.finish(process), check.nodes.find((each) => each.id === id)];
    if (node && node.state !== 'refused' && cannotRun(own))
      report(`check calls ${node.name} ${node.state}, but its plan is refused: ${refusalsOf(own)}`);
  }
  for (const { link, isWrite, method, path } of sim.network.exchanges)
    if (link === checking.link && isWrite) report(`check writes: ${method} ${path}`);
  const reached = [`check ${check.verdict}`, ...check.jobs.map(({ trouble }) => `check finds ${trouble}`)];
  return { violations, requests: sim.network.exchanges.length, reached: [...new Set(reached)] };
}
