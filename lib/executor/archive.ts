// Keeps what people will ask about later. A node's record holds its latest turn, and is copied before it is overwritten.
import { ApiError } from '../clients/http';
import { Probes } from '../clients/probes';
import { outlineOf, revisionsIn } from '../journal/displays';
import { unarchivedTurns } from '../journal/ended-turns';
import { History } from '../journal/history';
import { revisionOf } from '../manifest/kinds';
import type { Manifest } from '../manifest/manifest';
import { settingsOf } from '../manifest/review-settings';
import { allOf, eachAtOnce } from '../model/async';
import { canonicalJson } from '../model/digest';
import { warning } from '../model/finding';
import type { PastTurn } from '../model/history';
import { sameDigests } from '../model/node-record';
import type { Actor } from '../model/progress';
import type { Signature } from '../model/who';
import { clip } from '../model/words';
import { keptSettings } from '../planner/changes';
import type { Kit } from './kit';
import type { Services } from './services';
import type { Terms } from './terms';

const MOST_REVISIONS = 24;

export class Archive {
  private actor?: Actor;

  constructor(private readonly use: Kit) {}

  /** Records who takes the run up, and with which settings. */
  async sign(terms: Terms, signature: Signature): Promise<void> {
    const { records, reporter } = this.use;
    // First, so that earlier turns go into the history under the name of whoever did them.
    await this.keepTurns();
    this.actor = { ...signature, scope: terms.scope };
    reporter.about = { ...reporter.about, by: signature.by };
    if (terms.keepsRecord) await allOf(records.setActor(this.actor), this.keepOutline(terms));
  }

  /** Copies the turns that have ended to the history. */
  async keepTurns(): Promise<void> {
    const { records } = this.use;
    const turns = unarchivedTurns(records, this.actor);
    if (!(await this.add([...this.use.notes.takePutBack(), ...turns]))) return;
    await eachAtOnce(turns, (turn) =>
      records.update(turn, (record) =>
        record.endedAt === turn.endedAt ? { ...record, archived: turn.endedAt } : record,
      ),
    );
    const withOutputs = turns.filter((turn) => turn.outputs && records.of(turn)?.archived === turn.endedAt);
    await eachAtOnce(withOutputs, (turn) => records.setOutputs(turn));
  }

  /** Gives whether they are stored. */
  add(turns: readonly PastTurn[]): Promise<boolean> {
    const { nomad, records } = this.use;
    return this.orWarn(`the history of ${records.name}`, new History(nomad.variables, records.name).append(turns));
  }

  /** So that the next plan can say what has changed, and `status` which nodes there are. */
  private async keepOutline({ manifest, digests }: Terms): Promise<void> {
    const { nomad, records } = this.use;
    const stored = outlineOf(nomad.variables, records.name);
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

  /** For a deploy that starts no node. Its selector may still be new, and `status` goes by the latest. */
  async keepSelector({ nodes }: Manifest): Promise<void> {
    const { nomad, records } = this.use;
    const stored = outlineOf(nomad.variables, records.name);
    const before = await stored.read();
    if (!before || canonicalJson(before.nodes ?? null) === canonicalJson(nodes)) return;
    const { revisions } = before;
    await this.orWarn(`the settings of ${records.name}`, stored.write({ ...before, nodes }, { revisions }));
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

export async function signatureOf({
  nomad,
  clock,
  who,
}: Pick<Services, 'nomad' | 'clock' | 'who'>): Promise<Signature> {
  if (who.controller) return { by: who, at: clock.date() };
  const { name } = await new Probes(nomad.http).token();
  return { by: { ...who, token: name && clip(name, 80) }, at: clock.date() };
}
