import { isAlive, isMaintenance, type Act, type Alloc, type Fact } from '../state';
import { isExempt, type Watch } from './rules';

/** Promise 1: no maintenance task runs beside a workload that the policy did not exempt. */
export function checkAlone(watch: Watch): (fact: Fact) => void {
  const judge = (act: Act, workload: Alloc): void => {
    const order = watch.orderBehind(act.alloc);
    if (isMaintenance(workload.spec) || !isAlive(workload) || (order && isExempt(order.manifest, workload))) return;
    watch.report(1, `the ${act.stage} stage runs on ${act.node.name} beside ${workload.job.key}`);
  };
  return (fact) => {
    if (fact.type === 'act-start') for (const workload of fact.act.node.host.runs) judge(fact.act, workload);
    if (fact.type !== 'workload-start') return;
    for (const { local } of fact.alloc.node.host.runs) {
      for (const { process } of local.tasks) if (process?.act) judge(process.act, fact.alloc);
    }
  };
}
