import { eachAtOnce } from '../../model/async';
import type { RunReport } from '../../model/events';
import { hasFailed, type NodeRecord } from '../../model/progress';
import { names } from '../../model/words';
import type { Services } from '../services';
import { Session } from '../session';
import { openRun, pickNodes } from './named';

/** Lets the next apply try failed, unknown or aborted work again. It starts nothing itself. */
export function retry(services: Services, name: string, nodes: readonly string[] = []): Promise<RunReport> {
  const session = new Session(services, name);
  const { ledger } = session;
  return session.operate(async () => {
    await openRun(session);
    const failed = pickNodes(name, [...ledger.nodes.values()].filter(hasFailed), nodes, 'failed node');
    const aborted = ledger.abort !== undefined;
    await Promise.all([
      aborted && ledger.setAbort(undefined),
      eachAtOnce(failed, (record) => ledger.update(record, forAnotherTry(record))),
    ]);
    if (failed.length > 0) session.say(`the next apply or deploy tries ${names(failed)} again`);
    else session.say(aborted ? `the next apply or deploy goes on with ${name}` : `${name} has nothing to try again`);
    return 'done';
  });
}

/** The node stays out, and stages that have passed are not repeated. */
export function forAnotherTry({ resumeAt, stage, work }: NodeRecord): Partial<NodeRecord> {
  if (resumeAt === 'return') return { state: 'returning', message: undefined };
  return { state: 'pending', work: stage && work, tried: stage && true };
}
