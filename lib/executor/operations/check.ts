// Could these nodes be taken now? It is the plan of a maintenance with no policy, so it writes nothing either.
import { uniqBy } from 'es-toolkit';
import { copySizeOf } from '../../clients/job-defaults';
import { type JobDocument, refOf } from '../../clients/job-document';
import type { Nomad } from '../../clients/nomad';
import { LiveChecks } from '../../cluster/live-checks';
import { MANIFEST_VERSION, parseManifest } from '../../manifest/manifest';
import type { Selector } from '../../manifest/selector';
import { eachAtOnce } from '../../model/async';
import type { Check } from '../../model/check';
import { groupKey, type Job, jobKey, type JobRef, type NodeRef } from '../../model/cluster';
import { type Finding, isRefusal, refusal } from '../../model/finding';
import { checkOf } from '../../planner/check';
import { demandsOn } from '../../planner/demands';
import { type Draft, draftWaves, markTied } from '../../planner/draft';
import { ownerFindings, ownerWindowFindings } from '../../planner/owner-findings';
import { planOf } from '../../planner/plan';
import { readerFindings } from '../../planner/readers';
import { supposedCopies } from '../../planner/supposed-copies';
import { triage } from '../../planner/triage';
import { forecast } from '../preflight/forecast';
import { type JobFile, loadJobFile } from '../preflight/job-file';
import { judgeWaves } from '../preflight/judge';
import { outOfPorts } from '../preflight/ports';
import { nothingMatches } from '../preflight/selection';
import type { Services } from '../services';
import { termsOf } from '../terms';
import { partsFor, type Preflight, preflightFor } from './parts';

const NAME = 'nomad-maintenance check';

/** With the nodes and all their work read. */
async function preflightOn(services: Services, nodes: Selector): Promise<Preflight> {
  const input = { version: MANIFEST_VERSION, kind: 'maintenance', name: NAME, nodes, job: { script: 'true' } };
  const use = preflightFor(services, partsFor(services, NAME), termsOf(parseManifest(input, 'check'), {}));
  const { view, reader, access } = use;
  await Promise.all([access.checkReading(), view.loadWork(), view.loadNodes().then(() => reader.readNodes())]);
  return use;
}

export async function checkNodes(services: Services, nodes: Selector): Promise<Check> {
  const use = await preflightOn(services, nodes);
  const { view, reader, clock } = use;
  const { matched } = reader.current();
  if (matched.length === 0)
    throw await nothingMatches(use, nodes, 'check the keys and values, and that the token may read nodes');
  await view.loadJobsOn(matched);
  await view.loadRulesOf(view.services().flatMap((job) => job.groups));
  let waves: Draft['waves'] = [];
  const plan = await forecast({ ...use, applying: false, onDraft: (draft) => ({ waves } = draft) }, () =>
    Promise.resolve(),
  );
  const isBlind = plan.findings.some((each) => each.code === 'consul-unseen' && isRefusal(each));
  const unseen = isBlind ? await unseenGroups(use, waves) : undefined;
  return checkOf({ situation: reader.current(), waves, plan, unseen, date: clock.date() });
}

/** The plan has one finding for them all. */
async function unseenGroups({ nomad, view, clock, consul }: Preflight, waves: Draft['waves']): Promise<Set<string>> {
  const checks = new LiveChecks(nomad, view, clock, consul);
  const checked = waves.flatMap(({ demands }) => demands.filter(({ group }) => group.checks.consul));
  const keys = await eachAtOnce(
    uniqBy(checked, ({ key }) => key),
    async (demand) => ((await checks.whyUnseen(demand, 0)) ? demand.key : []),
  );
  return new Set(keys.flat());
}

/**
 * Judges the jobspec as if it had been deployed, and were healthy. What only running copies can show is left out, and so
 * is what is wrong with other jobs and with the nodes, which its author cannot mend.
 */
export async function checkJob(services: Services, file: JobFile): Promise<Check> {
  const document = await loadJobFile(services.nomad, file);
  const use = await preflightOn(services, { all: true });
  const { view, reader, clock, policy } = use;
  const registered = (await use.nomad.job(refOf(document))) !== undefined;
  const job = await suppose(use, document);
  const hosts = view.allocationsOf(job.key).flatMap(({ nodeId }): NodeRef[] => [view.nodes.get(nodeId) ?? []].flat());
  const queue = uniqBy(hosts, ({ id }) => id);

  const situation = { ...reader.current(), matched: queue };
  const triaged = { ...triage(situation), queue, resumed: [], skipped: [], out: [] };
  const draft = draftWaves(situation, triaged);
  const estimates = new Map(draft.waves.map((wave) => [wave, wave.fit.shortfalls]));
  const extras = [
    ...homelessGroups(use, job),
    ...ownerFindings(situation, queue),
    ...ownerWindowFindings(situation, queue, clock.date()),
    ...(await judgeWaves({ ...use, nomad: withJob(use.nomad, document) }, situation, draft)),
  ];
  // The scheduler does not see the supposed copies, so neither the room nor the ports that they take.
  for (const [wave, estimated] of estimates)
    wave.fit = { ...wave.fit, shortfalls: new Map([...estimated, ...wave.fit.shortfalls]) };
  markTied(view, draft.waves, await outOfPorts(use, draft.waves));
  const planned = planOf(situation, triaged, draft, { findings: extras }).findings;
  const subjects = new Set([job.key, ...job.groups.map(({ name }) => groupKey(job.key, name))]);
  const findings = planned.filter(({ subject, code }) => subjects.has(subject) || code === 'room-estimated');
  if (job.groups.some(({ reading }) => reading)) {
    const everywhere = [...view.nodes.values()];
    await view.loadJobsOn(everywhere);
    const all = readerFindings(situation, [{ demands: demandsOn(view, policy, everywhere) }]);
    findings.push(...all.filter(({ subject }) => subject === job.key));
  }
  const plan = { findings: uniqBy(findings, ({ code, subject }) => `${code} ${subject}`), skipped: [] };
  const check = checkOf({ situation, waves: draft.waves, plan, date: clock.date(), only: job.key, isNew: !registered });
  return { ...check, jobspec: { job: job.key, registered } };
}

async function suppose({ view }: Preflight, document: JobDocument): Promise<Job> {
  const job = view.supposeJob({ ...document, Stop: false });
  await Promise.all([view.loadRulesOf(job.groups), view.loadSetsOf([job])]);
  const sizes = new Map(document.TaskGroups.map((group) => [group.Name, copySizeOf(group)]));
  view.supposeCopies(
    job.key,
    supposedCopies(view, job, (group) => sizes.get(group) ?? { cpu: 0, memory: 0 }),
  );
  return job;
}

/** Some dry runs read the job itself, and must get the file's version. */
function withJob(nomad: Nomad, document: JobDocument): Nomad {
  const job = (ref: JobRef): Promise<JobDocument | undefined> =>
    jobKey(ref) === jobKey(refOf(document)) ? Promise.resolve(structuredClone(document)) : nomad.job(ref);
  return Object.assign(Object.create(nomad) as Nomad, { job });
}

/** With no copy, a group would have nothing to be refused for. */
function homelessGroups({ view }: Preflight, job: Job): Finding[] {
  const placed = new Set(view.allocationsOf(job.key).map(({ group }) => group));
  return job.groups.flatMap(({ name, count }) => {
    if (count === 0 || placed.has(name)) return [];
    const subject = groupKey(job.key, name);
    const remedy = 'check its datacenters, node_pool, constraints, drivers and host volumes';
    return refusal({ code: 'no-room', subject, message: `no ready node suits ${subject}`, remedy });
  });
}
