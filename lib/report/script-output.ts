// A script's output goes to whoever ran the command. Anybody else is told where it is.
import type { NodeResult, RunEvent } from '../model/events';
import type { Finding } from '../model/finding';
import { command } from '../model/shell';

export interface Scripted {
  readonly name: string;
  readonly job?: { readonly runOn?: string };
}

/** Nomad has nothing of a script that ran on the deploying machine. */
export function whereOutputIs({ name, job }: Scripted, node: string): string {
  return job?.runOn === 'executor'
    ? `The output for ${node} is in the log of the process that ran it.`
    : `To see all its output, run \`${command('logs', name, node)}\`.`;
}

/** An empty `log` is left where there was output. */
const resultWithout = (node: NodeResult): NodeResult => (node.log?.length ? { ...node, log: [] } : node);

const findingWithout = (finding: Finding): Finding => ({ ...finding, output: undefined });

export function withoutOutput(event: RunEvent): RunEvent | undefined {
  switch (event.type) {
    case 'log':
      return undefined;
    case 'node':
      return { ...event, node: resultWithout(event.node) };
    case 'finding':
      return { ...event, finding: findingWithout(event.finding) };
    case 'finished': {
      const { nodes, earlier, findings } = event.report;
      const without = { nodes: nodes.map(resultWithout), findings: findings.map(findingWithout) };
      return { ...event, report: { ...event.report, ...without, earlier: earlier?.map(resultWithout) } };
    }
    default:
      return event;
  }
}
