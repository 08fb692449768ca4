import type { Check } from '../../manifest/checks';
import { childController, eachAtOnce } from '../../model/async';
import { refusal, warning, type Finding } from '../../model/finding';
import { formatDuration } from '../../model/words';
import type { Services } from '../services';

/** Asks each check once, but for commands: a plan runs none. Whoever only plans may lack a check's token. */
export async function checkFindings(
  askCheck: Services['askCheck'],
  checks: readonly Check[],
  applying: boolean,
): Promise<Finding[]> {
  const asked = checks.filter(({ command }) => command === undefined);
  const findings = await eachAtOnce(asked, async (check): Promise<Finding[]> => {
    const { failure, wrong } = await askCheck(check, childController().signal);
    const subject = check.name;
    if (failure === undefined) return [];
    if (!wrong) {
      const remedy = `no node starts until it passes, and after ${formatDuration(check.timeout)} the run halts`;
      return [
        warning({ code: 'check-failing', subject, message: `the check ${subject} fails now: ${failure}`, remedy }),
      ];
    }
    const remedy =
      wrong === 'query' ? "mend the query; try it on Prometheus's own page" : 'export it where the run is applied';
    const severity = wrong === 'query' || applying ? refusal : warning;
    return [
      severity({ code: 'bad-input', subject, message: `the check ${subject} cannot be asked: ${failure}`, remedy }),
    ];
  });
  return findings.flat();
}
