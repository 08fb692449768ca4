// `drain --emptiest`: chooses the nodes, and keeps to that choice for as long as any of them is held.
import { chunk, union } from 'es-toolkit';
import { Choices } from '../../journal/choices';
import type { RunRecords } from '../../journal/run-records';
import type { DrainManifest } from '../../manifest/manifest';
import { isReady, type NodeRef } from '../../model/cluster';
import { type Finding, isRefusal, Problem } from '../../model/finding';
import { holds } from '../../model/node-record';
import type { SkippedNode } from '../../model/plan';
import { command } from '../../model/shell';
import { count, names } from '../../model/words';
import { byEmptiness, type Candidate } from '../../planner/emptiest';
import { forecast } from '../preflight/forecast';
import { inputFindings } from '../preflight/input-findings';
import type { Services } from '../services';
import { type ApplyOptions, scopeOf, termsOf } from '../terms';
import { type Parts, partsFor, preflightFor } from './parts';

export interface Choice {
  /** Chosen by an earlier command. */
  readonly kept: readonly NodeRef[];
  /** Those of them that are gone, or are down since they were drained. They count, and need nothing more. */
  readonly removed: readonly NodeRef[];
  readonly added: readonly Candidate[];
  readonly passedOver: readonly SkippedNode[];
  /** Of the nodes to drain. */
  readonly ids: string[];
  readonly manner: ApplyOptions;
}

/** Each costs a few plans. */
const MOST_REFUSED = 50;
const MOST_NAMED = 20;

/** It writes nothing. The drain that is given `manner` records the choice before its first change. */
export async function chooseEmptiest(services: Services, manifest: DrainManifest, wanted: number): Promise<Choice> {
  const { name } = manifest;
  const scope = `emptiest-${scopeOf(manifest.nodes)}`;
  const parts = partsFor(services, name);
  const { view, records } = parts;
  const preflight = preflightFor(services, parts, termsOf(manifest, { adhoc: true, scope }));
  const { reader, access } = preflight;
  await view.loadNodes();
  await reader.readNodes();

  const earlier = await standingChoice(services, records, scope);
  const kept = earlier.map((id) => ({ id, name: (view.nodes.get(id) ?? records.nodes.get(id))?.name ?? id }));
  if (kept.length > wanted) throw chosenBefore(name, kept);
  const isRemoved = ({ id }: NodeRef): boolean =>
    !view.nodes.has(id) || (!isReady(view.nodes.get(id)) && records.nodes.get(id)?.state === 'drained');
  const left = kept.filter((node) => !isRemoved(node));
  const added: Candidate[] = [];
  const passedOver: SkippedNode[] = [];

  if (kept.length < wanted) {
    await reader.refuseEmptyGroup();
    await Promise.all([access.checkReading(), view.loadWork(), reader.readQuorums()]);
    const others = reader.current().matched.filter(({ id }) => !earlier.includes(id));
    await view.loadJobsOn(others);
    const slips = (await inputFindings(preflight, reader.current(), true)).filter(isRefusal);
    if (slips.length > 0) throw new Problem(slips);
    const { candidates, passedOver: unfit } = byEmptiness(reader.current(), others);
    // All at once if they can go together, and else by halves.
    const take = async (batch: Candidate[]): Promise<void> => {
      if (passedOver.length >= MOST_REFUSED) return;
      const refused = await refusalOf(services, parts, manifest, scope, [...left, ...added, ...batch]);
      if (!refused) added.push(...batch);
      else if (batch.length > 1) for (const half of chunk(batch, Math.ceil(batch.length / 2))) await take(half);
      else passedOver.push(...batch.map(({ id, name }) => ({ id, name, reason: refused.message })));
    };
    const lacking = (): number => wanted - kept.length - added.length;
    while (lacking() > 0 && candidates.length > 0) await take(candidates.splice(0, lacking()));
    const untried = others.length - unfit.length - added.length - passedOver.length;
    passedOver.push(...unfit);
    if (lacking() > 0) throw tooFew(wanted, [...kept, ...added], passedOver, untried);
  }

  const all = [...kept, ...added].map(({ id }) => id);
  const beforeBeginning = async (own: Services, now: RunRecords): Promise<void> => {
    // The same command may have run elsewhere while this one waited for an answer, or for its turn.
    const others = (await standingChoice(own, now, scope)).filter((id) => !all.includes(id));
    if (others.length > 0) {
      const message = 'the same command has chosen other nodes meanwhile';
      throw Problem.of({ code: 'plan-changed', subject: name, message, remedy: 'run it again to go on with those' });
    }
    await new Choices(own.nomad.variables, name).write(scope, all);
  };
  const ids = [...left, ...added].map(({ id }) => id);
  return {
    kept,
    removed: kept.filter(isRemoved),
    added,
    passedOver,
    ids,
    manner: { scope, chosen: true, beforeBeginning },
  };
}

