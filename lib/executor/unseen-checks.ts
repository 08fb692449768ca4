// No copy stops on the word of Consul checks that the run cannot read, unless somebody has accepted that.
import { group as groupBy } from 'd3-array';
import { partition, uniq, uniqBy } from 'es-toolkit';
import type { ConsulView } from '../cluster/consul-view';
import type { LiveChecks } from '../cluster/live-checks';
import { readAcceptance } from '../manifest/accept';
import type { Manifest } from '../manifest/manifest';
import { eachAtOnce } from '../model/async';
import { groupKey, type JobGroup, type JobRef } from '../model/cluster';
import { type Finding, isRefusal, Problem, refusal, warning } from '../model/finding';
import { flagWith } from '../model/shell';
import { some } from '../model/words';
import { isListed } from '../planner/globs';
import { isGoingDown } from '../planner/owners';
import { fellowsOf } from '../planner/sets';
import type { RunKit } from './kit';
import type { Terms } from './terms';

const RISK = 'consul-unseen';
/** For an agent that has restarted to tell the catalog of its services again. */
const MID_RUN_PATIENCE_MS = 30_000;
const MOST_NAMED = 5;

/** The patterns of the jobs that may go by Nomad's verdict instead. */
function mayBeUnseen(manifest: Manifest): string[] {
  if (manifest.policy.force || isGoingDown(manifest)) return ['*'];
  return (manifest.accept ?? []).map(readAcceptance).flatMap(({ code, jobs }) => (code === RISK ? jobs : []));
}

/** A maintenance never goes on without a Consul that it was given, since its next node may be a server of that Consul. */
export function tolerateUnseen(consul: ConsulView, { manifest, policy, returnsNodes }: Terms): void {
  const patterns = mayBeUnseen(manifest);
  consul.mayHide = (job): boolean => isListed(patterns, job);
  consul.optional = patterns.length > 0 && !returnsNodes && !policy.consulMaintenance;
}

const isAccepted = (manifest: Manifest, job: JobRef): boolean =>
  isListed([...mayBeUnseen(manifest), ...manifest.policy.ignoreUnhealthy], job);

/** The checks of `stopping`, and of their sets, decide whether a copy may stop. Those of `watched` only show harm. */
export async function unseenFindings(
  { terms, policy, view }: RunKit,
  checks: LiveChecks,
  stopping: readonly JobGroup[],
  watched: readonly JobGroup[],
  patienceMs: number,
): Promise<Finding[]> {
  const keyOf = ({ job, group }: JobGroup): string => groupKey(job.key, group.name);
  const deciding = stopping.flatMap((each) => [each, ...fellowsOf(view, policy, each)]);
  const refused = new Set(deciding.filter(({ job }) => !isAccepted(terms.manifest, job)).map(keyOf));
  const checked = [...deciding, ...watched].filter(({ group }) => group.checks.consul);
  const unseen = await eachAtOnce(uniqBy(checked, keyOf), async (member) => {
    const refuses = refused.has(keyOf(member));
    const cause = await checks.whyUnseen(member, refuses ? patienceMs : 0);
    return cause ? [{ job: member.job.key, refuses, ...cause }] : [];
  });
  return [...groupBy(unseen.flat(), ({ refuses, why }) => `${refuses} ${why}`).values()].flatMap((same) => {
    const [first] = same;
    if (!first) return [];
    const jobs = uniq(same.map(({ job }) => job));
    const finding = {
      code: 'consul-unseen',
      subject: terms.name,
      message: `the Consul checks of ${some(jobs, MOST_NAMED)} cannot be read, so a copy that fails them may count as healthy`,
      details: [first.why],
    } as const;
    if (!first.refuses) return warning({ ...finding, remedy: first.remedy });
    const accept = `to go by how each copy started, ${acceptance(jobs, terms.adhoc)}`;
    return refusal({ ...finding, remedy: first.remedy ? `${first.remedy}; or, ${accept}` : accept });
  });
}

/** For a run that is under way. A job may have got its checks, or the token lost sight of them, since the plan. */
export async function requireSeen(use: RunKit, checks: LiveChecks, stopping: readonly JobGroup[]): Promise<void> {
  const refusals = await unseenRefusals(use, checks, stopping);
  if (refusals.length > 0) throw new Problem(refusals);
}

export async function unseenRefusals(
  use: RunKit,
  checks: LiveChecks,
  stopping: readonly JobGroup[],
): Promise<Finding[]> {
  const [refusals, warnings] = partition(
    await unseenFindings(use, checks, stopping, [], MID_RUN_PATIENCE_MS),
    isRefusal,
  );
  // The plan has shown the other causes.
  if (use.consul?.lost) for (const each of warnings) use.reporter.addFinding(each);
  return refusals;
}

function acceptance(jobs: readonly string[], adhoc = false): string {
  const entries = jobs.length > MOST_NAMED ? [RISK] : jobs.map((job) => `${RISK}:${job}`);
  if (adhoc) return `add \`${entries.map((entry) => flagWith('--accept', entry)).join(' ')}\``;
  const list = `[${entries.map((entry) => JSON.stringify(entry)).join(', ')}]`;
  return `set \`accept: ${list}\` on the run, which in a Terraform module is \`accept = ${list}\``;
}
