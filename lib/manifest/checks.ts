import { z } from 'zod';
import { runName, shortText, sourceText, timeLimit, variableName } from './values';

const KINDS = ['command', 'http', 'prometheus'] as const;
const MOST_CHECKS = 100;

const url = shortText.refine((written) => {
  const { protocol = '', username, password } = URL.parse(written) ?? {};
  return /^https?:$/.test(protocol) && !username && !password;
}, 'must be a URL that starts with http:// or https://, with no password in it');

const checkSchema = z
  .strictObject({
    name: runName,
    timeout: timeLimit.default(15 * 60_000),
    command: sourceText.optional(),
    http: url.optional(),
    prometheus: z
      .strictObject({ address: url, query: sourceText, tokenEnv: variableName('token').optional() })
      .optional(),
  })
  .superRefine((check, context) => {
    const given = KINDS.filter((kind) => check[kind] !== undefined);
    const message = `needs exactly one of ${KINDS.join(', ')}, but has ${given.join(' and ') || 'none'}`;
    if (given.length !== 1) context.addIssue({ code: 'custom', message });
  });

export const checksSchema = z
  .array(checkSchema)
  .max(MOST_CHECKS, { error: `must be at most ${MOST_CHECKS} checks`, abort: true })
  .superRefine((checks, context) => {
    const again = checks.findIndex(({ name }, i) => checks.slice(0, i).some((earlier) => earlier.name === name));
    if (again >= 0)
      context.addIssue({
        code: 'custom',
        path: [again, 'name'],
        message: 'is that of an earlier check; give each its own',
      });
  })
  .readonly();

export type Check = z.output<typeof checkSchema>;
