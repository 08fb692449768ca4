// A run that the controller was given, by its command line or by a deploy.
import type { Variable } from '../clients/variables';
import { handoverPlace } from '../journal/controller-places';
import { type Handover, unpackHandover } from '../journal/handovers';
import { scheduleOf } from '../manifest/kinds';
import { type Manifest, notForController, parseManifest } from '../manifest/manifest';
import { withEarlierDefaults } from '../manifest/policy';
import { settingsOf } from '../manifest/review-settings';
import { isRecord } from '../model/collections';
import type { Allowances } from '../model/controller';
import { digest } from '../model/digest';
import { badInput, type Finding, findingsOf, Problem } from '../model/finding';
import { beyondAllowances } from '../planner/allowances';

export interface Assignment {
  readonly name: string;
  /** Changes with every deploy, and with what a source does or when. */
  readonly digest: string;
  readonly manifest: Manifest;
  /** Absent for a source. */
  readonly handover?: Handover;
  /** Where a source's commands run. */
  readonly baseDir?: string;
}

/** A stored run that is damaged, or that this controller may not run. */
export interface Unusable {
  readonly name: string;
  readonly findings: readonly Finding[];
}

export type MaybeAssignment = Assignment | Unusable;

export function fromSource(written: Manifest, baseDir?: string): Assignment {
  const { name } = written;
  const [fault] = notForController(written);
  if (fault) throw badInput(fault[0], `${name}: ${fault.join(' ')}`);
  const manifest = { ...written, runBy: 'controller' } as const;
  // Stored notes have this digest, so a change of the defaults must not look like a change of the source.
  // But a schedule in another zone must, or its last firing would come round again.
  const stored = { ...withEarlierDefaults(manifest), schedule: scheduleOf(manifest) };
  return { name, digest: digest(settingsOf(stored)), manifest, baseDir };
}

export function fromVariable(path: string, { items }: Variable, allowances: Allowances): MaybeAssignment {
  const name = items.name !== undefined && handoverPlace(items.name).path === path ? items.name : path;
  try {
    const handover = unpackHandover(path, items);
    const written = isRecord(handover.manifest) ? { ...handover.manifest, cluster: undefined } : undefined;
    const parsed = parseManifest(written, path);
    const manifest = handover.earlierDefaults ? withEarlierDefaults(parsed) : parsed;
    checkAsDeployed(name, manifest);
    const refusals = beyondAllowances(manifest, allowances);
    if (refusals.length > 0) throw new Problem(refusals);
    return { name, digest: digest(items.run), manifest, handover };
  } catch (error) {
    return { name, findings: findingsOf(error) };
  }
}

/** The variable may have been written by hand. */
function checkAsDeployed(name: string, manifest: Manifest): void {
  const reject = (why: string): Problem =>
    badInput(name, `${name} is not as a deploy stores it: ${why}`, 'deploy it again');
  if (manifest.name !== name) throw reject(`its manifest is named ${manifest.name}`);
  if (manifest.runBy !== 'controller') throw reject("it lacks runBy: 'controller'");
  if (manifest.kind === 'maintenance' && (manifest.job.scriptFile ?? manifest.job.jobspecFile))
    throw reject('its job names a file');
}
