import type { Check } from '../../model/check';
import { some } from '../../model/words';
import {
  describeFix,
  factsOf,
  fixesOf,
  jobRow,
  MERGE_ADVICE,
  nodeRows,
  otherFindings,
  tellingJobs,
  titleOf,
  toneOf,
  verdictOf,
} from '../check-summary';
import { documentOf } from './document';
import { Delays, Facts, Findings, Fold, Heading, Lines, More, shown, Table } from './parts';

const MOST = { nodeRows: 20, openJobs: 30, jobs: 1000, names: 20, named: 3 };

/** It says what the Markdown says, in the same order. */
export function checkPage(check: Check): string {
  const nodes = nodeRows(check, MOST.nodeRows).map(({ state, names, why }) => [state, some(names, MOST.names), why]);
  const jobs = tellingJobs(check, MOST.jobs)
    .map(jobRow)
    .map(({ trouble, key, how, nodes }) => [trouble, key, how, nodes]);
  const fixes = fixesOf(check);
  const findings = otherFindings(check);
  return documentOf(
    check.jobspec ? `Check of ${check.jobspec.job}` : 'Check',
    <article>
      <Heading level="h1" name={titleOf(check)} verdict={verdictOf(check)} tone={toneOf(check)} />
      <Facts facts={factsOf(check)} />
      {nodes.length > 0 && <Table head={['State', 'Nodes', 'Why']} rows={nodes} />}
      {jobs.length > 0 && (
        <Fold title={`Task groups with trouble: ${check.jobs.length}`} open={jobs.length <= MOST.openJobs}>
          <Table head={['Trouble', 'Job', 'How', 'On']} rows={jobs} />
          <More left={check.jobs.length - jobs.length} />
        </Fold>
      )}
      {fixes.length > 0 && (
        <section>
          <h2>Lines to add</h2>
          {fixes.map((fix) => (
            <>
              <p>
                <b>For {shown(some(fix.keys, MOST.named))}.</b> {describeFix(fix)}:
              </p>
              <Lines lines={fix.lines} />
              {fix.keys.length > MOST.named && (
                <Fold title={`All ${fix.keys.length} groups`}>
                  <p>{some(fix.keys.map(shown), MOST.jobs)}</p>
                </Fold>
              )}
            </>
          ))}
          <p class="faint">{MERGE_ADVICE}</p>
        </section>
      )}
      <Delays of={findings} />
      {(['refusal', 'warning', 'note'] as const).map((severity) => (
        <Findings of={findings} severity={severity} stop="refused" />
      ))}
    </article>,
  );
}
