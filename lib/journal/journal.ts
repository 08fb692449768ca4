import type { Variables } from '../clients/variables';
import { coalesce, eachAtOnce } from '../model/async';
import { Problem } from '../model/finding';
import type { Claim } from '../model/progress';
import { checkFormat, inJournal, JOURNAL_ROOT } from './formats';
import { folderOf, Ledger } from './ledger';

const PAGE_PATH = new RegExp(`^${JOURNAL_ROOT.path}(runs/[^/]+)/(\\d{1,5})$`);

/** Every run's ledger, since a node may be held by several. */
export class Journal {
  private readonly byFolder = new Map<string, Ledger>();

  constructor(private readonly variables: Variables) {}

  /** One list, and a read of each page that has changed. */
  readonly refresh = coalesce(async (): Promise<void> => {
    await eachAtOnce(await this.variables.list(JOURNAL_ROOT), async ([path, index]) => {
      const [, folder, number] = PAGE_PATH.exec(path) ?? [];
      if (!folder || index <= (this.byFolder.get(folder)?.pages.indexOf(Number(number)) ?? 0)) return;
      const place = { ...JOURNAL_ROOT, path };
      const page = await this.variables.read(place);
      if (!page) return;
      checkFormat(place, page.items);
      const name = page.items.name ?? '';
      if (folderOf(name) === folder) this.ledger(name).pages.accept(Number(number), page);
    });
  });

  /** A list that the token may not make comes back empty, which would read as "nothing was ever done". */
  async open(name: string): Promise<void> {
    const first = await this.variables.read(inJournal(`${folderOf(name)}/0`));
    await this.refresh();
    if (first && !this.ledger(name).pages.exists) throw cannotList();
  }

  ledger(name: string): Ledger {
    const folder = folderOf(name);
    const ledger = this.byFolder.get(folder) ?? new Ledger(name, this.variables);
    this.byFolder.set(folder, ledger);
    return ledger;
  }

  ledgers(): Ledger[] {
    return [...this.byFolder.values()].filter((ledger) => ledger.pages.exists);
  }

  /** The holds of runs other than `own`, those that are being released included. */
  claimsOn(nodeId: string, own: Ledger): Claim[] {
    const claims: Claim[] = [];
    for (const ledger of this.byFolder.values()) {
      const record = ledger === own ? undefined : ledger.nodes.get(nodeId);
      if (!record?.hold) continue;
      const temporary = ledger.run?.status === 'running' && (record.hold === 'waiting' || record.hold === 'releasing');
      claims.push({ run: ledger.name, record, temporary });
    }
    return claims;
  }
}

export function cannotList(): Problem {
  return Problem.of({
    code: 'permission-denied',
    subject: JOURNAL_ROOT.path,
    message: `the token cannot list the variables under ${JOURNAL_ROOT.path}, where progress is kept`,
    remedy: `give it "list" on that path in the namespace ${JOURNAL_ROOT.namespace}; examples/acl has a policy`,
  });
}
