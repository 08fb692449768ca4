// How a run stands whose name a person typed, and who takes it up again.
import { ignoring } from '../../clients/http';
import { readLeader } from '../../journal/controller-leader';
import type { Journal } from '../../journal/journal';
import type { Owner } from '../../journal/owners';
import type { RunRecords } from '../../journal/run-records';
import { didYouMean } from '../../manifest/validate';
import { Problem } from '../../model/finding';
import { some } from '../../model/words';
import type { Kit } from '../kit';
import type { Services } from '../services';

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

/** A run takes its lease before it writes its first record. */
export async function openRunOrStarting(kit: Kit): Promise<void> {
  const { journal, records } = kit;
  await kit.claims.owners.refresh();
  await (processesOf(kit).length > 0 ? journal.open(records.name) : openRun(journal, records.name));
}

/** As of the last look at the leases. */
export const processesOf = ({ claims, records }: Kit): Owner[] =>
  claims.owners.alive.filter(({ run }) => run === records.name);

/** Whether a process works on the run, as far as one look can tell. */
export async function isUnderWay({ claims, records }: Kit): Promise<boolean> {
  await claims.owners.refresh();
  return claims.owners.likelyAlive.some(({ run }) => run === records.name);
}

export const runByOf = ({ handed, actor }: RunRecords): 'controller' | 'deploy' =>
  (handed ?? actor?.by.controller) ? 'controller' : 'deploy';

/** What happens once nothing holds the run back any more. */
export const howItGoesOn = (records: RunRecords): string =>
  runByOf(records) === 'controller' ? 'the controller goes on with it' : 'to go on, run the same apply or deploy again';

/** A token that may not ask the controller must assume that it still has the source. */
export async function mayBeSource({ nomad, clock }: Services, { name, handed }: RunRecords): Promise<boolean> {
  if (!handed?.source) return false;
  const leader = await readLeader(nomad.variables, clock.date()).catch(
    (error: unknown) => ignoring(({ denied }) => denied)(error) ?? { sources: [name] },
  );
  return leader?.sources.includes(name) ?? false;
}

export function sourceProblem(name: string): Problem {
  return Problem.of({
    code: 'is-source',
    subject: name,
    message: `the controller has ${name} from a source on its command line, and goes by that`,
    remedy:
      'change or remove that source, and restart the controller; if you have, use a token with examples/acl/nomad-apply.hcl',
  });
}
