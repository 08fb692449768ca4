import type { Simulation } from '../simulation';
import { isAlive, isMaintenance, type Actor, type Node } from '../state';
import { selects, type RawManifest } from './rules';

type Listed = readonly { readonly id: string; readonly result: string }[];

/** The tasks of the jobspec that seeds use. */
const JOBSPEC_TASKS = ['fetch', 'install', 'tidy'];

/**
 * Promise 6: no exit 0 over a selected node that lacks the revision or is not drained, unless `onSkipped` allows it.
 * It goes by what has run on each machine. It knows no reviews and no `release --done`, which seeds do not draw.
 */
export function checkDone(sim: Simulation): void {
  const { world, checkers } = sim;
  const selectedAtStart = new Map<Actor, Node[]>();
  const lastDown = new Map<Node, number>();
  const selectedBy = (manifest: RawManifest): Node[] =>
    [...world.machines.values()].filter((node) => !node.purged && selects(manifest, node));

  sim.network.interceptors.unshift(({ link: { actor } }) => {
    const order = checkers.orderOf(actor);
    if (order && !selectedAtStart.has(actor)) selectedAtStart.set(actor, selectedBy(order.manifest));
    for (const node of world.machines.values()) if (node.status === 'down') lastDown.set(node, world.time.now);
    return undefined;
  });

  function judge(by: Actor, manifest: RawManifest, listed: Listed): void {
    const fault = (text: string): void => checkers.report(6, `${by.name} exits 0, though ${text}`);
    const selected = selectedAtStart.get(by) ?? [];
    if (listed.some(({ result }) => result === 'not-reached')) fault('it lists a node as not reached');
    if (selected.length + selectedBy(manifest).length === 0 && !manifest.nodes.allowEmpty && !hasBegun(sim, manifest))
      fault('its group matches no node');

    const lacks = new Map(selected.map((node) => [node, lackOf(sim, manifest, node)]));
    const anyIsDone = [...lacks.values()].includes(undefined) || hasBegun(sim, manifest);
    for (const [node, lack] of lacks) {
      const isSkipped = listed.some(({ id, result }) => id === node.id && result === 'skipped');
      // It may have gone before the run read its nodes.
      if (!lack || (node.purged && !isSkipped)) continue;
      const isDown = node.purged || node.status === 'down' || (lastDown.get(node) ?? 0) >= checkers.knownUntil(by);
      const isNamed = manifest.nodes.ids !== undefined || manifest.nodes.names?.includes(node.name);
      const isAllowed = manifest.onSkipped ? manifest.onSkipped === 'warn' : isDown && !isNamed && anyIsDone;
      if (!isSkipped || !isAllowed) fault(`${node.name} ${lack}`);
    }
  }

  // A command such as `abort` inherits an order, but shows no plan.
  const planned = new Set<Actor>();
  sim.listeners.push((event, { link: { actor } }) => {
    if (event.type === 'planned') planned.add(actor);
    if (event.type === 'finished' && event.report.outcome === 'done' && planned.has(actor))
      judge(actor, checkers.orderOf(actor)!.manifest, event.report.nodes);
  });
}

/** All that has run for this revision, on a node or on the deploying machine. */
function actsOf({ world, checkers }: Simulation, { name, revision }: RawManifest) {
  return [...world.sideRuns, ...world.acts, ...world.localActs].filter((act) => {
    const order = 'alloc' in act ? checkers.orderBehind(act.alloc) : checkers.orderOf(act.by);
    return order?.manifest.name === name && order.manifest.revision === revision;
  });
}

function hasBegun(sim: Simulation, manifest: RawManifest): boolean {
  if (manifest.kind === 'maintenance') return actsOf(sim, manifest).length > 0;
  return [...sim.world.machines.values()].some((node) => sim.checkers.records.stateOf(manifest.name, node) !== '');
}

function lackOf(sim: Simulation, manifest: RawManifest, node: Node): string | undefined {
  if (manifest.kind === 'drain') {
    const work = [...node.host.runs].filter(isAlive).find(({ spec }) => spec.Type !== 'system' && !isMaintenance(spec));
    return work ? `runs ${work.job.key}` : node.eligible ? 'is open' : undefined;
  }
  const { jobspec, reboot, verify, replacedBy } = manifest.job ?? {};
  const acts = actsOf(sim, manifest).filter((act) => act.node === node);
  const passed = (stage: string): boolean => acts.some((act) => act.stage === stage && act.outcome === 0);
  if (passed('unless') && !acts.some(({ stage }) => stage === 'job')) return undefined;
  // A node that joins later is taken for one that the revision has brought.
  if (replacedBy)
    return (node.host.destroyed ? node.purged : node.createIndex > sim.foundedAt) ? undefined : 'is not replaced';
  // What counts is a new boot ID, which a power cut may bring just before the command.
  const hasBooted =
    acts.some(({ stage }) => stage === 'reboot') ||
    (String(manifest.job?.script).includes('install-kernel') && hasBootedSinceJob(sim, node)) ||
    [...sim.checkers.once.rebootedByPowerCut].some(
      (alloc) => alloc.node === node && sim.checkers.orderBehind(alloc)?.manifest.name === manifest.name,
    );
  const missing = [...(jobspec ? JOBSPEC_TASKS : ['job']), ...(verify ? ['verify'] : [])].find((each) => !passed(each));
  return missing ? `never passed the ${missing} stage` : reboot && !hasBooted ? 'has not rebooted' : undefined;
}

/** The reboot that a script has scheduled may come before the run's own. */
function hasBootedSinceJob({ world }: Simulation, node: Node): boolean {
  const job = world.acts.findLast((act) => act.node === node && act.stage === 'job');
  return (node.host.bootedAt ?? 0) > (job?.endedAt ?? Infinity);
}
