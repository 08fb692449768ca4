// Finding a run, and nodes in it, by what a person typed.
import type { Journal } from '../../journal/journal';
import { readLease } from '../../journal/lease';
import type { RunRecords } from '../../journal/run-records';
import { didYouMean } from '../../manifest/validate';
import type { NodeRef } from '../../model/cluster';
import { badInput, Problem } from '../../model/finding';
import { names, some } from '../../model/words';
import type { Services } from '../services';

const CLOCKS_DIFFER_MS = 5000;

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

/** The nodes that a word names: by ID, else by name, else by the start of an ID. */
export function named<T extends NodeRef>(nodes: readonly T[], word: string): T[] {
  const exact = nodes.filter((node) => node.id === word || node.name === word);
  const found = exact.length > 0 ? exact : nodes.filter((node) => word.length >= 2 && node.id.startsWith(word));
  if (exact.length > 0 || found.length <= 1) return found;
  throw badInput(word, `${word} is the start of several IDs: ${names(found)}`, 'give more of the ID');
}

/** `what` completes "NAME has no ... named". */
export function pickNodes<T extends NodeRef>(
  run: string,
  nodes: readonly T[],
  words: readonly string[],
  what: string,
): T[] {
  const picked = words.flatMap((word) => {
    const found = named(nodes, word);
    if (found.length > 0) return found;
    const remedy = nodes.length > 0 ? `it has ${names(nodes, 20)}` : 'it has none';
    throw Problem.of({ code: 'unknown-node', subject: word, message: `${run} has no ${what} named ${word}`, remedy });
  });
  return words.length > 0 ? [...new Set(picked)] : [...nodes];
}

/** Whether a process works on the run, by its last sign of life. A dead one's runs out. */
export async function isUnderWay({ nomad, clock }: Services, records: RunRecords): Promise<boolean> {
  const lease = await readLease(nomad.variables);
  const signs = [
    ...records.presences.values(),
    ...(lease?.run === records.name ? [{ at: lease.renewedAt, ms: lease.ms }] : []),
  ];
  return signs.some(({ at, ms }) => clock.date() - at < ms + CLOCKS_DIFFER_MS);
}

export const runByOf = ({ handed, actor }: RunRecords): 'controller' | 'deploy' =>
  (handed ?? actor?.by.controller) ? 'controller' : 'deploy';

/** What happens once nothing holds the run back any more. */
export const howItGoesOn = (records: RunRecords): string =>
  runByOf(records) === 'controller' ? 'the controller goes on with it' : 'to go on, run the same apply or deploy again';
