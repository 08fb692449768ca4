// A check as text, and as a pull request's comment.
import type { Check } from '../model/check';
import { isRefusal } from '../model/finding';
import { capitalized, count, some } from '../model/words';
import {
  describeFix,
  factsOf,
  fixesOf,
  jobRow,
  MERGE_ADVICE,
  moreFixes,
  nodeRows,
  otherFindings,
  tellingJobs,
  titleOf,
  toneOf,
  verdictOf,
} from './check-summary';
import { findingList } from './findings';
import { columns, type Line, sections, toned } from './lines';
import { blocks, code, codeList, COMMENT_BYTES, fenced, findingBlocks, folded, prose, table, within } from './markdown';

const MOST = { nodeRows: 12, jobs: 30, fixes: 8, findings: 12, findingsPerCode: 4 };

export function checkLines(check: Check): Line[] {
  const jobs = tellingJobs(check, MOST.jobs).map(jobRow);
  const left = check.jobs.length - jobs.length;
  const fixes = fixesOf(check);
  const findings = otherFindings(check);
  const kinds = new Set(findings.map(({ code }) => code)).size;
  return sections(
    [
      toned(toneOf(check), `${titleOf(check)}: ${verdictOf(check)}`),
      ...columns(factsOf(check).map(([label, fact]) => [`  ${label}:`, fact])),
    ],
    columns(nodeRows(check, MOST.nodeRows).map(({ state, names, why }) => [`${state}:`, some(names, 4), why])),
    [
      ...columns(jobs.map(({ trouble, key, how, nodes }) => [`${trouble}:`, key, `${how}; on ${nodes}`])),
      ...(left > 0 ? [`and ${count(left, 'more group')}; the JSON format has them all`] : []),
    ],
    ...fixes
      .slice(0, MOST.fixes)
      .map((fix) => [
        toned('strong', `for ${some(fix.keys, 3)}`),
        `  ${describeFix(fix)}:`,
        ...fix.lines.map((line) => `    ${line}`),
      ]),
    moreFixes(fixes.length - MOST.fixes),
    fixes.length > 0 ? [MERGE_ADVICE] : [],
    findingList(
      findings,
      'refused',
      findings.length > MOST.findings ? Math.min(MOST.findings, kinds * MOST.findingsPerCode) : MOST.findings,
    ),
  );
}

export function checkMarkdown(check: Check): string {
  const icon = { bad: '⛔', caution: '⚠️', good: '✅' }[toneOf(check)];
  const heading = `### ${icon} ${code(titleOf(check))}: ${verdictOf(check)}`;
  const findings = otherFindings(check);
  const others = findings.filter((each) => !isRefusal(each));
  const fixes = fixesOf(check);
  return within(COMMENT_BYTES, (limit) => {
    if (limit === 0) return heading;
    const most = Math.min(limit, MOST.jobs);
    const nodes = nodeRows(check, MOST.nodeRows).map(({ state, names, why }) => [
      state,
      codeList(names, Math.min(most, 8)),
      prose(why),
    ]);
    const jobs = tellingJobs(check, most)
      .map(jobRow)
      .map(({ trouble, key, how, nodes }) => [trouble, code(key), prose(how), prose(nodes)]);
    return blocks(
      heading,
      factsOf(check)
        .map(([label, fact]) => `- **${capitalized(label)}:** ${prose(fact)}`)
        .join('\n'),
      table(['State', 'Nodes', 'Why'], nodes),
      table(['Trouble', 'Job', 'How', 'On'], jobs, check.jobs.length),
      ...fixes
        .slice(0, most)
        .map((fix) => blocks(`**For** ${codeList(fix.keys, most)}. ${describeFix(fix)}:`, fenced(fix.lines))),
      ...moreFixes(fixes.length - most),
      fixes.length > 0 ? MERGE_ADVICE : '',
      findingBlocks(findings.filter(isRefusal), 'refused', Math.min(most, MOST.findings)),
      folded(count(others.length, 'warning or note', 'warnings and notes'), findingBlocks(others, 'refused', most)),
    );
  });
}
