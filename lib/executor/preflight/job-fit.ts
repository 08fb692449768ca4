// Whether the maintenance job can run on each node.
import { chunk, uniq } from 'es-toolkit';
import { z } from 'zod';
import { ApiError } from '../../clients/http';
import type { GroupDocument, JobDocument } from '../../clients/job-document';
import type { Nomad } from '../../clients/nomad';
import { isReady, type Node, type NodeRef } from '../../model/cluster';
import { badInput, type Finding, Problem } from '../../model/finding';
import { STAGES } from '../../model/node-record';
import { clip } from '../../model/words';
import { hasAheadScripts } from '../../planner/ahead';
import { type HostTask, taskFindings } from '../../planner/script-findings';
import type { Situation } from '../../planner/situation';
import { cannotPark, unfitNodes } from '../../planner/unfit-nodes';
import type { Kit } from '../kit';
import type { NodeJob } from '../node-job/node-job';
import { constraintsWithoutPin, isWrapped, needsOf } from '../node-job/parked-job';
import { submit } from '../node-job/parking';

interface Uses extends Kit {
  readonly job: NodeJob;
}

/** The search for the nodes that a jobspec does not suit ends after this many dry runs, or this many nodes. */
const MOST_DRY_RUNS = 60;
const MOST_NAMED = 5;
const NODES_PER_DRY_RUN = 500;

export async function jobFindings(
  use: Uses,
  situation: Situation,
  refs: readonly NodeRef[],
): Promise<readonly Finding[]> {
  const { nomad, view, job } = use;
  try {
    await job.load(nomad);
    const nodes = refs.map(({ id }) => view.nodes.get(id)).filter(isReady);
    const [smallest] = nodes.toSorted((a, b) => a.memory - b.memory);
    if (!smallest) return [];
    const document = job.document(
      { namespace: job.namespace, jobId: `${job.idPrefix(smallest)}trial` },
      smallest,
      STAGES,
    );
    const mayAsk = await isAccepted(nomad, document);
    const unfit = unfitNodes(
      situation,
      nodes,
      needsOf(document, hasAheadScripts(job.manifest) ? [job.manifest.job.driver] : []),
    );
    const found = [...unfit, ...hostTasksOf(document).flatMap((task) => taskFindings(situation, task))];
    if (unfit.length > 0 || !mayAsk || job.manifest.job.jobspec === undefined) return found;
    const open = nodes.filter((node) => node.eligible);
    return [...found, ...(await unsuitedNodes(nomad, document, open))];
  } catch (error) {
    if (error instanceof Problem && !(error instanceof ApiError)) return error.findings;
    throw error;
  }
}

const commandLine = z.object({ command: z.string(), args: z.array(z.coerce.string()).nullish() });

/** The tasks of a user's jobspec that can reach the node. */
function hostTasksOf({ TaskGroups }: JobDocument): HostTask[] {
  const tasks = TaskGroups.filter(({ Name }) => !isWrapped(Name)).flatMap(({ Tasks }) => Tasks);
  return tasks.flatMap(({ Name: name, Driver, Config, Templates }) => {
    const { data } = commandLine.safeParse(Config);
    const files = (Templates ?? []).map((each) => ({ path: String(each.DestPath), text: each.EmbeddedTmpl ?? '' }));
    return data && Driver === 'raw_exec' ? { name, words: [data.command, ...(data.args ?? [])], files } : [];
  });
}

/** Gives `false` if the token may not ask. */
async function isAccepted(nomad: Nomad, document: JobDocument): Promise<boolean> {
  try {
    await submit(document, (each) => nomad.dryRun(each));
    return true;
  } catch (error) {
    if (!(error instanceof ApiError) || error.transient) throw error;
    if (error.denied) return false;
    throw badInput(
      'job',
      `Nomad rejects the maintenance job: ${clip(error.text.replace(/\s+/g, ' '), 600)}`,
      'mend the job',
    );
  }
}

/** Nomad only counts the nodes that would get the job, so the others are found by halving. */
async function unsuitedNodes(nomad: Nomad, document: JobDocument, all: readonly Node[]): Promise<Finding[]> {
  const findings: Finding[] = [];
  const lots = chunk(all, NODES_PER_DRY_RUN);
  for (let runs = 0; runs < MOST_DRY_RUNS && findings.length < MOST_NAMED; runs++) {
    const [node, ...others] = lots.shift() ?? [];
    if (!node) break;
    const nodes = [node, ...others];
    const { updates, failures } = await submit(trialOn(document, nodes), (each) => nomad.dryRun(each));
    const placed = ({ Name }: GroupDocument): number => (failures.has(Name) ? 0 : (updates[Name]?.Place ?? 0));
    if (document.TaskGroups.every((group) => placed(group) >= nodes.length)) continue;
    const unsuited = [...failures.values()].find(({ kind }) => kind === 'unsuited');
    if (others.length > 0) lots.unshift(...chunk(nodes, Math.ceil(nodes.length / 2)));
    else if (unsuited) findings.push(cannotPark(node, unsuited));
  }
  return findings;
}

/** With the least size, since a node that is full now will have room once it is empty. */
function trialOn(document: JobDocument, nodes: readonly Node[]): JobDocument {
  const among = {
    LTarget: '${node.unique.id}',
    Operand: 'set_contains_any',
    RTarget: nodes.map(({ id }) => id).join(),
  };
  return {
    ...document,
    NodePool: uniq(nodes.map((node) => node.pool)).length > 1 ? 'all' : nodes[0]?.pool,
    Datacenters: uniq(nodes.map((node) => node.datacenter)),
    Constraints: [among, ...constraintsWithoutPin(document)],
    TaskGroups: document.TaskGroups.map((group) => ({
      ...group,
      Tasks: group.Tasks.map((task) => ({
        ...task,
        Resources: { Devices: task.Resources?.Devices, CPU: 1, MemoryMB: 10 },
      })),
    })),
  };
}
