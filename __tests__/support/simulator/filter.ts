// The filter language of Nomad and Consul.
import { Refusal } from './state';

type Test = (item: unknown) => boolean;

const TOKEN = /\s*("[^"]*"|`[^`]*`|==|!=|[()[\]]|[\w.-]+)/y;
const isQuoted = (token: string): boolean => /^["`]/.test(token);

/** With `strict`, as in older versions, a key that a map lacks is an error rather than no match. */
export function compileFilter(expression: string, strict: boolean): Test {
  const bad = (why: string): Refusal => new Refusal(400, `failed to read filter expression: ${why}`);
  const tokens: string[] = [];
  for (TOKEN.lastIndex = 0; TOKEN.lastIndex < expression.trimEnd().length;) {
    const token = TOKEN.exec(expression)?.[1];
    if (!token) throw bad('no match found');
    tokens.push(token);
  }
  const take = (word: string): boolean => tokens[0] === word && Boolean(tokens.shift());
  const next = (): string => {
    if (tokens.length === 0) throw bad('unexpected end');
    return tokens.shift()!;
  };
  const expect = (word: string): void => {
    if (!take(word)) throw bad(`expected ${word}`);
  };

  function selector(): (item: unknown) => unknown {
    const steps = next().split('.');
    for (; take('['); expect(']')) steps.push(unquote(next()));
    return (item) => {
      let value = item;
      for (const [depth, step] of steps.entries()) {
        value = (value as Record<string, unknown> | undefined)?.[step];
        if (value === undefined && (strict || depth === 0)) {
          throw new Refusal(
            400,
            `failed to read result page: error finding value in datum: couldn't find key "${step}"`,
          );
        }
      }
      return value;
    };
  }

  function comparison(): Test {
    if (isQuoted(tokens[0] ?? '') || tokens[1] === 'in' || tokens[2] === 'in') {
      const part = unquote(next());
      const negated = take('not');
      expect('in');
      const whole = selector();
      return (item) => has(whole(item), part) !== negated;
    }
    const read = selector();
    if (take('is')) {
      const negated = take('not');
      expect('empty');
      return (item) => (Object.keys(read(item) ?? {}).length === 0) !== negated;
    }
    const negated = take('not');
    const operator = next();
    const operand = unquote(next());
    if (operator === '==') return (item) => String(read(item)) === operand;
    if (operator === '!=') return (item) => String(read(item)) !== operand;
    if (operator === 'contains') return (item) => has(read(item), operand) !== negated;
    if (operator === 'matches') return (item) => new RegExp(operand).test(String(read(item))) !== negated;
    throw bad(`unknown operator ${operator}`);
  }

  function term(): Test {
    if (take('not')) {
      const inner = term();
      return (item) => !inner(item);
    }
    if (!take('(')) return comparison();
    const inner = either();
    expect(')');
    return inner;
  }

  function both(): Test {
    const parts = [term()];
    while (take('and')) parts.push(term());
    return (item) => parts.every((part) => part(item));
  }

  function either(): Test {
    const parts = [both()];
    while (take('or')) parts.push(both());
    return (item) => parts.some((part) => part(item));
  }

  const test = either();
  if (tokens.length > 0) throw bad(`unexpected ${tokens[0]}`);
  return test;
}

function unquote(token: string): string {
  if (!isQuoted(token)) return token;
  const bytes = (run: string): string => Buffer.from(run.replaceAll('\\x', ''), 'hex').toString();
  return token[0] === '`' ? token.slice(1, -1) : token.slice(1, -1).replace(/(\\x[0-9a-f]{2})+/gi, bytes);
}

function has(whole: unknown, part: string): boolean {
  if (typeof whole === 'string' || Array.isArray(whole)) return whole.includes(part);
  return Object.hasOwn(whole ?? {}, part);
}
