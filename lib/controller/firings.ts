// Which revision a run is at, as its assignment changes and its schedule fires.
import { workOf } from '../manifest/identity';
import type { Manifest } from '../manifest/manifest';
import { firedAt, type Schedule } from '../manifest/schedule';
import type { ControllerNote, ControllerState } from '../model/controller';
import { digest } from '../model/digest';
import type { Assignment } from './assignment';

export const scheduleOf = (manifest: Manifest): Schedule | undefined =>
  manifest.kind === 'maintenance' ? manifest.schedule : undefined;

export const atFiring = (manifest: Manifest, firing: number | undefined): Manifest =>
  manifest.kind === 'maintenance' && firing !== undefined ? firedAt(manifest, firing) : manifest;

export const isUnfinished = ({ firing, doneAt = 0 }: ControllerNote): boolean =>
  firing !== undefined && doneAt < firing;

/** The note for a new assignment. `found` is a digest of the work that the journal has. */
export function firstNote(
  { manifest, handover, digest: given }: Assignment,
  { earlier, found, date }: { earlier?: ControllerNote; found?: string; date: number },
): ControllerNote {
  // A mended job goes on with the firing that failed. After a finished one, it waits for the next.
  const keepsFiring =
    earlier &&
    scheduleOf(manifest) &&
    (isUnfinished(earlier) || digest(workOf(atFiring(manifest, earlier.firing))) === found);
  return {
    state: 'waiting',
    digest: given,
    found,
    firing: keepsFiring ? earlier.firing : undefined,
    firedUpTo: Math.max(handover?.at ?? date, earlier?.firedUpTo ?? 0),
    doneAt: earlier?.doneAt,
  };
}

/** Why a firing that is due is skipped, if it is. */
export function whySkipped(note: ControllerNote, { state, why }: ControllerState): string | undefined {
  if (state === 'halted' || state === 'paused') return `the run is ${state}: ${why}`;
  return isUnfinished(note) ? `the last firing is unfinished${why ? `: ${why}` : ''}` : undefined;
}
