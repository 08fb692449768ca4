// Scripts written for `nomad node drain` spell flags as Go does: `-yes`, `-yes=true`, `-deadline=5m`.
import type { Command, Option } from 'commander';
import { badInput } from '../model/finding';
import { isRepeatable } from './options';
import { parseSwitch } from './switch';

/** Nomad's switches that go by another name here. */
const RENAMED = new Map<string, readonly [flag: string, value?: string]>([
  ['no-deadline', ['deadline', 'none']],
  ['ignore-system', ['ignore-system-jobs', 'true']],
  ['insecure', ['tls-skip-verify']],
]);

/** Nomad reads an empty value of these as "not given", and no harm comes of that. */
const MAY_BE_EMPTY = new Set(['token', 'region', 'namespace', 'message']);

const FLAG = /^(--?)([a-z][a-z-]*)(?:=(.*))?$/s;

/** Rewrites a command's arguments as `--flag` and `--flag=value`. What it does not know is left for commander. */
export function respell(command: Command, args: readonly string[]): string[] {
  const find = (name = ''): Option | undefined =>
    command.options.find((each) => each.long === `--${name}` || each.short === `-${name}`);
  const words: string[] = [];
  const values = new Map<Option, { value?: string; word: string }>();
  const add = (option: Option | undefined, value: string | undefined, word: string): void => {
    if (!option) return;
    const earlier = values.get(option);
    if (earlier && earlier.value !== value && !isRepeatable(option)) {
      throw badInput(word, `${earlier.word} and ${word} give ${option.long} two values`, 'leave one out');
    }
    values.set(option, { value, word });
    words.push(value === undefined ? `${option.long}` : `${option.long}=${value}`);
  };

  for (const rest = [...args]; rest.length > 0;) {
    const word = rest.shift() ?? '';
    // As a NODE it would be the start of every ID.
    if (word === '') throw badInput(command.name(), 'an argument is empty', 'check the variables in the command');
    if (word === '--') return [...words, word, ...rest];
    const [, dashes, name = '', attached] = FLAG.exec(word) ?? [];
    const renamed = RENAMED.get(name);
    const option = find(renamed?.[0] ?? name);
    const flag = `${dashes}${name}`;
    if (!option) {
      // Without its value, which may be a secret, and with two dashes, for which commander suggests the right one.
      words.push(name.length > 1 ? `--${name}` : word);
    } else if (renamed || !(option.required || option.optional)) {
      const on = attached === undefined || parseSwitch(attached);
      if (on === undefined) throw badInput(flag, `${flag} takes no value but true or false (got "${attached}")`);
      if (on) add(option, renamed?.[1], flag);
    } else {
      const next = rest[0] ?? '';
      const isFlag = option.optional ? next.startsWith('-') : next.startsWith('--') && find(FLAG.exec(next)?.[2]);
      const value = attached ?? (isFlag ? undefined : rest.shift()) ?? (option.optional ? 'true' : undefined);
      if (value === undefined || value.trim() === '') {
        // An unset variable in a script, as in `--name "$NAME"`, must not fall back on a default.
        if (value !== undefined && MAY_BE_EMPTY.has(option.name())) continue;
        throw badInput(flag, `${flag} needs a value`, `write it as ${option.flags}`);
      }
      add(option, option.argChoices?.find((choice) => choice === value.toLowerCase()) ?? value, flag);
      if (flag === '-deadline') add(find('on-deadline'), 'force', flag);
    }
  }
  return words;
}
