// Finding a run, and nodes in it, by what a person typed.
import type { Variables } from '../../clients/variables';
import type { Journal } from '../../journal/journal';
import { readLease } from '../../journal/lease';
import { didYouMean } from '../../manifest/validate';
import type { NodeRef } from '../../model/cluster';
import { badInput, Problem } from '../../model/finding';
import { names, some } from '../../model/words';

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

/** The nodes that a word names: by ID, else by name, else by the start of an ID. */
export function nodesMatching<T extends NodeRef>(nodes: readonly T[], word: string): T[] {
  const exact = nodes.filter((node) => node.id === word || node.name === word);
  const found = exact.length > 0 ? exact : nodes.filter((node) => word.length >= 2 && node.id.startsWith(word));
  if (exact.length > 0 || found.length <= 1) return found;
  throw badInput(word, `${word} is the start of several IDs: ${names(found)}`, 'give more of the ID');
}

/** `what` completes "OWNER has no ... named". */
export function pickNodes<T extends NodeRef>(
  owner: string,
  nodes: readonly T[],
  words: readonly string[],
  what: string,
): T[] {
  const picked = words.flatMap((word) => {
    const found = nodesMatching(nodes, word);
    if (found.length > 0) return found;
    const remedy = nodes.length > 0 ? `it has ${names(nodes, 20)}` : 'it has none';
    throw Problem.of({ code: 'unknown-node', subject: word, message: `${owner} has no ${what} named ${word}`, remedy });
  });
  return words.length > 0 ? [...new Set(picked)] : [...nodes];
}
