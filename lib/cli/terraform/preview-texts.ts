// What a Terraform plan shows. Terraform wraps the lines of a warning unless they are indented.
import { RESOURCE_ID, type HookContext, type PreviewTexts } from '../../manifest/hook-protocol';
import { isRefusal, type Finding } from '../../model/finding';
import { cannotRun, type Plan } from '../../model/plan';
import { command, flagWith, shellWord } from '../../model/shell';
import { count, names } from '../../model/words';
import { findingList } from '../../report/findings';
import { render, type Line } from '../../report/lines';
import { planText } from '../../report/plan-text';

/**
 * The timestamp tells this preview from the one in the state. It is the key of a JSON object because Terraform compares
 * such objects key by key: it shows the old text and the new one whole, where it would interleave two plain texts.
 */
const stamped = (text: string, now: Date): string =>
  JSON.stringify({ [`previewed at ${now.toISOString()}`]: `${text}\n` });

const warningOf = (headline: string, lines: readonly Line[]): string =>
  `${render([headline])}\n\n${render(lines).replace(/^(?=.)/gm, '  ')}`;

export function unavailableTexts(findings: readonly Finding[], { construct }: HookContext, now: Date): PreviewTexts {
  const lines = findingList(findings, 'error');
  return {
    preview: stamped(render([`${construct}: preview unavailable, so this plan will not run it`, ...lines]), now),
    problem: warningOf(`${construct}: preview unavailable.`, lines),
    pending: '',
  };
}

/** What stops a module's plan, as a bad prop stops synthesis. */
export const invalidText = (findings: readonly Finding[], { construct }: HookContext): string =>
  warningOf(`The variables of ${construct} are not valid.`, findingList(findings, 'error'));

export function planTexts(plan: Plan, context: HookContext, now: Date, onDestroy = false): PreviewTexts {
  const { verdict } = plan;
  const stopped = cannotRun(plan);
  const headline = `${context.construct} ${onDestroy ? `would be ${verdict} if it had to drain now` : `is ${verdict}`}.`;
  return {
    preview: stamped(planText(plan), now),
    problem: stopped ? warningOf(headline, findingList(plan.findings.filter(isRefusal), verdict)) : '',
    pending: stopped ? '' : pendingWarning(plan, context),
  };
}

/** The command that has Terraform call the run's hook although nothing has changed. */
export const redeploy = ({ resource }: HookContext, id = RESOURCE_ID): string =>
  resource === undefined
    ? `terraform apply -replace="$(terraform state list -id=${id})"`
    : `TF_CLI_ARGS_apply=${shellWord(`-replace=${resource}`)} cdktf deploy`;

/** A controller catches up by itself, as long as it has the run. */
function pendingWarning(plan: Plan, context: HookContext): string {
  if (!plan.controller) return driftWarning(plan, context);
  if (plan.controller.handed) return '';
  return warningOf(`The controller does not have ${context.construct}, and this plan does not store it.`, [
    'to store it again, run:',
    `  ${redeploy(context)}`,
  ]);
}

function driftWarning(plan: Plan, context: HookContext): string {
  const reopened = plan.findings.filter(({ code }) => code === 'reopened');
  if (plan.verdict !== 'ready' && reopened.length === 0) return '';
  const nodes = plan.waves.flatMap((wave) => wave.nodes);
  return warningOf(`${context.construct} has drifted, and this plan does not catch up.`, [
    ...(nodes.length > 0 ? [`${count(nodes.length, 'node')} to do: ${names(nodes, 20)}`] : []),
    ...plan.reasons.map((reason) => `why: ${reason}`),
    ...findingList(reopened, 'refused'),
    ...(context.resource === undefined
      ? ['to catch up, run:']
      : ['to catch up, run one of:', `  ${command(`apply ${flagWith('--name', plan.name)}`, 'cdktf.out')}`]),
    `  ${redeploy(context)}`,
  ]);
}
