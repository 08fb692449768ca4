import { once } from 'es-toolkit';
import { isHandedOver, isRelease, revisionOf, scheduleOf } from '../../manifest/kinds';
import type { Manifest } from '../../manifest/manifest';
import { settingsOf } from '../../manifest/review-settings';
import { firedAt, firingAfter } from '../../manifest/schedule';
import { Problem } from '../../model/finding';
import { sameDigests } from '../../model/node-record';
import type { Plan, Review } from '../../model/plan';
import { contentOf } from '../../planner/content';
import { changesSinceReview } from '../../planner/review';
import { forecast } from '../preflight/forecast';
import { specOf, type ApplyOptions } from '../run-spec';
import type { Services } from '../services';
import { partsFor } from './parts';
import { preflightFor } from './preflight-parts';
import { releasePlan } from './release-plan';

/** What `apply` would do. It writes nothing, and needs only a token that reads. */
export async function plan(
  services: Services,
  manifest: Manifest,
  options: Pick<ApplyOptions, 'outOfTurn' | 'adhoc' | 'review'> = {},
): Promise<Plan> {
  const { nomad, clock, askCheck } = services;
  const parts = partsFor(services, manifest.name);
  const { view, consul, journal, records } = parts;
  if (isRelease(manifest)) {
    await journal.open(manifest.name);
    return releasePlan(records, manifest, () => true);
  }
  const { spec, job, reader, access } = preflightFor(services, parts, specOf(manifest, options));
  const loadWork = once(() => Promise.all([access.checkReading(), view.loadWork()]));
  // A new revision has nodes to do, so the longest list is read beside the others. A failure shows where it is needed.
  const headStart = journal
    .open(spec.name)
    .then(() => (sameDigests(records.run?.work, spec.digests) ? undefined : loadWork()))
    .catch(() => undefined);
  try {
    await view.loadNodes();
    await reader.readNodes();
    return await forecast({ nomad, view, consul, clock, reader, job, askCheck, applying: false }, loadWork);
  } finally {
    await headStart;
  }
}

/** What the controller would do with a run that it was handed now. With a schedule, that is the next firing. */
export async function planForController(services: Services, manifest: Manifest, review?: Review): Promise<Plan> {
  const [revision, schedule] = [revisionOf(manifest), scheduleOf(manifest)];
  const next = schedule && firingAfter(schedule, services.clock.date());
  const first = next && manifest.kind === 'maintenance' ? firedAt(manifest, next) : manifest;
  const changes = changesSinceReview({ review, manifest }, []);
  if (changes.length > 0) throw new Problem(changes);
  const planned = await plan(services, first, { review: review && { ...review, settings: settingsOf(first) } });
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
