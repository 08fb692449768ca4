// What is wrong with the scripts that a run would execute.
import { uniq } from 'es-toolkit';
import { readAcceptance, type ScriptRisk } from '../manifest/accept';
import { type Finding, refusal, warning } from '../model/finding';
import { some } from '../model/words';
import { actsOfWords, type Hazards, hazardsOf, type NodeAct } from '../scripts/hazards';
import { baseName } from '../scripts/shebang';
import { contentOf } from './content';
import { isGoingDown } from './owners';
import type { Situation } from './situation';

type Run = Pick<Situation, 'manifest' | 'adhoc'>;

const WORDING: Readonly<Record<ScriptRisk, { does: string; mend: string }>> = {
  'hides-failure': {
    does: 'goes on if a command fails to the left of &&, or within a function or block that is tested, and can then pass',
    mend: 'put each command, function or block on a line of its own, or add `|| exit` after the last of them; after a loop of tries, run the command once more',
  },
  'script-reboots': {
    does: 'reboots its node or shuts it down, so its result is lost or work returns too early',
    mend: 'take that command out, and set `reboot: {}` on the job',
  },
  'script-drains': {
    does: 'drains, cordons or opens its node, which the run does itself, and a drain would wait for this very script',
    mend: 'take that command out',
  },
};

const NOT_SCRIPTS = /^job\.jobspec$|\.(http|query)$/;

/** For a run that has nodes left to do. One that has finished is never refused for what it ran. */
export function scriptFindings(run: Run): Finding[] {
  const { manifest } = run;
  const runsOnNode = manifest.kind === 'maintenance' && manifest.job.runOn !== 'executor';
  const scripts = (contentOf(manifest)?.scripts ?? []).filter(({ field }) => !NOT_SCRIPTS.test(field));
  return scripts.flatMap(({ field, text }) => {
    const ofJob = field.startsWith('job.');
    const { hidesFailure, reboots, drains, unchecked } = hazardsOf(text, ofJob);
    const onNode = ofJob && runsOnNode;
    return [
      hidesFailure.length > 0 && riskFinding(run, 'hides-failure', field, hidesFailure),
      onNode &&
        reboots.length > 0 &&
        field !== 'job.reboot.command' &&
        riskFinding(run, 'script-reboots', field, reboots),
      onNode && drains.length > 0 && riskFinding(run, 'script-drains', field, drains),
      unchecked && uncheckedFinding(field, unchecked),
    ].flatMap((finding) => finding || []);
  });
}

/** A task of a jobspec that runs on the node itself. */
export interface HostTask {
  readonly name: string;
  readonly words: readonly string[];
  readonly files: readonly { readonly path: string; readonly text: string }[];
}

/** A jobspec's author has chosen its shell, so only what it does to the node counts. */
export function taskFindings(run: Run, { name, words, files }: HostTask): Finding[] {
  const named = new Set(words.map(baseName));
  const inFiles = files.filter(({ path }) => named.has(baseName(path))).map(({ text }) => hazardsOf(text, true));
  const does = (act: NodeAct): boolean =>
    actsOfWords(words).includes(act) || inFiles.some((each) => each[act].length > 0);
  const subject = `the jobspec's task ${name}`;
  return [
    does('reboots') && riskFinding(run, 'script-reboots', subject, []),
    does('drains') && riskFinding(run, 'script-drains', subject, []),
  ].flatMap((finding) => finding || []);
}

function riskFinding({ manifest, adhoc }: Run, code: ScriptRisk, subject: string, lines: readonly number[]): Finding {
  const { accept = [] } = manifest;
  const { does, mend } = WORDING[code];
  const numbers = uniq(lines).map(String);
  const where = numbers.length > 0 ? `, on line${numbers.length > 1 ? 's' : ''} ${some(numbers)},` : '';
  const message = `${subject}${where} ${does}`;
  if (isGoingDown(manifest) || accept.some((entry) => readAcceptance(entry).code === code))
    return warning({ code, subject, message });
  const accepting = adhoc
    ? `add \`--accept ${code}\``
    : `set \`accept: ${JSON.stringify([...accept, code])}\` on the run`;
  return refusal({ code, subject, message, remedy: `${mend}; or, if it is meant so, ${accepting}` });
}

function uncheckedFinding(subject: string, unchecked: NonNullable<Hazards['unchecked']>): Finding {
  const code = 'script-unchecked';
  if (unchecked === 'no-errexit') {
    const message = `${subject} has a shebang and never turns on -e, so only its last command decides whether it passes`;
    return warning({ code, subject, message, remedy: 'add `set -e` below the shebang' });
  }
  const message = `${subject} cannot be checked for failures in pipes at line ${unchecked.line}: ${unchecked.why}`;
  return warning({ code, subject, message, remedy: 'mend that line, or give the script a shebang of its own' });
}
