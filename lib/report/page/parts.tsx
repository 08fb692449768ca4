// The page's text. Preact keeps markup out of it, and `shown` the characters that would reorder or hide it.
import type { ComponentChildren, VNode } from 'preact';
import type { Finding } from '../../model/finding';
import type { ShownScript } from '../../model/plan';
import { codeSpans } from '../../model/shell';
import { capitalized, clip, count } from '../../model/words';
import { detailsOf, isDelay, labelOf, mostTelling } from '../findings';
import { plainCode, plainLine } from '../plain';
import { scriptLines } from '../plan-summary';
import { useIds } from './scope';

const MOST = { characters: 2000, details: 30, findings: 300, openFindings: 5 };

export type Tone = 'good' | 'caution' | 'bad' | 'busy' | 'faint';

export type Fact = readonly [label: string, fact: string | false | undefined];

export const shown = (text: string): string => clip(plainLine(text), MOST.characters);

export function Sentence({ text }: { text: string }): VNode {
  const parts = codeSpans(shown(text));
  return <>{parts.map((part, index) => (index % 2 ? <code>{part}</code> : withTimes(part)))}</>;
}

/** A browser would break a time at its hyphens. */
const withTimes = (text: string): ComponentChildren =>
  text.split(/(\d{4}-\d\d-\d\dT[\d:]{8}Z)/).map((part, index) => (index % 2 ? <time>{part}</time> : part));

export function Heading(props: { level: 'h1' | 'h2'; name: string; verdict: string; tone?: Tone }): VNode {
  return (
    <header>
      <props.level>{shown(props.name)}</props.level>
      <p class={`verdict ${props.tone ?? ''}`}>
        <Sentence text={capitalized(props.verdict)} />
      </p>
    </header>
  );
}

export function Facts({ facts }: { facts: readonly Fact[] }): VNode {
  const entry = ([label, fact]: Fact): VNode | null =>
    fact ? (
      <>
        <dt>{capitalized(label)}</dt>
        <dd>
          <Sentence text={fact} />
        </dd>
      </>
    ) : null;
  return <dl>{facts.map(entry)}</dl>;
}

export function Lines({ lines }: { lines: readonly string[] }): VNode {
  return <pre>{lines.map(plainCode).join('\n')}</pre>;
}

/** A page that stays current knows a fold by its `name`, which is the same whatever its title counts. */
export function Fold(props: { title: string; name?: string; open?: boolean; children: ComponentChildren }): VNode {
  return (
    <details class="fold" id={useIds()(props.name)} open={props.open}>
      <summary>
        <Sentence text={props.title} />
      </summary>
      {props.children}
    </details>
  );
}

export function More({ left }: { left: number }): VNode | null {
  return left > 0 ? <p class="faint">And {left} more; the JSON format has them all.</p> : null;
}

/** On a narrow screen each row becomes a list, with the heads as its labels. A column without any text is left out. */
export function Table({ head, rows }: { head: readonly string[]; rows: readonly (string | VNode)[][] }): VNode {
  const columns = [...head.entries()].filter(([column]) => rows.some((row) => row[column]));
  const cellOf = (cell: string | VNode = ''): ComponentChildren =>
    typeof cell === 'string' ? cell && <span>{withTimes(shown(cell))}</span> : cell;
  return (
    <table>
      <thead>
        <tr>
          {columns.map(([, title]) => (
            <th>{title}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr>
            {columns.map(([column, title]) => (
              <td data-head={title}>{cellOf(row[column])}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** Scripts are shown whole, since a reviewer answers for every line. */
export function Scripts({ scripts }: { scripts: readonly ShownScript[] }): VNode {
  return (
    <>
      {scripts.map((script) => (
        <>
          <p>{capitalized(shown(script.title))}:</p>
          <Lines lines={scriptLines(script)} />
        </>
      ))}
    </>
  );
}

function FindingBox({ finding, stop }: { finding: Finding; stop: string }): VNode {
  const [message = '', ...continued] = finding.message.split('\n');
  const details = [...continued, ...detailsOf(finding).flatMap((detail) => detail.split('\n'))];
  const left = details.length - MOST.details;
  const lines = [...details.slice(0, MOST.details), ...(left > 0 ? [`and ${count(left, 'more line')}`] : [])];
  const tone = isDelay(finding) ? 'busy' : { refusal: 'bad', warning: 'caution', note: 'faint' }[finding.severity];
  return (
    <div class={`finding ${tone}`}>
      <p>
        <b>{capitalized(labelOf(finding, stop))}:</b> <Sentence text={message} />
      </p>
      {lines.length > 0 && <p>{lines.map(shown).join('\n')}</p>}
      {finding.remedy && (
        <p>
          <strong>Remedy:</strong> <Sentence text={finding.remedy} />
        </p>
      )}
    </div>
  );
}

export function Delays({ of }: { of: readonly Finding[] }): VNode {
  const delays = of.filter(isDelay);
  return (
    <>
      {mostTelling(delays, MOST.details).map((finding) => (
        <FindingBox finding={finding} stop="" />
      ))}
      <More left={delays.length - MOST.details} />
    </>
  );
}

/** Those of one severity, without the delays. Notes are folded, and so are all but the most telling of the others. */
export function Findings(props: {
  of: readonly Finding[];
  severity: Finding['severity'];
  stop: string;
  name?: string;
}): VNode {
  const { severity, stop, name = severity } = props;
  const all = props.of.filter((finding) => finding.severity === severity && !isDelay(finding));
  const open = mostTelling(all, severity === 'note' ? 0 : MOST.openFindings);
  const rest = all.filter((finding) => !open.includes(finding));
  const noun = { refusal: 'more reason', warning: 'more warning', note: 'note' }[severity];
  const box = (finding: Finding): VNode => <FindingBox finding={finding} stop={stop} />;
  return (
    <>
      {open.map(box)}
      {rest.length > 0 && (
        <Fold title={count(rest.length, noun)} name={name}>
          {mostTelling(rest, MOST.findings).map(box)}
          <More left={rest.length - MOST.findings} />
        </Fold>
      )}
    </>
  );
}
