import { HANDOVERS } from '../journal/controller-places';
import { coalesce, eachAtOnce } from '../model/async';
import { fromVariable, type MaybeAssignment } from './assignment';
import type { Host } from './host';

/** The sources, and the runs that deploys have stored. A value stays the same object until its run changes. */
export class Assignments {
  private readonly stored = new Map<string, { readonly index: number; readonly given: MaybeAssignment }>();

  constructor(
    private readonly host: Host,
    private readonly onChange: (byName: ReadonlyMap<string, MaybeAssignment>) => void,
  ) {}

  readonly refresh = coalesce(async (): Promise<void> => {
    const { own, sources, allowances } = this.host;
    const { variables } = own.nomad;
    const listed = await variables.list(HANDOVERS);
    // One that has left the list is read too, since a list that the token may no longer make is just empty.
    await eachAtOnce(new Set([...listed.keys(), ...this.stored.keys()]), async (path) => {
      const known = this.stored.get(path)?.index;
      if (known === listed.get(path)) return;
      const variable = await variables.read({ ...HANDOVERS, path });
      if (!variable) this.stored.delete(path);
      else if (variable.index !== known)
        this.stored.set(path, { index: variable.index, given: fromVariable(path, variable, allowances) });
    });
    const all = [...[...this.stored.values()].map(({ given }) => given), ...sources];
    this.onChange(new Map(all.map((given) => [given.name, given])));
  });
}
