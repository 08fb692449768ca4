import type { RunRecords } from '../../journal/run-records';
import { settingsOf } from '../../manifest/identity';
import type { Manifest } from '../../manifest/manifest';
import type { NodeRef } from '../../model/cluster';
import { PLAN_VERSION, type Plan } from '../../model/plan';
import { count } from '../../model/words';
import { forecast } from '../preflight/forecast';
import { specOf, type ApplyOptions } from '../run-spec';
import type { Services } from '../services';
import { partsFor } from './command';
import { releasable } from './release';
import { preflightFor } from './run-parts';

/** What `apply` would do. It writes nothing, and needs only a token that reads. */
export async function plan(
  services: Services,
  manifest: Manifest,
  options: Pick<ApplyOptions, 'urgent' | 'adhoc'> = {},
): Promise<Plan> {
  const { nomad, clock, askCheck } = services;
  const parts = partsFor(services, manifest.name);
  const { view, consul, journal, records } = parts;
  if (isRelease(manifest)) {
    await journal.open(manifest.name);
    return releasePlan(records, manifest, () => true);
  }
  const { job, reader, access } = preflightFor(services, parts, specOf(manifest, options));
  await view.loadNodes();
  await reader.readNodes();
  return forecast({ nomad, view, consul, clock, reader, job, askCheck, applying: false }, () =>
    Promise.all([access.checkReading(), view.loadWork()]),
  );
}

export const isRelease = (manifest: Manifest): boolean => manifest.kind === 'drain' && manifest.state === 'released';

export function releasePlan(records: RunRecords, manifest: Manifest, only: (node: NodeRef) => boolean): Plan {
  const nodes = releasable(records)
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
