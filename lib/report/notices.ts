// What a webhook is told. A notice alone must lead to the cause of a failure, and to the command that goes on.
import type { NodeRef } from '../model/cluster';
import type { NodeResult, Occasion, RunEvent, RunReport } from '../model/events';
import { isInterruption, isRefusal, leavesNodes } from '../model/finding';
import type { Plan } from '../model/plan';
import { codeSpans, command } from '../model/shell';
import { describeWho, type Who } from '../model/who';
import { clip, count, adviceToGoOn, names } from '../model/words';
import { mostTelling } from './findings';
import { plainLine } from './plain';
import { describeOutcome, revisionIn, wentWrong } from './run-summary';
import { type Scripted, whereOutputIs, withoutOutput } from './script-output';

export interface Notice {
  readonly text: string;
  readonly occasion: Occasion;
  readonly name: string;
  readonly revision?: string;
  readonly undo?: boolean;
  readonly node?: NodeRef;
}

interface Run extends Scripted {
  readonly revision?: string;
  readonly state?: string;
  readonly runBy?: string;
}

const MOST = { failedNodes: 5, findings: 5, logs: 2, logLines: 8, lineLength: 200 };

/**
 * Slack and Mattermost act on `<url|text>`, `<!channel>`, `@name`, `[text](url)`, an address and backticks, and share
 * no way to escape them. Mattermost finds the first even in code. So each is parted, or swapped for a look-alike.
 */
const inert = (text: string): string =>
  plainLine(text)
    .replaceAll('<', '\u2039')
    .replaceAll('`', '\u02cb')
    .replace(/@|\](?=[(:[])|:(?=\/\/)|www(?=\.)|&(?=#?\w+;)/gi, '$&\u200b');

/** For our own wording, whose commands must still work when they are copied. A command holds nothing that acts. */
const sentence = (text: string): string =>
  codeSpans(plainLine(text))
    .map((part, index) => (index % 2 === 0 ? inert(part) : `\`${/[`<@]|\]\(/.test(part) ? inert(part) : part}\``))
    .join('');

/** Only the address of the pipeline's run is meant to be a link. */
function signature(who: Who): string {
  const link = /^https?:\/\/[\w.:/%~-]+$/.exec(who.pipeline ?? '')?.[0];
  return link ? describeWho(who).split(link).map(inert).join(link) : inert(describeWho(who));
}

function block(output: readonly string[] = []): string[] {
  const lines = output.slice(-MOST.logLines).map((line) => inert(clip(line, MOST.lineLength)));
  return lines.length > 0 ? ['```', ...lines, '```'] : [];
}

const logOf = ({ name, log }: NodeResult): string[] =>
  log?.length ? [`The end of the output on ${inert(name)}:`, ...block(log)] : [];

/** A notice that belongs to no apply. */
export function remark(name: string, occasion: Occasion, text: string): Notice {
  return { text: `${inert(name)}: ${sentence(text)}`, occasion, name };
}

/** Follows the events of one apply. One that finds nothing to do, or may not begin yet, is worth no notice. */
export class Notices {
  private plan?: Plan;
  private started = false;
  private failedNodes = 0;

  constructor(
    private readonly run: Run,
    private readonly who: Who,
    private readonly wants: { readonly output?: boolean } = {},
  ) {}

  private get runBy(): string | undefined {
    return this.who.controller ? 'controller' : this.run.runBy;
  }

  take(given: RunEvent): Notice | undefined {
    const event = this.wants.output ? given : withoutOutput(given);
    if (!event) return undefined;
    if (event.type === 'planned') this.plan = event.plan;
    if (event.type === 'step' && !this.started) return this.start();
    if (event.type === 'node' && wentWrong(event.node)) return this.failure(event.node);
    return event.type === 'finished' ? this.end(event.report) : undefined;
  }

  private start(): Notice {
    this.started = true;
    const nodes = this.plan?.waves.flatMap((wave) => wave.nodes) ?? [];
    const on = nodes.length > 0 ? ` on ${count(nodes.length, 'node')} (${names(nodes)})` : '';
    return this.notice('started', [`started${inert(on)}, by ${signature(this.who)}`]);
  }

  private failure(node: NodeResult): Notice | undefined {
    if (++this.failedNodes > MOST.failedNodes) return undefined;
    const { name } = this.run;
    const what = node.result === 'unknown' ? 'has an unknown outcome' : 'failed';
    const look = node.log
      ? whereOutputIs(this.run, node.name)
      : `To see how the run stands, run \`${command('status', name)}\`.`;
    const retry = `To try again, run \`${command('retry', name, node.name)}\`, ${adviceToGoOn(this.runBy)}.`;
    const lines = [
      `${inert(node.name)} ${what}: ${sentence(node.message ?? '')}`,
      ...logOf(node),
      sentence(`${look} ${retry}`),
    ];
    return { ...this.notice('node-failed', lines), node: { id: node.id, name: node.name } };
  }

  private end(report: RunReport): Notice | undefined {
    const occasion = report.outcome === 'refused' ? 'halted' : report.outcome;
    if (!this.started && occasion !== 'halted') return undefined;
    const findings = mostTelling(
      report.findings.filter(({ severity }) => severity !== 'note'),
      MOST.findings,
    );
    return this.notice(occasion, [
      sentence(describeOutcome(report)),
      ...findings.flatMap(({ message, details = [], output, remedy }) => [
        `• ${sentence([message, ...details.slice(0, 3)].join('; '))}`,
        ...block(output),
        ...(remedy ? [`  ${sentence(remedy)}`] : []),
      ]),
      ...report.nodes
        .filter(wentWrong)
        .slice(0, MOST.logs)
        .flatMap((node) => (node.log?.length === 0 ? [sentence(whereOutputIs(this.run, node.name))] : logOf(node))),
      ...(report.outcome === 'halted' ? [sentence(this.wayOn(report))] : []),
    ]);
  }

  private wayOn({ name, nodes, findings }: RunReport): string {
    const stops = findings.filter(isRefusal);
    const byController = this.runBy === 'controller';
    if (stops.length > 0 && stops.every((each) => isInterruption(each) || (byController && leavesNodes(each)))) {
      return byController ? 'The controller goes on by itself.' : 'To go on, run the same apply or deploy again.';
    }
    const needsRetry = byController || nodes.some(wentWrong) || stops.some(({ code }) => code === 'aborted');
    const step = needsRetry
      ? `\`${command('retry', name)}\`, ${adviceToGoOn(this.runBy)}`
      : 'the same apply or deploy again';
    return `To go on once that is dealt with, run ${step}.`;
  }

  private notice(occasion: Occasion, lines: readonly string[]): Notice {
    const { name, revision } = this.run;
    const undo = this.run.state === 'undone' || undefined;
    const subject = revisionIn({ revision, undo });
    const title = inert(subject ? `${name} (${subject})` : name);
    return { text: `${title}: ${lines.join('\n')}`, occasion, name, revision, undo };
  }
}
