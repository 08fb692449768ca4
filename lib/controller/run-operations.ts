// The executor's operations, as the controller calls them for one assignment.
import { recordSource } from '../executor/operations/hand-over';
import { outlook, ownersOpening, type Outlook } from '../executor/operations/outlook';
import { plan } from '../executor/operations/plan';
import type { Services } from '../executor/services';
import type { ApplyOptions } from '../executor/terms';
import type { Manifest } from '../manifest/manifest';
import { settingsOf } from '../manifest/review-settings';
import type { ControllerNote } from '../model/controller';
import type { NodeResult, RunEvent, RunReport } from '../model/events';
import { findingsOf, isRefusal, type Finding } from '../model/finding';
import type { Review } from '../model/plan';
import { takeUpDigest } from '../model/progress';
import type { Assignment } from './assignment';
import { atFiring } from './firings';
import type { Host } from './host';
import { haltingIn, waitsForPerson } from './intent';

export interface PassOptions {
  readonly signal: AbortSignal;
  readonly whyRecalled: () => string | undefined;
  /** What the decision to make this pass went by. */
  readonly seen: Outlook;
  readonly isNews: (report: RunReport) => boolean;
  readonly onNode: (node: NodeResult) => void;
}

export type PassResult = Pick<RunReport, 'outcome' | 'findings'>;

/** An assignment at its present firing, with what is left of its review. */
export class RunOperations {
  readonly manifest: Manifest;
  private readonly review?: Review;

  constructor(
    private readonly host: Host,
    readonly assignment: Assignment,
    { firing, reviewedDone }: Pick<ControllerNote, 'firing' | 'reviewedDone'>,
  ) {
    this.manifest = atFiring(assignment.manifest, firing);
    const reviewed = assignment.handover?.review;
    const binding = reviewed && reviewedDone ? { risks: reviewed.risks } : reviewed;
    this.review = binding && { ...binding, settings: settingsOf(this.manifest) };
  }

  look(): Promise<Outlook> {
    return this.read((services) => outlook(services, this.manifest, this.review));
  }

  /** So that `status`, `pause` and `abort` know of a source before its first pass. */
  recordSource(): Promise<void> {
    return this.read((services) => recordSource({ ...services, who: this.host.own.who }, this.assignment.manifest));
  }

  /** Why a pass would be refused. Unlike a pass, it does not take the lease. */
  async refusals(): Promise<readonly Finding[]> {
    const { verdict, findings } = await this.read((services) => plan(services, this.manifest, { review: this.review }));
    return verdict === 'refused' ? findings.filter(isRefusal) : [];
  }

  ownersOpening(): Promise<number | undefined> {
    return this.read((services) => ownersOpening(services, this.manifest, this.review));
  }

  /** It never throws. */
  pass({ signal, whyRecalled, seen, isNews, onNode }: PassOptions): Promise<PassResult> {
    const { host, assignment, manifest, review } = this;
    const who = { ...(assignment.handover?.by ?? host.own.who), controller: host.own.who.host };
    const carryOut = (services: Services): Promise<RunReport> => {
      const emit = (event: RunEvent): void => {
        if (event.type === 'node') onNode(event.node);
        services.emit(event);
      };
      const { situation, actor } = seen;
      const mark = takeUpDigest(situation.progress.run, actor);
      const options: ApplyOptions = {
        ...{ review, whyRecalled, byController: true, halting: haltingIn(situation), allocation: host.allocation },
        isStillWanted: (run, latest) => takeUpDigest(run, latest) === mark && !waitsForPerson(run, situation.digests),
      };
      return host.carryOut({ ...services, who, emit }, manifest, options, isNews);
    };
    return host
      .connect(assignment, signal, carryOut)
      .catch((error: unknown) => ({ outcome: 'refused', findings: findingsOf(error) }));
  }

  private read<T>(use: (services: Services) => Promise<T>): Promise<T> {
    return this.host.connect(this.assignment, this.host.own.signal, use);
  }
}
