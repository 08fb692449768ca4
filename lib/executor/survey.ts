import { isReady } from '../model/cluster';
import { badInput, Problem } from '../model/finding';
import { count, formatDuration, names } from '../model/words';
import type { Run } from './run';
import { nothingMatches, select, valuesOf } from './selection';

const CAPACITY_POLL_MS = 2000;

/** Reads which nodes match and what has been done to them. The view's nodes must be loaded. */
export async function survey(run: Run): Promise<void> {
  const { manifest, ledger } = run;
  await run.journal.open(run.name);
  const matched = await select(run, manifest.nodes);
  const firstRun = run.options.adhoc || !ledger.pages.exists;
  if (matched.length === 0 && firstRun && !manifest.nodes.allowEmpty && !run.options.review) {
    throw await nothingMatches(run, manifest.nodes);
  }
  run.matched = matched.map(({ id, name }) => ({ id, name }));
  await readConsul(run);
}

export async function readConsul(run: Run): Promise<void> {
  if (run.consul) run.inMaintenance = await run.consul.foreignMaintenance();
}

export async function readTopology(run: Run): Promise<void> {
  const { topology } = run.policy;
  if (!topology) return;
  if (topology === 'datacenter') {
    run.topology = new Map([...run.view.nodes.values()].map((node) => [node.id, node.datacenter]));
    return;
  }
  const key = topology.slice(topology.indexOf('.') + 1);
  run.topology = await valuesOf(run, run.matched, topology.startsWith('meta.') ? 'Meta' : 'Attributes', key);
  if (run.matched.length > 0 && !run.matched.some(({ id }) => run.topology.has(id))) {
    const message = `topology is ${topology}, which none of ${names(run.matched)} has`;
    throw badInput('policy.topology', message, 'mend the key, or leave it out');
  }
}

/** What `waitFor` still lacks. The run's own nodes are no new capacity. */
export async function missingCapacity(run: Run): Promise<string | undefined> {
  const { waitFor } = run.manifest;
  if (!waitFor) return undefined;
  const own = new Set(run.matched.map((node) => node.id));
  const fresh = (await select(run, waitFor.nodes)).filter(
    (node) => isReady(node) && node.eligible && !own.has(node.id),
  );
  return fresh.length >= waitFor.count ? undefined : `${fresh.length} of ${count(waitFor.count, 'new node')} ready`;
}

export async function awaitCapacity(run: Run): Promise<void> {
  const { waitFor } = run.manifest;
  if (!waitFor) return;
  const wait = { subject: 'new capacity', everyMs: CAPACITY_POLL_MS, deadline: run.clock.now() + waitFor.timeout };
  const missing = await run.until(wait, async () => {
    await run.view.loadNodes();
    return missingCapacity(run);
  });
  if (!missing) return;
  throw Problem.of({
    code: 'no-capacity',
    subject: 'waitFor',
    message: `waited ${formatDuration(waitFor.timeout)} for new capacity, and found ${missing}`,
    remedy: 'check that the nodes start and match waitFor.nodes, outside the group itself; or raise waitFor.timeout',
  });
}
