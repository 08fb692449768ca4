// A surge or a pin registers a job twice, and each version opens a deployment. The plan finds out now if that cannot end well.
import { once, uniqBy } from 'es-toolkit';
import { ApiError, ignoring } from '../../clients/http';
import type { JobDocument } from '../../clients/job-document';
import { withPin } from '../../clients/job-pin';
import { Health } from '../../cluster/health';
import { eachAtOnce } from '../../model/async';
import type { Demand, Job } from '../../model/cluster';
import { type Finding, refusal } from '../../model/finding';
import type { Draft } from '../../planner/draft';
import { awaitsNode, missingCopies } from '../../planner/floor';
import { isListed } from '../../planner/globs';
import { pinNeed } from '../../planner/local-data';
import { methodOf } from '../../planner/moves';
import { isGoingDown } from '../../planner/owners';
import type { Situation } from '../../planner/situation';
import { hasStalled } from '../../planner/versions';
import type { RunKit } from '../kit';
import {
  deploymentObstacle,
  isSurged,
  rejectedFor,
  rejectionIn,
  REPLACES_OTHERS,
  replacesOthers,
  surgeEdit,
} from '../workloads/surge-edit';

/** Marks the groups that cannot be surged after all, and gives a refusal for each that cannot be pinned. */
export async function tryEdits(use: RunKit, situation: Situation, { waves }: Draft): Promise<Finding[]> {
  const { nomad, view, clock, consul, policy } = use;
  const health = once(() => new Health(nomad, view, clock, consul));
  const surged = waves.flatMap(({ demands, fit }) => demands.filter((each) => methodOf(policy, each, fit) === 'surge'));
  const obstacles = await eachAtOnce(
    uniqBy(surged, ({ key }) => key),
    async (demand): Promise<[string, string][]> => {
      const why = await whyNotSurged(use, health(), situation, demand);
      return why ? [[demand.key, why]] : [];
    },
  );
  for (const wave of obstacles.flat().length > 0 ? waves : [])
    wave.fit = { ...wave.fit, unsurgeable: new Map([...(wave.fit.unsurgeable ?? []), ...obstacles.flat()]) };

  const staying = waves.flatMap(({ demands }) => demands.filter(({ stays }) => stays));
  const toPin = policy.grace === Infinity || isGoingDown(situation.manifest) ? [] : uniqBy(staying, ({ key }) => key);
  return (await eachAtOnce(toPin, (demand) => pinFindings(use, situation, demand))).flat();
}

async function whyNotSurged(
  use: RunKit,
  health: Health,
  situation: Situation,
  demand: Demand,
): Promise<string | undefined> {
  const { nomad, view, journal } = use;
  const { job, group, allocations } = demand;
  // Each of these is waited for, and says nothing of how the job will be then.
  const isDeploying = view.deployment(job.key)?.active && !lacksCopies(situation, demand);
  const mends = isDeploying || journal.runSurging(job.key) || isComingBack(situation, demand);
  const obstacle = mends ? undefined : await deploymentObstacle(view, health, demand);
  const document = obstacle ? undefined : await nomad.job(job);
  if (!document) return obstacle;
  const nodes = allocations.map(({ nodeId }) => nodeId);
  return editObstacle(use, job, document, surgeEdit(document, group.name, nodes, nodes.length).edited, group.name);
}

async function pinFindings(use: RunKit, situation: Situation, demand: Demand): Promise<Finding[]> {
  const { nomad, view, policy } = use;
  const { key: subject, job, group } = demand;
  const need = job.groups.some(({ pinnedTo }) => pinnedTo) ? undefined : pinNeed(situation.manifest, view, demand);
  const document = need && (await nomad.job(job));
  if (!document) return [];
  const refuse = (why: string, remedy: string): Finding[] => {
    const message = `${subject} must be pinned to its nodes by an edit of its job, but ${why}`;
    return [refusal({ code: 'cannot-pin', subject, message, remedy })];
  };
  const homes = view
    .allocationsOf(job.key)
    .flatMap((each) => (each.wanted && each.group === group.name ? each.nodeId : []));
  const rejected = await editObstacle(use, job, document, withPin(document, group.name, homes));
  // A pin that is only wise is done without.
  if (rejected) return need === 'needed' ? refuse(rejected, 'have its owner deploy it again, mended if need be') : [];
  if (!lacksCopies(situation, demand) || isComingBack(situation, demand) || isListed(policy.ignoreUnhealthy, job))
    return [];
  const trial = await nomad.dryRun(document).catch(ignoring((error) => error.denied));
  const [short] = trial?.failures.keys() ?? [];
  if (short === undefined || job.groups.every(({ undeployed }) => undeployed)) return [];
  return refuse(
    `its group "${short}" has a copy with no place, so the deployment that lifts the pin would fail`,
    "make room for that copy, or lower the group's count",
  );
}

const lacksCopies = ({ snapshot }: Situation, { job }: Demand): boolean =>
  job.groups.some((group) => missingCopies(snapshot, { job, group }) > 0);

/** Whether a copy that the job lacks may only be waiting for a node that a run will return. */
const isComingBack = (situation: Situation, { job }: Demand): boolean =>
  job.groups.some(
    (group) => missingCopies(situation.snapshot, { job, group }) > 0 && awaitsNode(situation, { job, group }),
  );

/** The owner's version is tried too: the edit may hide its fault, and the way back registers it again. */
async function editObstacle(
  { nomad, view }: RunKit,
  job: Job,
  own: JobDocument,
  edited: JobDocument,
  surged?: string,
): Promise<string | undefined> {
  // Otherwise copies are due to be replaced anyway, which the run waits for or refuses.
  const isAtRest = !view.deployment(job.key)?.active && !hasStalled(view, job) && !isSurged(own);
  const attempt = async (document: JobDocument): Promise<string | undefined> => {
    try {
      const trial = await nomad.dryRun(document);
      return isAtRest && document === edited && replacesOthers(trial, surged) ? REPLACES_OTHERS : undefined;
    } catch (error) {
      if (!(error instanceof ApiError) || !error.denied) return rejectionIn(error);
      // A token that only reads may still have the job validated.
      const why = await nomad.whyInvalid(document);
      return why && rejectedFor(why);
    }
  };
  return (await attempt(edited)) ?? attempt(own);
}
