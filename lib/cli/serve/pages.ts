// Joins what the cluster has stored of each run with what only its pass in this process knows, such as logs.
import { withTimeout } from 'es-toolkit';
import type { Onlooker, Seen } from '../../controller/onlooker';
import type { Overview, RunOverview } from '../../model/controller';
import type { Story } from '../../model/story';
import { messageOf } from '../../model/words';
import { Timeline } from '../../report/page';
import { redactAll } from '../secrets';

export interface Page {
  readonly overview: Overview;
  readonly timelines: ReadonlyMap<string, Timeline>;
}

interface Uses {
  readonly controller: { readonly overview: Overview };
  readonly onlooker: Pick<Onlooker, 'look'>;
  /** Of the passes that run, or that ran last. */
  readonly passes: Map<string, Timeline>;
}

/** The clients would try for minutes. */
const PATIENCE_MS = 10_000;

export async function pageOf({ controller, onlooker, passes }: Uses): Promise<Page> {
  let seen: Seen;
  try {
    seen = await withTimeout(onlooker.look, PATIENCE_MS);
  } catch (error) {
    const { overview } = controller;
    return { overview: { ...overview, trouble: overview.trouble ?? messageOf(error) }, timelines: passes };
  }
  const timelines = new Map<string, Timeline>();
  for (const run of seen.overview.runs) {
    const { story, live } = seen.stories.get(run.name) ?? {};
    const last = passes.get(run.name);
    const pass = last && isCurrent(last, run, story) ? last : undefined;
    const timeline = pass ?? (story && new Timeline());
    if (!timeline) continue;
    timelines.set(run.name, timeline);
    if (timeline.report || !story) continue;
    if (live && !pass) timeline.see(redactAll(live));
    timeline.tell(story, run.state === 'running');
  }
  return { overview: seen.overview, timelines };
}

/** A pass that has ended is out of date once anybody has touched its nodes, or the run has another revision. */
function isCurrent({ report }: Timeline, run: RunOverview, now: Story | undefined): boolean {
  if (!report) return true;
  if (report.revision !== run.revision || Boolean(report.undo) !== Boolean(run.undo)) return false;
  if (report.outcome === 'refused') return run.state === 'refused';
  const markOf = (story?: Story): string => String([story?.startedAt, story?.turns.length, story?.failed.length]);
  return markOf(report.story) === markOf(now);
}
