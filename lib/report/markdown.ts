// Building blocks for GitHub's and GitLab's Markdown. Every value from outside passes through `prose` or `code`.
import type { Finding } from '../model/finding';
import { codeSpans } from '../model/shell';
import { capitalized, clip } from '../model/words';
import { detailsOf, labelOf, mostTelling } from './findings';
import { plainCode, plainLine } from './plain';

/** GitHub allows a comment 65,536 characters. The rest is left for what a pipeline adds. */
export const COMMENT_BYTES = 64_000;

const ZERO_WIDTH_SPACE = '&#8203;';

/** Entities mean the same in a paragraph, a table cell and HTML, which backslashes do not. */
const escape = (text: string): string => text.replace(/[\\`*_[\]<>&|~$]/g, (char) => `&#${char.charCodeAt(0)};`);

/** Forges find links, mentions, references and emoji after they have read entities, so those are broken apart. */
export function prose(text: string, most = 500): string {
  return clip(plainLine(text), most)
    .split(/(?<=[@#!%&~$:])(?=[\w/+"-])|(?<=www)(?=\.)/i)
    .map(escape)
    .join(ZERO_WIDTH_SPACE);
}

/** A name or a command, exact when it is copied unless it holds Markdown's own delimiters. */
export function code(text: string, most = 120): string {
  const plain = clip(plainLine(text), most).trim();
  return /^[^`|<]+$/.test(plain) ? `\`${plain}\`` : `<code>${prose(plain)}</code>`;
}

export function sentence(text: string): string {
  return codeSpans(clip(text, 4000))
    .map((part, index) => (index % 2 ? code(part, 1000) : prose(part, 1000)))
    .join('');
}

export function codeList(items: readonly string[], most: number): string {
  const shown = items.slice(0, most).map((item) => code(item));
  return shown.join(', ') + (items.length > most ? ` and ${items.length - most} more` : '');
}

/** Cells must be escaped already. `total` is how many rows there are in all. */
export function table(head: readonly string[], rows: readonly (readonly string[])[], total = rows.length): string {
  if (total === 0) return '';
  const lines = [head, head.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`);
  return blocks(lines.join('\n'), more(total - rows.length));
}

export const more = (left: number): string => (left > 0 ? `_And ${left} more; the JSON format has them all._` : '');

/** `summary` is our own text. */
export const folded = (summary: string, body: string): string =>
  body && `<details>\n<summary>${summary}</summary>\n\n${body}\n\n</details>`;

export function fenced(lines: readonly string[]): string {
  const body = lines.map((line) => clip(plainCode(line), 500)).join('\n');
  const fence = '`'.repeat((body.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2) + 1);
  return `${fence}text\n${body}\n${fence}`;
}

export const blocks = (...all: string[]): string => all.filter(Boolean).join('\n\n');

export function findingBlocks(findings: readonly Finding[], stop: string, most: number): string {
  const quotes = mostTelling(findings, most).map((finding) => {
    const icon = { refusal: '⛔ ', warning: '⚠️ ', note: '' }[finding.severity];
    const details = detailsOf(finding);
    const shown = details.slice(0, Math.min(most, 10));
    // All on one line, so that a detail such as "# x" or "/merge" never starts one.
    const lines = [
      `${icon}**${capitalized(labelOf(finding, stop))}:** ${sentence(finding.message)}`,
      ...shown.map((detail) => prose(detail)),
      ...(details.length > shown.length ? [`and ${details.length - shown.length} more`] : []),
      ...(finding.remedy ? [`**Remedy:** ${sentence(finding.remedy)}`] : []),
    ];
    return `> ${lines.join('<br>')}`;
  });
  return blocks(...quotes, more(findings.length - most));
}

/** The fullest version that fits. `write` gets the most items that any one list may show, and 0 for none. */
export function within(bytes: number, write: (most: number) => string): string {
  for (const most of [200, 50, 20, 8, 3, 1]) {
    const text = write(most);
    if (Buffer.byteLength(text) <= bytes) return text;
  }
  return write(0);
}
