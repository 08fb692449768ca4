// Gathers the story of a run's latest revision from its records, its history and the health that it has stored.
import type { Variables } from '../clients/variables';
import type { PastTurn } from '../model/history';
import { isInFlight } from '../model/node-record';
import type { RunRecord } from '../model/progress';
import type { HealthPoint, ServiceStory, Story } from '../model/story';
import { healthOf, type StoredHealth } from './displays';
import { distinctTurns, turnSoFar, unarchivedTurns } from './ended-turns';
import { History } from './history';
import type { RunRecords } from './run-records';

export type Services = Pick<Story, 'services' | 'servicesLeftOut'>;

/** `records` must have been read. */
export async function readStory(variables: Variables, records: RunRecords): Promise<Story> {
  const [archived, services] = await Promise.all([readTurns(variables, records), readServices(variables, records)]);
  return storyOf(records, archived, services);
}

export function storyOf(records: RunRecords, archived: readonly PastTurn[], services: Services): Story {
  const { run, nodes } = records;
  const turns = distinctTurns([...archived, ...unarchivedTurns(records).filter((turn) => isOf(run, turn))]);
  const inFlight = [...nodes.values()].filter(isInFlight).map((record) => turnSoFar(record, records));
  return { startedAt: run?.beganAt, turns, inFlight, ...services };
}

/** Those of the latest revision that the history has. */
export async function readTurns(variables: Variables, { name, run }: RunRecords): Promise<PastTurn[]> {
  return run ? new History(variables, name).readLatest((turn) => isOf(run, turn)) : [];
}

const isOf = (run: RunRecord | undefined, { beganAt, revision }: PastTurn): boolean =>
  beganAt === run?.beganAt && (beganAt !== undefined || revision === run?.revision || revision === undefined);

export async function readServices(variables: Variables, { name, run }: RunRecords): Promise<Services> {
  const stored = run && (await healthOf(variables, name).read());
  if (!stored || stored.beganAt !== run.beganAt) return { services: [] };
  const services = stored.services.map(({ points, ...service }): ServiceStory => {
    let time = 0;
    return {
      ...service,
      points: points.map(([ms, count, running, healthy]): HealthPoint => ({
        time: (time += ms),
        count,
        running,
        healthy,
      })),
    };
  });
  return { services, servicesLeftOut: stored.leftOut };
}

export const packService = ({ points, gaps, ...service }: ServiceStory): StoredHealth['services'][number] => ({
  ...service,
  gaps: [...gaps],
  points: points.map(({ time, count, running, healthy }, i) => [
    time - (points[i - 1]?.time ?? 0),
    count,
    running,
    healthy,
  ]),
});
