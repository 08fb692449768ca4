import { unmet } from '../nomad/draft';
import { hasEnded, type Actor, type Alloc, type Fact, type Job } from '../state';

/** Tells once of each copy that a run stops: by a request, by its drain, or by an edit that rules out the copy's node. */
export function onStopByRun(tell: (alloc: Alloc, by: Actor) => void): (fact: Fact) => void {
  const seen = new Set<Alloc>();
  const editors = new Map<Job, Actor>();
  const editorBehind = (alloc: Alloc): Actor | undefined => {
    const [spec] = alloc.job.versions;
    const group = spec?.TaskGroups.find(({ Name }) => Name === alloc.group.Name);
    return spec && group && !hasEnded(alloc) && unmet(spec, group, alloc.node) ? editors.get(alloc.job) : undefined;
  };
  return (fact) => {
    if (fact.type === 'job') editors.set(fact.job, fact.by);
    if ((fact.type !== 'eviction' && fact.type !== 'stopped') || seen.has(fact.alloc)) return;
    seen.add(fact.alloc);
    const by = fact.type === 'eviction' ? fact.by : editorBehind(fact.alloc);
    if (by?.run && !fact.alloc.canary) tell(fact.alloc, by);
  };
}
