// A copy that moves changes its address, and a template that reads that address restarts every copy that has it.
import { group as groupBy } from 'd3-array';
import { uniq, uniqBy } from 'es-toolkit';
import { groupKey, type Demand, type JobGroup, type Snapshot } from '../model/cluster';
import { warning, type Finding } from '../model/finding';
import { some } from '../model/words';
import type { Situation } from './situation';

/** `*` stands for any text. Not by a regular expression, which a job's text could make slow. */
function covers(pattern: string, name: string): boolean {
  const [first = '', ...pieces] = pattern.split('*');
  const last = pieces.pop();
  if (last === undefined) return pattern === name;
  let at = first.length;
  for (const piece of pieces) {
    const found = name.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return name.startsWith(first) && name.endsWith(last) && at <= name.length - last.length;
}

/** The groups that restart when this one moves. It may be among them. */
export function readersOf(snapshot: Snapshot, { job: moved, group: { registers } }: JobGroup): JobGroup[] {
  if (!registers) return [];
  return snapshot
    .readingJobs()
    .filter(({ type, stopped }) => !stopped && (type === 'service' || type === 'system'))
    .flatMap((job) => job.groups.map((group) => ({ job, group })))
    .filter(({ job, group }) =>
      group.reading?.services.some(
        (read) =>
          group.count > 0 &&
          (read.provider === 'consul' || job.namespace === moved.namespace) &&
          registers.some(
            ({ provider, name }) => provider === read.provider && (covers(read.name, name) || covers(name, read.name)),
          ),
      ),
    );
}

export function readerFindings(
  { manifest, snapshot }: Situation,
  waves: readonly { readonly demands: readonly Demand[] }[],
): Finding[] {
  if (manifest.policy.grace === Infinity || snapshot.readingJobs().length === 0) return [];
  const moved = uniqBy(
    waves.flatMap((wave) => wave.demands),
    ({ key }) => key,
  );
  const pairs = moved.flatMap((source) => readersOf(snapshot, source).map((reader) => ({ source, reader })));
  return [...groupBy(pairs, ({ reader }) => reader.job.key)].map(([subject, own]) => {
    const groups = some(uniq(own.map(({ reader }) => groupKey(subject, reader.group.name))));
    const sources = some(uniq(own.map(({ source }) => source.job.key)));
    return warning({
      code: 'restarts-reader',
      subject,
      message: `a template restarts all copies of ${groups} at about the same time, whenever a copy of ${sources} moves`,
      remedy: 'give that template change_mode = "signal" or "script", or a splay that is far longer than a start takes',
    });
  });
}
