import { ApiError } from '../../clients/http';
import { History } from '../../journal/history';
import { ofRevision, readServices, turnsOf } from '../../journal/story';
import { Problem } from '../../model/finding';
import type { PastTurn } from '../../model/history';
import { sameDigests } from '../../model/node-record';
import type { RunKit } from '../kit';
import type { HealthLog } from '../workloads/health-log';

/** Gives the report the whole revision. A drain that shares its name with others tells only of its own turns. */
export async function addStory(
  { nomad, terms, records, reporter }: RunKit,
  log: HealthLog,
  since: number,
): Promise<void> {
  const { run, name } = records;
  const { results } = reporter;
  if (terms.ownsStory ? !run || !sameDigests(run.work, terms.digests) : results.size === 0) return;
  const wanted = terms.ownsStory
    ? ofRevision(records)
    : ({ id, endedAt }: PastTurn): boolean => results.has(id) && endedAt >= since;
  // The records alone still tell of each node's latest turn.
  const unreadable = (error: unknown): undefined => {
    if (!(error instanceof ApiError || error instanceof Problem)) throw error;
  };
  const canRead = !reporter.findings.some(({ code }) => code === 'unreachable');
  const [archived = [], services = log.services] = await Promise.all([
    canRead ? new History(nomad.variables, name).readLatest(wanted).catch(unreadable) : undefined,
    canRead && log.isEmpty && terms.ownsStory ? readServices(nomad.variables, records).catch(unreadable) : undefined,
  ]);
  const { turns, inFlight, failed } = turnsOf(records, archived, wanted);
  const story = {
    startedAt: terms.ownsStory ? run?.beganAt : undefined,
    turns,
    inFlight: inFlight.filter(({ id }) => terms.ownsStory || results.has(id)),
    failed: failed.filter((id) => terms.ownsStory || results.has(id)),
    ...services,
  };
  reporter.about = { ...reporter.about, story };
}
