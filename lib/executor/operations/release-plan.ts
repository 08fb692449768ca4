import type { RunRecords } from '../../journal/run-records';
import type { Manifest } from '../../manifest/manifest';
import { settingsOf } from '../../manifest/review-settings';
import type { NodeRef } from '../../model/cluster';
import { PLAN_VERSION, type Plan } from '../../model/plan';
import { count } from '../../model/words';
import { releasable } from './releasable';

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
