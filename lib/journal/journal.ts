import type { Variables } from '../clients/variables';
import { eachAtOnce } from '../model/async';
import type { Batching } from '../model/batching';
import { isHeldForItsTurn, isInFlight, onlySteers } from '../model/node-record';
import type { OtherHold } from '../model/progress';
import { cannotList, checkFormat, inJournal, JOURNAL_ROOT } from './formats';
import type { Owner } from './owners';
import { folderOf, RunRecords } from './run-records';

const PAGE_PATH = new RegExp(`^${JOURNAL_ROOT.path}(runs/[^/]+)/(\\d{1,5})$`);

/** Every run's records, since a node may be held by several. */
export class Journal {
  /** One list, and a read of each page that has changed. */
  readonly refresh: () => Promise<void>;
  private readonly byFolder = new Map<string, RunRecords>();

  constructor(
    private readonly variables: Variables,
    private readonly batching: Batching,
  ) {
    this.refresh = batching.shared(() => this.readChanges('runs/'));
  }

  /** A list that the token may not make comes back empty, which would read as "nothing was ever done". */
  async open(name: string, refresh = this.refresh): Promise<void> {
    const first = await this.variables.read(inJournal(`${folderOf(name)}/0`));
    await refresh();
    if (first && !this.records(name).pages.exists) throw cannotList();
  }

  /** For a command that only watches one run, and so needs none of the others' records. */
  openOnly(name: string): Promise<void> {
    const refresh = (): Promise<void> => this.readChanges(`${folderOf(name)}/`);
    return this.records(name).pages.exists ? refresh() : this.open(name, refresh);
  }

  records(name: string): RunRecords {
    const folder = folderOf(name);
    const records = this.byFolder.get(folder) ?? new RunRecords(name, this.variables, this.batching);
    this.byFolder.set(folder, records);
    return records;
  }

  runs(): RunRecords[] {
    return [...this.byFolder.values()].filter((records) => records.pages.exists);
  }

  /** Whether any run holds the node for its turn. */
  hasOut(nodeId: string): boolean {
    return this.runs().some(({ nodes }) => isHeldForItsTurn(nodes.get(nodeId)));
  }

  runSurging(job: string): RunRecords | undefined {
    return this.runs().find(({ surges }) => [...surges.values()].some((surge) => surge.job === job));
  }

  /** The holds of runs other than `own`, those that are being released included. `owners` are the processes that live. */
  holdsOn(nodeId: string, own: RunRecords, owners: readonly Owner[] = []): OtherHold[] {
    const found: OtherHold[] = [];
    for (const records of this.byFolder.values()) {
      const record = records === own ? undefined : records.nodes.get(nodeId);
      if (!record?.hold) continue;
      const { hold } = record;
      const inTurn =
        isInFlight(record) && owners.some(({ run, scope }) => run === records.name && scope === hold.scope);
      const temporary = onlySteers(hold) || (inTurn && records.run?.kind === 'maintenance');
      found.push({ run: records.name, record: { ...record, hold }, inTurn, temporary });
    }
    return found;
  }

  private async readChanges(prefix: string): Promise<void> {
    await eachAtOnce(await this.variables.list(inJournal(prefix)), async ([path, index]) => {
      const [, folder, number] = PAGE_PATH.exec(path) ?? [];
      if (!folder || (await this.byFolder.get(folder)?.pages.isBehind(Number(number), index)) === false) return;
      const place = { ...JOURNAL_ROOT, path };
      const page = await this.variables.read(place);
      if (!page) return;
      checkFormat(place, page.items);
      const name = page.items.name ?? '';
      if (folderOf(name) === folder) this.records(name).pages.accept(Number(number), page);
    });
  }
}
