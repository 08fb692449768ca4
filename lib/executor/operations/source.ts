// A run that the controller has on its command line cannot be handed over or forgotten.
import { ignoring } from '../../clients/http';
import { readLeader } from '../../journal/controller-leader';
import type { RunRecords } from '../../journal/run-records';
import { Problem } from '../../model/finding';
import type { Services } from '../services';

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
