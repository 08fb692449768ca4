// Terraform does not know what a preview is made of, so it would print a sensitive value that a script holds.
import { z } from 'zod';
import { withNamedTokens } from '../../manifest/named-tokens';
import { isPlaceholder, tokenKeys } from '../../manifest/placeholders';
import type { Plan, ShownScript } from '../../model/plan';
import { readInput } from './input';
import { camelCase } from './module-variables';

/** The plan, with no value of a construct's tokens or of a module's sensitive variables in its scripts. */
export function withValuesHidden(plan: Plan, query: string): Plan {
  if (!plan.content) return plan;
  const { from, input } = readInput(query);
  const shown =
    from === 'module'
      ? withoutSensitive(z.array(z.string()).parse(JSON.parse(input.sensitive)))
      : withoutTokens(JSON.parse(input.manifest));
  const scripts = plan.content.scripts.map((script) => ({ ...script, text: shown(script) }));
  return { ...plan, content: { ...plan.content, scripts } };
}

function withoutSensitive(variables: readonly string[]): (script: ShownScript) => string {
  const fields = variables.map((name) => camelCase(name).replace(/File$/, ''));
  return ({ field, text }) => (fields.some((one) => `${field}.`.startsWith(`${one}.`)) ? '(sensitive value)' : text);
}

function withoutTokens(template: unknown): (script: ShownScript) => string {
  const step = (part: unknown, key: string): unknown =>
    isPlaceholder(part) ? part : (part as Record<string, unknown> | undefined)?.[key];
  return ({ field, text }) => {
    const part = field.split('.').reduce(step, template);
    if (tokenKeys(part).length === 0) return text;
    const named = withNamedTokens(part);
    // A plan shows only a part of a URL or of a JSON jobspec, whereas the template has it all.
    const isShownWhole = !field.endsWith('.http') && !(field === 'job.jobspec' && text.startsWith('{'));
    return typeof named === 'string' && isShownWhole ? named : `<${field}>`;
  };
}
