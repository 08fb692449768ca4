// Which revision a run is at, as its assignment changes and its schedule fires.
import { digestsOf } from '../manifest/identity';
import { scheduleOf } from '../manifest/kinds';
import type { Manifest } from '../manifest/manifest';
import { firedAt, firingAfter, firingDue } from '../manifest/schedule';
import type { ControllerNote, ControllerState } from '../model/controller';
import { digest } from '../model/digest';
import { clip, formatTime } from '../model/words';
import type { Assignment } from './assignment';
import type { Host } from './host';
import type { Notebook } from './notebook';

export const atFiring = (manifest: Manifest, firing: number | undefined): Manifest =>
  manifest.kind === 'maintenance' && firing !== undefined ? firedAt(manifest, firing) : manifest;

/** A node that stays cordoned for weeks must not keep the next firings from all the others. */
export const isUnfinished = ({ firing, settledFiring, doneAt = 0 }: ControllerNote): boolean =>
  firing !== undefined && doneAt < firing && settledFiring !== firing;

export function firstNote(
  { manifest, handover, digest: given }: Assignment,
  { earlier, found, date }: { earlier?: ControllerNote; found?: string; date: number },
): ControllerNote {
  const schedule = scheduleOf(manifest);
  const terms = digest([digestsOf(manifest), manifest.nodes, schedule ?? null]);
  const same = earlier?.terms === terms ? earlier : undefined;
  // A mended job goes on with the firing that failed. After a finished one, any change waits for the next.
  const { firing } = (earlier && isUnfinished(earlier) ? earlier : same) ?? {};
  return {
    ...{ state: 'waiting', digest: given, terms, found },
    firing: schedule && firing,
    firedUpTo: same?.firedUpTo ?? Math.max(handover?.at ?? date, earlier?.firedUpTo ?? 0),
    skipped: same?.skipped,
    notBefore: same?.notBefore,
    settledFiring: earlier?.settledFiring,
    doneAt: earlier?.doneAt,
  };
}

/** Why a firing that is due is skipped, if it is. */
function whySkipped(note: ControllerNote, { state, why }: ControllerState): string | undefined {
  if (state === 'halted' || state === 'paused') return `the run is ${state}: ${why}`;
  return isUnfinished(note) ? `the last firing is unfinished${why ? `: ${why}` : ''}` : undefined;
}

export class Firings {
  constructor(
    private readonly host: Host,
    private readonly notebook: Notebook,
  ) {}

  next({ manifest }: Assignment): number | undefined {
    const schedule = scheduleOf(manifest);
    const { note } = this.notebook;
    return schedule && note && firingAfter(schedule, note.firedUpTo);
  }

  /** Takes or skips the firing that is due, if one is. Gives whether it took one. `found` is the journal's mark. */
  async fire({ manifest, name }: Assignment, standing: ControllerState, found?: string): Promise<boolean> {
    const { host, notebook } = this;
    const { note } = notebook;
    const schedule = scheduleOf(manifest);
    if (!note || !schedule) return false;
    const at = firingDue(schedule, note.firedUpTo, host.own.clock.date());
    if (at === undefined) return false;

    const why = whySkipped(note, standing);
    if (why === undefined) {
      await notebook.update({ found, firing: at, firedUpTo: at, skipped: undefined, notBefore: undefined });
      host.log(`the schedule has fired for ${formatTime(at)}`, name);
      return true;
    }
    const skipped = { at, why: clip(why, 500), inARow: (note.skipped?.inARow ?? 0) + 1 };
    await notebook.update({ firedUpTo: at, skipped, nextFiring: firingAfter(schedule, at) });
    const text = [`the firing of ${formatTime(at)} is skipped, since ${why}`, standing.remedy]
      .filter(Boolean)
      .join('; ');
    host.log(text, name);
    await host.announce(manifest, 'paused', text);
    return false;
  }
}
