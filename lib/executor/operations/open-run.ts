// Opens the journal of a run whose name a person typed.
import type { Variables } from '../../clients/variables';
import type { Journal } from '../../journal/journal';
import { readLease } from '../../journal/lease';
import { didYouMean } from '../../manifest/validate';
import { Problem } from '../../model/finding';
import { some } from '../../model/words';

export async function openRun(journal: Journal, name: string): Promise<void> {
  await journal.open(name);
  if (journal.records(name).pages.exists) return;
  const known = journal.runs().map((each) => each.name);
  const meant = didYouMean(name, known);
  const remedy = meant
    ? `did you mean ${meant}?`
    : known.length > 0
      ? `the runs are ${some(known, 20)}`
      : 'this region has no run yet';
  throw Problem.of({ code: 'unknown-run', subject: name, message: `no run is named ${name}`, remedy });
}

/** A run takes the lease before it writes its first record. */
export async function openRunOrStarting(variables: Variables, journal: Journal, name: string): Promise<void> {
  const leased = (await readLease(variables))?.run === name;
  await (leased ? journal.open(name) : openRun(journal, name));
}
