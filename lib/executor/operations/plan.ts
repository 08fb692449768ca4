import { once } from 'es-toolkit';
import type { RunRecords } from '../../journal/run-records';
import { isHandedOver, isRelease, revisionOf, scheduleOf } from '../../manifest/kinds';
import type { Manifest } from '../../manifest/manifest';
import { asReviewed, settingsOf } from '../../manifest/review-settings';
import { firedAt, firingAfter } from '../../manifest/schedule';
import type { NodeRef } from '../../model/cluster';
import { Problem } from '../../model/finding';
import { sameDigests } from '../../model/node-record';
import { type Plan, PLAN_VERSION, type Review } from '../../model/plan';
import { count } from '../../model/words';
import { contentOf } from '../../planner/content';
import { changesSinceReview } from '../../planner/review';
import { forecast } from '../preflight/forecast';
import type { Services } from '../services';
import { type ApplyOptions, termsOf } from '../terms';
import { partsFor, preflightFor } from './parts';
import { releasable } from './release';

/** What `apply` would do. It writes nothing, and needs only a token that reads. */
export async function plan(
  services: Services,
  manifest: Manifest,
  options: Pick<ApplyOptions, 'outOfTurn' | 'adhoc' | 'review'> & { readonly from?: number } = {},
): Promise<Plan> {
  const parts = partsFor(services, manifest.name);
  const { view, journal, records } = parts;
  if (isRelease(manifest)) {
    await journal.open(manifest.name);
    return releasePlan(records, manifest, () => true);
  }
  const preflight = preflightFor(services, parts, termsOf(manifest, options));
  const { terms, reader, access } = preflight;
  const loadWork = once(() => Promise.all([access.checkReading(), view.loadWork()]));
  // A new revision has nodes to do, so the longest list is read beside the others. A failure shows where it is needed.
  const headStart = journal
    .open(terms.name)
    .then(() => (sameDigests(records.run?.work, terms.digests) ? undefined : loadWork()))
    .catch(() => undefined);
  try {
    await view.loadNodes();
    await reader.readNodes();
    await reader.refuseEmptyGroup();
    return await forecast({ ...preflight, applying: false, from: options.from ?? services.clock.date() }, loadWork);
  } finally {
    await headStart;
  }
}

/** What the controller would do with a run that it was handed now. With a schedule, that is the next firing. */
export async function planForController(services: Services, given: Manifest, review?: Review): Promise<Plan> {
  const manifest = asReviewed(given, review);
  const [revision, schedule] = [revisionOf(manifest), scheduleOf(manifest)];
  const next = schedule && firingAfter(schedule, services.clock.date());
  const first = next && manifest.kind === 'maintenance' ? firedAt(manifest, next) : manifest;
  const changes = changesSinceReview({ review, manifest }, []);
  if (changes.length > 0) throw new Problem(changes);
  const planned = await plan(services, first, {
    review: review && { ...review, settings: settingsOf(first) },
    from: next,
  });
  const { journal, records } = partsFor(services, manifest.name);
  await journal.refresh();
  const controller = {
    handed: records.handed !== undefined && !records.handed.source,
    schedule: next ? { ...schedule, next } : undefined,
  };
  // Even with no node to do now, the controller runs it on those that join.
  return { ...planned, revision, controller, content: contentOf(manifest), settings: settingsOf(manifest) };
}

/** What a deploy of this manifest leads to, whoever carries it out. */
export const planDeploy: typeof plan = (services, manifest, options) =>
  isHandedOver(manifest) ? planForController(services, manifest) : plan(services, manifest, options);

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
