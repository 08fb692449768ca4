// Keeps what people will ask about later. A node's record holds its latest turn, and is copied before it is overwritten.
import { ApiError } from '../clients/http';
import type { Variables } from '../clients/variables';
import { outlineOf, revisionsIn } from '../journal/displays';
import { unarchivedTurns } from '../journal/ended-turns';
import { History } from '../journal/history';
import type { RunRecords } from '../journal/run-records';
import { revisionOf } from '../manifest/kinds';
import { settingsOf } from '../manifest/review-settings';
import { eachAtOnce } from '../model/async';
import { canonicalJson } from '../model/digest';
import { warning } from '../model/finding';
import type { PastTurn } from '../model/history';
import { sameDigests } from '../model/node-record';
import type { Actor } from '../model/progress';
import { keptSettings } from '../planner/changes';
import type { Reporter } from './reporter';
import type { RunSpec } from './run-spec';

interface Uses {
  readonly variables: Variables;
  readonly records: RunRecords;
  readonly reporter: Reporter;
}

const MOST_REVISIONS = 24;

export class Archive {
  constructor(private readonly use: Uses) {}

  /** `actor` is for a process that does not sign the journal. */
  async keepTurns(actor?: Actor): Promise<void> {
    const { records } = this.use;
    const turns = unarchivedTurns(records, actor);
    if (!(await this.add(turns))) return;
    await eachAtOnce(turns, (turn) =>
      records.update(turn, (record) =>
        record.endedAt === turn.endedAt ? { ...record, archived: turn.endedAt } : record,
      ),
    );
  }

  /** Gives whether they are stored. */
  add(turns: readonly PastTurn[]): Promise<boolean> {
    const { variables, records } = this.use;
    return this.orWarn(`the history of ${records.name}`, new History(variables, records.name).append(turns));
  }

  /** So that the next plan can say what has changed, and `status` which nodes there are. */
  async keepOutline({ manifest, digests }: RunSpec): Promise<void> {
    const { variables, records } = this.use;
    const stored = outlineOf(variables, records.name);
    const before = await stored.read();
    const others = revisionsIn(before, records).filter((each) => !sameDigests(each.work, digests));
    const revision = revisionOf(manifest);
    const revisions = [
      ...others.slice(1 - MOST_REVISIONS, -1).map((each) => ({ ...each, settings: undefined })),
      ...others.slice(-1),
      { work: digests, revision, settings: keptSettings(settingsOf(manifest)) },
    ];
    const outline = { revisions, nodes: manifest.nodes };
    if (canonicalJson(outline) === canonicalJson(before ?? null)) return;
    await this.orWarn(`the settings of ${records.name}`, stored.write(outline, { revisions }));
  }

  private async orWarn(what: string, write: Promise<void>): Promise<boolean> {
    try {
      await write;
      return true;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      const message = `${what} could not be stored: ${error.text}`;
      this.use.reporter.addFinding(warning({ code: 'not-archived', subject: this.use.records.name, message }));
      return false;
    }
  }
}
