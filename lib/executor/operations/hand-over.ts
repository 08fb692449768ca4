// Leaves a run to the controller, and takes it back.
import { ignoring } from '../../clients/http';
import { Probes } from '../../clients/probes';
import { readLeader } from '../../journal/controller-leader';
import { removeNote } from '../../journal/controller-notes';
import { CONTROLLER_ROOT, handoverPlace } from '../../journal/controller-places';
import { packHandover } from '../../journal/handovers';
import type { RunRecords } from '../../journal/run-records';
import { digestsOf } from '../../manifest/identity';
import { revisionOf, scheduleOf } from '../../manifest/kinds';
import type { Manifest } from '../../manifest/manifest';
import { asReviewed } from '../../manifest/review-settings';
import type { RunReport } from '../../model/events';
import { isRefusal, Problem, refusal, warning } from '../../model/finding';
import { hasFailed, holds, isInFlight, sameDigests } from '../../model/node-record';
import { reviewOf } from '../../model/plan';
import { type Handed, takeUpDigest } from '../../model/progress';
import { command } from '../../model/shell';
import { names } from '../../model/words';
import { beyondAllowances } from '../../planner/allowances';
import { signatureOf } from '../archive';
import type { Services } from '../services';
import type { ApplyOptions } from '../terms';
import { isUnderWay, sourceProblem } from './open-run';
import { partsFor, runCommand } from './parts';
import { planForController } from './plan';

/** Stores the run with what was reviewed of it. No node is touched. */
export function handOver(services: Services, manifest: Manifest, { review, ticket }: ApplyOptions): Promise<RunReport> {
  const { name } = manifest;
  const { variables } = services.nomad;
  const parts = partsFor(services, name);
  const { journal, records, reporter } = parts;
  return runCommand(services, parts, async () => {
    await checkAccess(services, 'to hand a run to the controller');
    const plan = await planForController(services, manifest, review);
    reporter.emit({ type: 'planned', plan });
    reporter.started = plan.verdict === 'blocked';
    const leader = await readLeader(variables, services.clock.date());
    if (leader?.sources.includes(name)) throw sourceProblem(name);
    const refusals = [...plan.findings.filter(isRefusal), ...(leader ? beyondAllowances(manifest, leader.allows) : [])];
    if (refusals.length > 0) throw new Problem(refusals);

    const [signature] = await Promise.all([signatureOf(services), journal.open(name)]);
    const { nodes, risks, bounds } = review ?? reviewOf(plan);
    const items = packHandover(name, {
      ...signature,
      manifest: { ...manifest.written, cluster: undefined },
      review: { nodes, risks, bounds },
      earlierDefaults: asReviewed(manifest, review) !== manifest || undefined,
      found: takeUpDigest(records.run, records.actor),
    });
    await variables.write(handoverPlace(name), items);
    reporter.started = true;
    reporter.about = { revision: plan.revision, by: signature.by };
    await recordHanded(records, manifest, { ...signature, ticket });
    await parts.archive.keepSelector(manifest);
    reporter.sumUp(`it is stored for the controller, and \`${command('status', name)}\` shows how it goes`);
    if (!leader) {
      const message = 'no controller is running, so nothing carries it out yet';
      reporter.addFinding(
        warning({ code: 'no-controller', subject: name, message, remedy: `start \`${command('serve')}\`` }),
      );
    }
    return 'finished';
  });
}

export async function recordSource(services: Services, manifest: Manifest): Promise<void> {
  const { journal, records, archive } = partsFor(services, manifest.name);
  await journal.open(manifest.name);
  await recordHanded(records, manifest, { by: services.who, at: services.clock.date(), source: true });
  await archive.keepSelector(manifest);
}

/** Only other work overrules a halt or an abort, so a pipeline that deploys on every merge restarts nothing. */
async function recordHanded(records: RunRecords, manifest: Manifest, how: Omit<Handed, 'work'>): Promise<void> {
  const digests = digestsOf(manifest);
  const [revision, schedule] = [revisionOf(manifest), scheduleOf(manifest)];
  const { handed, abort } = records;
  await Promise.all([
    records.setHanded({ ...how, work: digests, revision, scheduled: schedule && true }),
    !sameDigests(handed?.work ?? (how.source ? records.run?.work : undefined), digests) && records.clearHalt(),
    !sameDigests(handed?.work ?? abort?.work, digests) && records.setAbort(undefined),
  ]);
}

/** Gives whether the controller had the run from a deploy. The journal must be open. */
export async function takeBack(services: Services, records: RunRecords): Promise<boolean> {
  const { name, handed } = records;
  const { variables } = services.nomad;
  if ((!handed || handed.source) && !(await hasHandover(services, name))) return false;
  await checkAccess(services, `to withdraw ${name} from the controller`);
  await variables.remove(handoverPlace(name));
  if (!handed?.source) await Promise.all([removeNote(variables, name), records.setHanded(undefined)]);
  return true;
}

/** As far as the token can see. */
export async function hasHandover({ nomad }: Services, name: string): Promise<boolean> {
  return (await nomad.variables.read(handoverPlace(name)).catch(ignoring((error) => error.denied))) !== undefined;
}

export async function checkAccess({ nomad }: Services, purpose: string): Promise<void> {
  const { namespace, path } = CONTROLLER_ROOT;
  if (await new Probes(nomad.http).changesVariables(namespace, `${path}runs/`)) return;
  throw Problem.of({
    code: 'permission-denied',
    subject: path,
    message: `the token lacks write and destroy on the variables ${path}* in namespace "${namespace}", which it needs ${purpose}`,
    remedy: 'give it the policy examples/acl/nomad-hand-over.hcl',
  });
}

const POLL_MS = 1000;

/** Takes a run from the controller, and waits for its nodes in flight, since nothing looks after them from then on. */
export function withdraw(services: Services, name: string): Promise<RunReport> {
  const parts = partsFor(services, name);
  const { journal, records, reporter, waits } = parts;
  return runCommand(services, parts, async () => {
    await checkAccess(services, 'to withdraw a run from the controller');
    await journal.open(name);
    const had = await takeBack(services, records);
    reporter.started = true;
    reporter.sumUp(had ? 'it is withdrawn from the controller' : 'the controller does not have it');
    if (records.handed?.source || !(had || records.actor?.by.controller)) return 'finished';

    await waits.until({ subject: 'the controller', everyMs: POLL_MS }, async () => {
      const underWay = await isUnderWay(parts);
      await journal.refresh();
      return underWay ? 'it finishes the nodes in flight, and starts no other' : undefined;
    });
    // A drain's nodes are returned by what follows its withdrawal.
    const nodes = records.run?.kind === 'maintenance' ? [...records.nodes.values()] : [];
    const failed = nodes.filter((record) => hasFailed(record) && holds(record));
    if (failed.length > 0) {
      const remedy = `\`${command('status', name)}\` says how to go on`;
      reporter.addFinding(
        warning({ code: 'left-out', subject: name, message: `${names(failed)} failed, and stays out`, remedy }),
      );
    }
    const left = nodes.filter((record) => isInFlight(record) || record.hold?.kind === 'waiting');
    if (left.length === 0) return 'finished';
    const message = `${name} is withdrawn, but the controller has not returned ${names(left)}`;
    const remedy = `run \`${command('abort', name)}\`, which undoes what the run holds, and then destroy it again`;
    reporter.addFinding(refusal({ code: 'left-out', subject: name, message, remedy }));
    return 'halted';
  });
}
