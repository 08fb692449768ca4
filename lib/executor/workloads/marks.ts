// How a node's record names its system jobs' groups, within its size. A mark is a short digest, followed by `~SECONDS`
// if each run of the copy lasted only that long. `*DIGEST` stands for a list of marks that has an entry of its own.
import { chunk } from 'es-toolkit';
import type { RunRecords } from '../../journal/run-records';
import { eachAtOnce } from '../../model/async';
import { digest } from '../../model/digest';
import type { Expectations } from '../../model/node-record';
import type { GroupRef } from './health-targets';

const MOST_BYTES_IN_RECORD = 370;
const MARKS_PER_LIST = 50;

export const groupDigest = ({ job, group }: GroupRef): string => digest([job, group], 6);

export const markOf = (group: GroupRef, lifeMs: number | undefined): string =>
  groupDigest(group) + (lifeMs === undefined ? '' : `~${Math.floor(lifeMs / 1000)}`);

export function readMark(mark: string): { readonly id: string; readonly lifeMs?: number } {
  const [id = '', seconds] = mark.split('~');
  return { id, lifeMs: seconds === undefined ? undefined : Number(seconds) * 1000 };
}

export const marksOf = (records: RunRecords, { systemJobs = [] }: Expectations): string[] =>
  systemJobs.flatMap((mark) => (mark.startsWith('*') ? (records.marks.get(mark) ?? []) : mark));

/** Gives what the record is to hold. Nodes with the same jobs share their lists. */
export async function storeMarks(records: RunRecords, marks: readonly string[]): Promise<readonly string[]> {
  if (JSON.stringify(marks).length <= MOST_BYTES_IN_RECORD) return marks;
  return eachAtOnce(chunk(marks.toSorted(), MARKS_PER_LIST), async (list) => {
    const id = `*${digest(list, 8)}`;
    await records.setMarks(id, list);
    return id;
  });
}
