// Gathers the story of a run's latest revision from its records, its history and the health that it has stored.
import { ignoring } from '../clients/http';
import { MAX_VARIABLE_BYTES, type Variables } from '../clients/variables';
import { naturalOrder } from '../model/collections';
import type { PastTurn, TurnSoFar } from '../model/history';
import { hasFailed, isInFlight } from '../model/node-record';
import { downMsOf, lowestOf, type ServiceStory, type Story } from '../model/story';
import { healthOf, type StoredHealth } from './displays';
import { distinctTurns, turnIn, turnSoFar } from './ended-turns';
import { History } from './history';
import type { RunRecords } from './run-records';

export type Services = Pick<Story, 'services' | 'servicesLeftOut' | 'seenAt' | 'otherMoves'>;
type Wanted = (turn: PastTurn) => boolean;

/** The others keep their first, lowest and last point. */
const SERVICES_IN_FULL = 16;

/** `records` must have been read. */
export async function readStory(variables: Variables, records: RunRecords): Promise<Story> {
  const wanted = ofRevision(records);
  const [archived, services] = await Promise.all([
    records.run ? new History(variables, records.name).readLatest(wanted) : [],
    readServices(variables, records),
  ]);
  return { startedAt: records.run?.beganAt, ...turnsOf(records, archived, wanted), ...services };
}

export const ofRevision =
  ({ run }: RunRecords): Wanted =>
  ({ beganAt, revision }) =>
    run !== undefined && beganAt === run.beganAt && (beganAt !== undefined || revision === run.revision);

export function turnsOf(
  records: RunRecords,
  archived: PastTurn[],
  wanted: Wanted,
): Pick<Story, 'turns' | 'inFlight' | 'failed'> {
  const nodes = [...records.nodes.values()];
  const recorded = nodes.flatMap((record) => turnIn(record, records, records.actor) ?? []).filter(wanted);
  const latest = new Map<string, PastTurn>();
  const turns = distinctTurns([...archived, ...recorded]).flatMap((turn) => {
    const before = latest.get(turn.id);
    // A release may count a failed node as done, and leaves its record the times of that failure.
    if (before?.endedAt === turn.endedAt && turn.result === 'done' && before.startedAt === turn.startedAt) return [];
    latest.set(turn.id, turn);
    return [without(before, turn)];
  });
  const inFlight = nodes.filter(isInFlight).map((record) => without(latest.get(record.id), turnSoFar(record, records)));
  return { turns, inFlight, failed: nodes.filter(hasFailed).map(({ id }) => id) };
}

/** A node that is found harmed later, or is tried again only to prove itself, keeps the start of its turn before. */
function without<T extends TurnSoFar>(before: PastTurn | undefined, turn: T): T {
  if (turn.startedAt === undefined || turn.startedAt !== before?.startedAt) return turn;
  const startedAt = turn.steps?.[0]?.startedAt;
  return startedAt !== undefined && startedAt > turn.startedAt
    ? { ...turn, startedAt, outputs: undefined }
    : { ...turn, startedAt: undefined, steps: undefined, moves: undefined, outputs: undefined };
}

const ignoringRefusal = ignoring((error) => !error.transient);

/** Health that Nomad will not give is as good as damaged, and stops no run. */
export async function readServices(variables: Variables, { name, run }: RunRecords): Promise<Services> {
  const stored = run && (await healthOf(variables, name).read().catch(ignoringRefusal));
  if (!stored || stored.beganAt !== run.beganAt) return { services: [] };
  const services = stored.services.map((service): ServiceStory => {
    let time = 0;
    const points = service.points.map(([ms, count, running, healthy]) => ({
      time: (time += ms),
      count,
      running,
      healthy,
    }));
    return { ...service, points };
  });
  return { services, servicesLeftOut: stored.leftOut, seenAt: stored.seenAt, otherMoves: stored.otherMoves };
}

/** As many as a variable holds, those that came off worst first. */
export function fitServices(all: readonly ServiceStory[], seenAt: number, leftOutBefore = 0): Services {
  const ranked = all
    .map((service) => ({ service, lowest: lowestOf(service.points), ms: downMsOf(service, seenAt) }))
    .map((each) => ({ share: each.lowest.healthy / Math.max(1, each.lowest.count), ...each }))
    .sort((a, b) => b.ms - a.ms || a.share - b.share || naturalOrder(a.service.job, b.service.job));
  const services: ServiceStory[] = [];
  let bytes = 1000;
  for (const { service, lowest } of ranked) {
    const { job, group, gaps, earlierGaps, unjudged } = service;
    const points = service.points.filter(
      (point, i, { length }) => services.length < SERVICES_IN_FULL || point === lowest || i === 0 || i === length - 1,
    );
    const kept = { job, group, points, gaps: [...gaps], earlierGaps, unjudged };
    bytes += Buffer.byteLength(JSON.stringify(packed(kept))) + 1;
    if (bytes > MAX_VARIABLE_BYTES) break;
    services.push(kept);
  }
  return { services, servicesLeftOut: Math.max(leftOutBefore, all.length - services.length) || undefined, seenAt };
}

export const packServices = (
  { services, servicesLeftOut, seenAt, otherMoves }: Services,
  beganAt?: number,
): StoredHealth => ({
  beganAt,
  seenAt,
  otherMoves,
  leftOut: servicesLeftOut,
  services: services.map(packed),
});

const packed = ({ points, gaps, ...service }: ServiceStory): StoredHealth['services'][number] => ({
  ...service,
  gaps: [...gaps],
  points: points.map(({ time, count, running, healthy }, i) => [
    time - (points[i - 1]?.time ?? 0),
    count,
    running,
    healthy,
  ]),
});
