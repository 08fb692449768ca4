// What a command in a script is, as far as its words tell.
import type { AndOr, SyntaxNode } from 'unbash';
import { baseName } from './shebang';

/** Programs that run the rest of their words, each with those of its flags that take a value. */
const LAUNCHERS = new Map<string, RegExp | undefined>([
  ['sudo', /^(-[A-Za-z]*[ugpCDRT]|--user|--group)$/],
  ['doas', /^-[uC]$/],
  ['env', /^-[uC]$/],
  ['nice', /^-n$/],
  ['ionice', /^-[cn]$/],
  ['timeout', /^(-[sk]|--signal|--kill-after)$/],
  ['flock', /^(-[wE]|--timeout)$/],
  ['nsenter', /^(-t|--target)$/],
  ['systemd-run', /^(-[upE]|--on-(active|calendar|boot)|--unit|--description|--(timer-)?property)$/],
  ['xargs', /^-[nIPLd]$/],
  ['npx', /^(-p|--package)$/],
  ...['chroot', 'nohup', 'setsid', 'exec', 'command', 'time', 'stdbuf', 'busybox', 'systemd-inhibit'].map(
    (name) => [name, undefined] as const,
  ),
]);
/** These take one word of their own before the command. */
const WITH_OPERAND = new Set(['timeout', 'flock', 'chroot']);

export interface Call {
  /** As it is written. */
  readonly path: string;
  readonly name: string;
  readonly args: readonly string[];
  /** The launchers before it. */
  readonly through: readonly string[];
}

/** The program that these words come down to, behind `sudo` and its like. */
export function callIn(words: readonly string[]): Call {
  let at = 0;
  const through: string[] = [];
  const nameAt = (): string => baseName(words[at] ?? '').replace(/^\$\{?sudo(:?-)?\}?$/i, 'sudo');
  for (let name = nameAt(); LAUNCHERS.has(name); name = nameAt()) {
    let next = at + 1;
    while (/^-|^\w+=/.test(words[next] ?? '')) next += LAUNCHERS.get(name)?.test(words[next] ?? '') ? 2 : 1;
    if (WITH_OPERAND.has(name)) next++;
    const onlyLooks = name === 'command' && /^-p?[vV]/.test(words[at + 1] ?? '');
    if (onlyLooks || next >= words.length || words[next] === '-c') break;
    through.push(name);
    at = next;
  }
  const path = words[at] ?? '';
  return { path, name: baseName(path), args: words.slice(at + 1), through };
}

export function callOf(node: SyntaxNode | undefined): Call {
  if (node?.type !== 'Command' || !node.name) return callIn([]);
  return callIn([node.name.value, ...node.args.map((arg) => (arg.type === 'Word' ? arg.value : arg.text))]);
}

export const isSearch = ({ name }: Call): boolean => /^(z|xz|bz)?[efp]?grep$|^rg$/.test(name);

/** Its 1 says only what it has found: nothing, or a difference. */
export const isFinder = (call: Call): boolean => isSearch(call) || /^(diff|cmp|pidof|lsof|fuser)$/.test(call.name);

export const isLookUp = ({ name, args }: Call): boolean =>
  /^(type|hash|which)$/.test(name) || (name === 'command' && /^-p?[vV]/.test(args[0] ?? ''));

const TESTS =
  /^(test|\[|true|false|:|cmp|diff|pidof|id|getent|mountpoint|findmnt|ls|stat|ping|dpkg-query|needs-restarting|selinuxenabled|systemd-detect-virt)$/;

/** Programs that are tests with one of these words. */
const TESTS_WITH = new Map([
  ['systemctl', /^(is-[a-z-]+|status|cat)$/],
  ['service', /^status$/],
  ['dpkg', /^(-[slL]|--status|--list|--compare-versions)$/],
  ['rpm', /^(-q|--query)/],
  ['docker', /^(inspect|info)$/],
  ['kill', /^-0$/],
  ['nc', /^-[a-y]*z/],
  ['jq', /^(-[a-df-z]*e|--exit-status)/],
]);

/** Whether its exit code is a yes or a no, so that a no is not a failure. */
export function isTest(node: SyntaxNode | undefined): boolean {
  if (node?.type === 'Pipeline' && node.prefixes.some(({ type }) => type === 'Negation')) return true;
  if (node?.type === 'TestCommand' || node?.type === 'ArithmeticCommand') return true;
  if (node?.type !== 'Command') return node !== undefined && isTest(lastIn(node));
  const call = callOf(node);
  const has = (word: RegExp | undefined): boolean => call.args.some((arg) => word?.test(arg));
  // `grep -v` is a filter.
  if (isSearch(call)) return !has(/^-[a-uw-zA-Z]*v/) || has(/^(-[a-pr-zA-Z]*q|--quiet)/);
  const isSwitch = /^\$\{?\w+\}?$/.test(call.path) && call.args.length === 0;
  return isSwitch || isLookUp(call) || TESTS.test(call.name) || has(TESTS_WITH.get(call.name));
}

/** Whether it ends by leaving the script, a function or a turn of a loop. */
export function leaves(node: SyntaxNode | undefined): boolean {
  if (node?.type === 'Command') return /^(exit|return|break|continue)$/.test(callOf(node).name);
  return node !== undefined && leaves(lastIn(node));
}

/** The `A && B` that it may end with. `always` is false for a look at the ends of its loops alone. */
export function lastAndOrIn(node: SyntaxNode | undefined, always: boolean): AndOr | undefined {
  if (node?.type === 'AndOr') return always ? node : undefined;
  if (node?.type === 'For' || node?.type === 'While' || node?.type === 'ArithmeticFor')
    return lastAndOrIn(node.body, true);
  return node && lastAndOrIn(lastIn(node), always);
}

/** The part whose exit code it takes. */
export function lastIn(node: SyntaxNode): SyntaxNode | undefined {
  if (node.type === 'Pipeline' || node.type === 'AndOr' || node.type === 'CompoundList') return node.commands.at(-1);
  if (node.type === 'Statement' || node.type === 'Redirected') return node.command;
  return node.type === 'BraceGroup' || node.type === 'Subshell' ? node.body : undefined;
}
