// What a check says, in words that every format shares.
import { group as groupBy } from 'd3-array';
import type { Check, CheckedJob, CheckedNode, Downtime, JobspecFix } from '../model/check';
import { groupKey } from '../model/cluster';
import type { Finding } from '../model/finding';
import type { FindingCode } from '../model/finding-codes';
import { count, formatDuration, some } from '../model/words';

const STATES = { refused: 'refused', skipped: 'skipped', waits: 'would wait', ready: 'ready' } as const;
const TROUBLES = { 'loses-data': 'loses data', blocks: 'blocks', down: 'goes down', waits: 'holds up' } as const;

/** An empty list is for what the row says otherwise. */
const CAUSES: Partial<Record<FindingCode, string | []>> = {
  ailing: 'not healthy, or being deployed',
  'bad-terms': 'terms that cannot be read',
  'below-floor': 'no copy to spare',
  'cannot-pin': 'cannot be kept on its node',
  'consul-unseen': 'Consul checks that cannot be read',
  'disk-left-behind': 'data on its node',
  'failed-deployment': 'a failed deployment',
  immovable: 'migrate.max_parallel is 0',
  'no-room': 'no other place',
  gap: [],
  'runs-short': [],
  'system-job-down': [],
};

export const titleOf = ({ jobspec }: Check): string => jobspec?.job ?? 'check';

export function verdictOf({ verdict, jobspec, nodes, jobs }: Check): string {
  if (jobspec && verdict === 'refused') return 'a run with no policy would be refused for this job';
  if (jobspec)
    return jobs.some(({ down }) => down)
      ? 'its nodes could be taken, but it would go down'
      : 'its nodes could be taken';
  const ready = nodes.filter(({ state }) => state === 'ready').length;
  const share = `${ready} of ${count(nodes.length, 'node')} could be taken now`;
  return verdict === 'refused' ? `${share}; a run with no policy would not get through` : share;
}

export const toneOf = ({ verdict, findings, nodes }: Check): 'bad' | 'caution' | 'good' => {
  if (verdict === 'refused') return 'bad';
  const hasDoubts =
    findings.some(({ severity }) => severity === 'warning') || nodes.some(({ state }) => state !== 'ready');
  return hasDoubts ? 'caution' : 'good';
};

export function factsOf({ jobspec, nodes, jobs }: Check): [label: string, fact: string][] {
  const having = (trouble: CheckedJob['trouble']): string => {
    const keys = [...new Set(jobs.filter((each) => each.trouble === trouble).map(({ job }) => job))];
    return some(keys, 3) || 'no job';
  };
  if (jobspec) {
    const version = jobspec.registered ? 'in place of the registered version' : 'which is not registered';
    return [['judged', `the file, ${version}, as if it ran on ${some(nodes.map(({ name }) => name)) || 'no node'}`]];
  }
  return (['loses-data', 'blocks', 'down'] as const).map((trouble) => [TROUBLES[trouble], having(trouble)]);
}

export interface NodeRow {
  readonly state: string;
  readonly names: readonly string[];
  readonly why: string;
}

/** Nodes that stand alike share a row. With more than `most` rows, all of one state do. */
export function nodeRows({ nodes, jobspec }: Check, most: number): NodeRow[] {
  const shown = jobspec ? nodes.filter(({ state }) => state === 'waits') : nodes;
  const rowsBy = (keyOf: (node: CheckedNode) => string): NodeRow[] =>
    Object.entries(STATES).flatMap(([key, state]) =>
      [
        ...groupBy(
          shown.filter((node) => node.state === key),
          keyOf,
        ).values(),
      ].map((alike) => ({
        state,
        names: alike.map(({ name }) => name),
        why: some([...new Set(alike.flatMap(({ reasons }) => reasons))], 3),
      })),
    );
  const rows = rowsBy(({ reasons }) => reasons.toSorted().join());
  return rows.length > most ? rowsBy(() => '') : rows;
}

function describeDown({ duration, measured, untilNodeReturns }: Downtime): string {
  if (duration === undefined) return 'while its node is out';
  const length = `${measured ? 'about' : 'at least'} ${formatDuration(Math.max(1000, duration))}`;
  return untilNodeReturns ? `while its node is out, and ${length} more` : `for ${length}, each time it moves`;
}

export const keyOf = ({ job, group }: CheckedJob): string => groupKey(job, group);

export const jobRow = (job: CheckedJob): { trouble: string; key: string; how: string; nodes: string } => ({
  trouble: TROUBLES[job.trouble],
  key: keyOf(job),
  how: job.down ? describeDown(job.down) : job.codes.flatMap((code) => CAUSES[code] ?? code).join(', '),
  nodes: some(job.nodes, 3),
});

/** The worst first, but a thousand of one trouble do not hide another. */
export function tellingJobs({ jobs }: Check, most: number): CheckedJob[] {
  const kinds = [...groupBy(jobs, ({ trouble }) => trouble).values()];
  return jobs.length <= most ? [...jobs] : kinds.flatMap((alike) => alike.slice(0, Math.ceil(most / kinds.length)));
}

/** Groups that need the same lines share them. Those with data need their own, so a list of these needs a limit. */
export function fixesOf({ jobs }: Check): (JobspecFix & { readonly keys: string[] })[] {
  return [...groupBy(jobs, ({ fix }) => fix?.lines.join()).values()].flatMap((alike) =>
    alike[0]?.fix ? { ...alike[0].fix, keys: alike.map(keyOf) } : [],
  );
}

export const describeFix = ({ effect }: JobspecFix): string => `With these lines in its group block, it ${effect}`;

export const moreFixes = (left: number): string[] =>
  left > 0 ? [`and ${count(left, 'more set')} of lines; the JSON format has them all`] : [];

export const MERGE_ADVICE =
  'Where a group has such a block already, put the line into that. Add each constraint as a block of its own.';

/** Without those that the rows of the jobs tell in full. */
export function otherFindings({ findings, jobs }: Check): Finding[] {
  const told = new Set(jobs.filter(({ fix, trouble }) => fix ?? trouble !== 'down').map(keyOf));
  return findings.filter(({ code, subject }) => code !== 'gap' || !told.has(subject));
}
