import { settingsOf } from '../../manifest/identity';
import type { Manifest } from '../../manifest/manifest';
import type { NodeRef } from '../../model/cluster';
import { PLAN_VERSION, type Plan } from '../../model/plan';
import { count } from '../../model/words';
import { checkReadAccess } from '../access';
import { forecast } from '../forecast';
import { Run, type ApplyOptions } from '../run';
import type { Services } from '../services';
import type { Session } from '../session';
import { survey } from '../survey';
import { releasable } from './release';

/** What `apply` would do. It writes nothing, and needs only a token that reads. */
export async function plan(
  services: Services,
  manifest: Manifest,
  options: Pick<ApplyOptions, 'urgent' | 'adhoc'> = {},
): Promise<Plan> {
  const run = new Run(services, manifest, options);
  if (isRelease(manifest)) {
    await run.journal.open(run.name);
    return releasePlan(run, manifest, () => true);
  }
  await run.view.loadNodes();
  await survey(run);
  return forecast(run, () => Promise.all([checkReadAccess(run), run.view.loadWork()]));
}

export const isRelease = (manifest: Manifest): boolean => manifest.kind === 'drain' && manifest.state === 'released';

export function releasePlan({ ledger }: Session, manifest: Manifest, only: (node: NodeRef) => boolean): Plan {
  const nodes = releasable(ledger)
    .filter(only)
    .map(({ id, name }) => ({ id, name }));
  const nothing = { cpu: 0, memory: 0 };
  const room = { needed: nothing, free: nothing, fits: true, judgedBy: 'estimate' } as const;
  return {
    version: PLAN_VERSION,
    name: manifest.name,
    kind: 'release',
    verdict: nodes.length > 0 ? 'ready' : 'nothing-to-do',
    reasons: nodes.length > 0 ? [`state is released (${count(nodes.length, 'node')})`] : [],
    matched: nodes.length,
    done: 0,
    maxUnavailable: nodes.length,
    cordon: { mode: 'wave' },
    waves: nodes.length > 0 ? [{ number: 1, nodes, moves: [], room }] : [],
    skipped: [],
    findings: [],
    settings: settingsOf(manifest),
  };
}