/** A later drain of the same name, such as one at shutdown, takes a hold over, so its scope alone does not tell. */
async function standingChoice({ nomad }: Services, records: RunRecords, scope: string): Promise<string[]> {
  const stored = await new Choices(nomad.variables, records.name).read(scope);
  const held = [...records.nodes.values()].filter(({ hold }) => hold?.scope === scope).map(({ id }) => id);
  return union(stored.some((id) => holds(records.nodes.get(id))) ? stored : [], held);
}

/** Why a plan would refuse to drain these nodes together. What other nodes would not mend is thrown. */
async function refusalOf(
  services: Services,
  parts: Parts,
  manifest: DrainManifest,
  scope: string,
  nodes: readonly NodeRef[],
): Promise<Finding | undefined> {
  const selector = { ids: nodes.map(({ id }) => id), allowEmpty: false };
  const trial = { ...manifest, nodes: selector, policy: { ...manifest.policy, checks: [] } };
  const preflight = preflightFor(services, parts, termsOf(trial, { adhoc: true, scope }));
  await preflight.reader.readNodes();
  const { verdict, findings } = await forecast({ ...preflight, applying: false }, () => Promise.resolve());
  // A drain that resumes only warns of room.
  const refusals = findings.filter((each) => isRefusal(each) || each.code === 'no-room');
  const isGeneral = ({ code }: Finding): boolean => code === 'bad-input' || code === 'permission-denied';
  if (verdict === 'blocked' || refusals.some(isGeneral)) throw new Problem(refusals);
  return refusals[0];
}

function chosenBefore(name: string, kept: readonly NodeRef[]): Problem {
  return Problem.of({
    code: 'already-held',
    subject: name,
    message: `this command has chosen ${count(kept.length, 'node')} already: ${names(kept, MOST_NAMED)}`,
    remedy: `give --emptiest ${kept.length} to go on with them, or run \`${command('release', name)}\` to choose anew`,
  });
}

function tooFew(
  wanted: number,
  found: readonly NodeRef[],
  passedOver: readonly SkippedNode[],
  untried: number,
): Problem {
  const more = passedOver.length - MOST_NAMED;
  const can = found.length > 0 ? `only ${found.length} can be drained (${names(found)})` : 'none can be drained';
  return Problem.of({
    code: 'too-few-nodes',
    subject: '--emptiest',
    message: `--emptiest asks for ${count(wanted, 'node')}, and ${untried > 0 ? 'of those it has tried, ' : ''}${can}`,
    details: [
      ...passedOver.slice(0, MOST_NAMED).map(({ name, reason }) => `${name}: ${reason}`),
      ...(more > 0 ? [`and ${more} more`] : []),
      ...(untried > 0 ? [`it stopped after ${MOST_REFUSED} refusals, with ${count(untried, 'node')} not tried`] : []),
    ],
    remedy: `${found.length > 0 ? `give --emptiest ${found.length}, or ` : ''}${untried > 0 ? 'leave these out with --match' : 'select more nodes'}; a drain of one node by name says how to free it`,
  });
}
