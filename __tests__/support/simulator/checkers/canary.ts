import type { Fact, Node } from '../state';
import { canariesOf, type Order, type Watch } from './rules';

/** No other node's job starts until the canaries have proved themselves. One that fails leaves its place to another. */
export function checkCanary(watch: Watch): (fact: Fact) => void {
  /** By a run's work, the nodes on which it has begun, and the latest task of each. Null once the canaries are through. */
  const trials = new Map<string, Map<Node, { outcome?: number | string }> | null>();

  function judge(act: { node: Node; outcome?: number | string }, order: Order | undefined): void {
    if (!order) return;
    const { name, revision, job, rerunOn } = order.manifest;
    const work = JSON.stringify([name, revision, rerunOn === 'revision' || (job?.script ?? job?.jobspec)]);
    if (trials.get(work) === null) return;
    const begun = trials.get(work) ?? new Map<Node, { outcome?: number | string }>();
    const stateOf = (node: Node): string => watch.records.stateOf(name, node);
    const standing = [...begun.keys()].filter((node) => !['failed', 'unknown'].includes(stateOf(node)));
    const onTrial = standing.filter(
      (node) => watch.tasks.isAtWork(name, node) || ['running', 'returning', 'proving'].includes(stateOf(node)),
    );
    const proved = standing.filter(
      (node) => !onTrial.includes(node) && (begun.get(node)!.outcome === 0 || stateOf(node) === 'done'),
    );
    const wanted = canariesOf(order.manifest, watch);
    if (proved.length >= wanted) return void trials.set(work, null);
    const isRetried = begun.has(act.node) || watch.records.wasUnknown(act.node);
    if (!isRetried && proved.length + onTrial.length >= wanted)
      watch.report('gates', `${name} starts its job on ${act.node.name} before ${onTrial[0]!.name} has proved itself`);
    trials.set(work, begun.set(act.node, act));
  }

  return (fact) => {
    if (fact.type === 'act-start') judge(fact.act, watch.orderBehind(fact.act.alloc));
    if (fact.type === 'local-start' && fact.act.stage === 'job') judge(fact.act, watch.orderOf(fact.act.by));
  };
}
