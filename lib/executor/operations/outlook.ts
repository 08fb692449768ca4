import { min } from 'd3-array';
import { isRelease } from '../../manifest/kinds';
import type { Manifest } from '../../manifest/manifest';
import { hasFailed, isHeldForItsTurn, isWatched, type NodeRecord } from '../../model/node-record';
import type { Review } from '../../model/plan';
import { type Actor, reachedItsEnd } from '../../model/progress';
import { boundCopies, whyClosed, nextOpeningFor } from '../../planner/owners';
import type { Situation } from '../../planner/situation';
import { triage } from '../../planner/triage';
import { toPutBack } from '../../planner/undo';
import { isHookDue } from '../node/put-back';
import type { Services } from '../services';
import { termsOf } from '../terms';
import { partsFor, type Preflight, preflightFor } from './parts';
import { releasable } from './release';

export interface Outlook {
  /** It knows the nodes and the journal, and nothing of the work on the nodes. */
  readonly situation: Situation;
  /** An apply would change nothing. */
  readonly idle: boolean;
  readonly actor?: Actor;
}

/** How a run stands, in a few requests. It writes nothing. */
export async function outlook(services: Services, manifest: Manifest, review?: Review): Promise<Outlook> {
  const parts = partsFor(services, manifest.name);
  const preflight = preflightFor(services, parts, termsOf(manifest, { review }));
  await parts.view.loadNodes();
  await preflight.reader.readNodes();
  const idle = isRelease(manifest) ? releasable(parts.records).length === 0 : isIdle(preflight);
  return { situation: preflight.reader.current(), idle, actor: parts.records.actor };
}

/** With no node to do and nothing left over, there is no reason to take a lease or to read any work. */
export function isIdle({ terms, policy, view, records, claims, reader }: Preflight): boolean {
  const { resumed, queue } = triage(reader.current());
  const isLeftOver = (record: NodeRecord): boolean =>
    isHookDue(view, record) ||
    (!hasFailed(record) && (record.parked !== undefined || (record.hold !== undefined && !isHeldForItsTurn(record))));
  if (resumed.length + queue.length + records.surges.size > 0 || reader.ownRecords().some(isLeftOver)) return false;
  if (toPutBack(reader.current()).length > 0) return false;
  const owesHealth = [...records.targets.values()].some((target) => target.scope === terms.scope);
  const hasLastSteps = records.run !== undefined && (policy.checks.length > 0 || policy.rebalance === true);
  if (
    (owesHealth || hasLastSteps || records.bunchings.size > 0 || reader.ownRecords().some(isWatched)) &&
    !reachedItsEnd(records.run)
  )
    return false;
  return records.run?.status !== 'running' && !claims.owners.alive.some(({ run }) => run === terms.name);
}

/** When the windows of jobs' owners next let a node go, unless they do now. It reads all work, so ask it seldom. */
export async function ownersOpening(
  services: Services,
  manifest: Manifest,
  review?: Review,
): Promise<number | undefined> {
  const { view, clock, terms, reader } = preflightFor(
    services,
    partsFor(services, manifest.name),
    termsOf(manifest, { review }),
  );
  await Promise.all([view.loadNodes().then(() => reader.readNodes()), view.loadWork()]);
  const { resumed, queue } = triage(reader.current());
  const nodes = [...resumed, ...queue];
  await view.loadJobsOn(nodes);
  const date = clock.date();
  const owned = nodes.map((node) => boundCopies(view, terms.policy, [node]));
  const allClosed = owned.every((copies) => copies.some((each) => whyClosed(terms.manifest, each, date)));
  return allClosed ? min(owned, (copies) => nextOpeningFor(terms.policy, copies, date)) : undefined;
}
