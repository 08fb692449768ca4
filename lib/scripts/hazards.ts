// What a script's text shows to be wrong with it, before it runs.
import { max } from 'd3-array';
import type { SyntaxNode } from 'unbash';
import { type Call, callIn, callOf, isTest, leaves } from './commands';
import { endOf, linesOf, outlineOf, type Outline, type Part, startOf } from './outline';
import { isShell, shebangOf } from './shebang';
import { gapIn } from './strict';
import { testedSteps } from './tested-steps';

export type NodeAct = 'reboots' | 'drains';

/** Each has the lines where it is so. */
export interface Hazards extends Readonly<Record<NodeAct | 'hidesFailure', readonly number[]>> {
  /** Why a command that fails may not stop it. */
  readonly unchecked?: 'no-errexit' | { readonly line: number; readonly why: string };
}

/** `byShebang`: its shebang counts, if it has one. A hook's is only a comment. */
export function hazardsOf(text: string, byShebang: boolean): Hazards {
  const shebang = byShebang ? shebangOf(text) : undefined;
  if (shebang && !isShell(shebang.program)) return { reboots: [], drains: [], hidesFailure: [] };
  const outline = outlineOf(text);
  const lineOf = linesOf(text);
  const acts = actsIn(text, outline, 0);
  const linesWith = (act: NodeAct): number[] => acts.filter((each) => each.act === act).map(({ pos }) => lineOf(pos));
  const onNode = { reboots: linesWith('reboots'), drains: linesWith('drains') };
  if (shebang) {
    const settings = outline.parts.map(({ node }) => callOf(node)).filter(({ name }) => name === 'set');
    const stops = [shebang.flags, ...settings.map(({ args }) => args)].some(turnsOnErrexit);
    return { ...onNode, hidesFailure: [], unchecked: stops ? undefined : 'no-errexit' };
  }
  const gap = gapIn(text, outline);
  const hidesFailure = [...hidingIn(outline), ...testedSteps(outline)].map(startOf).map(lineOf);
  return { ...onNode, hidesFailure, unchecked: gap && { line: lineOf(gap.pos), why: gap.why } };
}

/** What a program does to its node when it is started with these words and no shell. */
export const actsOfWords = (words: readonly string[]): NodeAct[] => actsOfCall(callIn(words), [], 0);

const turnsOnErrexit = (flags: readonly string[]): boolean =>
  flags.some((flag, i) => /^-[a-df-zA-Z]*e/.test(flag) || (flag === 'errexit' && flags[i - 1]?.startsWith('-')));

const ALWAYS = /^(true|:)$/;

/** `sh -e` does not stop for a command to the left of `&&`. */
function hidingIn({ parts }: Outline): Part[] {
  const tests = new Set(
    parts.flatMap(({ node }) => (node.type === 'Function' && isTest(node.body) ? node.name.value : [])),
  );
  const mayFail = (node: SyntaxNode): boolean => !isTest(node) && !tests.has(callOf(node).path);
  const isCaught = catcherIn(parts);
  return parts.filter((part) => {
    const { node, use } = part;
    if (node.type !== 'AndOr' || use !== 'dropped') return false;
    const tries = node.commands.slice(node.operators.lastIndexOf('||') + 1, -1).filter(mayFail);
    return tries.length > 0 && !(leaves(node) && isCaught(part, tries));
  });
}

/** In `try && break`, what follows is there for the failure. It must have a way to fail, or try again. */
function catcherIn(parts: readonly Part[]): (part: Part, tries: readonly SyntaxNode[]) => boolean {
  const fatal = new Set(
    parts.flatMap(({ node }) => (node.type === 'Function' && leaves(node.body) ? node.name.value : [])),
  );
  const fails = ({ node, use }: Part): boolean => {
    const { name, args } = callOf(node);
    if (name === 'exit' || name === 'return') return args.length > 0 && args[0] !== '0';
    const isCommand = node.type === 'Command' || node.type === 'TestCommand';
    return fatal.has(name) || (isCommand && use !== 'asked' && isTest(node) && !ALWAYS.test(name));
  };
  const lastFailure = max(parts.filter(fails).map(startOf)) ?? -1;
  const lastCalls = new Map(parts.map((part) => [callOf(part.node).path, startOf(part)]));
  const loops = parts.filter(({ node }) => node.type === 'For' || node.type === 'While');
  return (part, tries) => {
    const [at, end] = [startOf(part), endOf(part)];
    const loop = loops.findLast((each) => startOf(each) <= at && end <= endOf(each));
    const clause = loop?.node.type === 'While' ? loop.node.clause.commands.at(-1)?.command : undefined;
    const again = tries.some((each) => each.type === 'Command' && (lastCalls.get(callOf(each).path) ?? -1) >= end);
    return again || ALWAYS.test(callOf(clause).name) || lastFailure >= startOf(loop ?? part);
  };
}

/** As in `sh -c "eval '…'"`. */
const MOST_SHELLS = 4;

function actsIn(text: string, { parts }: Outline, depth: number): { act: NodeAct; pos: number }[] {
  const functions = new Set(parts.flatMap(({ node }) => (node.type === 'Function' ? node.name.value : [])));
  const mentions = new Map<string, number>();
  for (const [word] of text.matchAll(/[\w:.-]+/g)) mentions.set(word, (mentions.get(word) ?? 0) + 1);
  const mayRun = ({ within }: Part): boolean => within === undefined || mentions.get(within) !== 1;
  const echoed = new Map(
    parts.flatMap(({ node }) =>
      node.type === 'Pipeline' ? node.commands.map((each, i) => [each, node.commands[i - 1]]) : [],
    ),
  );
  return parts.filter(mayRun).flatMap((part) => {
    const { node } = part;
    if (node.type !== 'Command') return [];
    const isOwn = node.name !== undefined && functions.has(node.name.value);
    const input = [...inputOf(node), ...printedBy(echoed.get(node))];
    const acts = isOwn ? [] : actsOfCall(callOf(node), input, depth);
    if (node.redirects.some((each) => each.type === 'Redirect' && each.target?.value === '/proc/sysrq-trigger'))
      acts.push(...(/^[bo]$/.test(printedBy(node).join()) ? (['reboots'] as const) : []));
    return acts.map((act) => ({ act, pos: startOf(part) }));
  });
}

function inputOf(node: SyntaxNode): string[] {
  return (node.type === 'Command' ? node.redirects : []).flatMap((each) =>
    each.type === 'HereDoc' ? each.body.text : each.type === 'HereString' ? (each.target?.value ?? []) : [],
  );
}

function printedBy(node: SyntaxNode | undefined): string[] {
  const { name, args } = callOf(node);
  if (name === 'echo' || name === 'printf') return [args.join(' ').replaceAll('\\n', '\n')];
  return node && name === 'cat' ? inputOf(node) : [];
}

function actsOfCall(call: Call, input: readonly string[], depth: number): NodeAct[] {
  if (call.args.some((arg) => /^--?(help|version)$/.test(arg))) return [];
  if (reboots(call)) return ['reboots'];
  if (drains(call)) return ['drains'];
  const inner = depth < MOST_SHELLS ? scriptsGivenTo(call, input) : [];
  return inner.flatMap((text) => actsIn(text, outlineOf(text), depth + 1).map(({ act }) => act));
}

function scriptsGivenTo({ name, args }: Call, input: readonly string[]): readonly string[] {
  if (name === 'eval') return [args.join(' ')];
  if (name === 'trap') return args.filter((arg) => arg !== '--').slice(0, 1);
  if (name === 'at' || name === 'batch') return input;
  if (!isShell(name) && !/^(su|runuser|flock)$/.test(name)) return [];
  const flag = args.findIndex((arg) => /^(-[abd-z]*c[a-z]*|--command)$/.test(arg));
  return flag < 0 ? input : args.slice(flag + 1, flag + 2);
}

const ENDS_BOOT = /^(reboot|soft-reboot|poweroff|halt|kexec)(\.target)?$/;

function reboots({ path, name, args }: Call): boolean {
  // An application may have a `shutdown` of its own.
  if (path !== name && !/^(\/usr(\/local)?|\/run\/current-system\/sw)?\/s?bin\/[^/]+$/.test(path)) return false;
  const has = (word: RegExp): boolean => args.some((arg) => word.test(arg));
  if (name === 'shutdown') return !has(/^(-[a-bd-jl-zA-Z]*[ck]|--show$)/);
  if (name === 'dnf') return has(/^(offline|offline-upgrade|system-upgrade)$/) && has(/^reboot$/);
  if (name === 'rpm-ostree') return has(/^(-r|--reboot)$/);
  if (name === 'bootc') return has(/^--apply$/);
  if (name === 'kexec') return has(/^(-e|--exec)$/);
  if (name === 'init' || name === 'telinit') return has(/^[06]$/);
  if (name !== 'systemctl') return ENDS_BOOT.test(name) && !has(/^(-w|--wtmp-only)$/);
  const [verb = '', unit = ''] = args.filter((arg) => !/^-|\s/.test(arg));
  const isIdle = has(/^(--dry-run|--when=(cancel|show)|-[HM]|--(host|machine)(=.*)?)$/);
  return !isIdle && ENDS_BOOT.test(/^(start|isolate)$/.test(verb) ? unit : verb);
}

function drains({ name, args }: Call): boolean {
  const words = args.filter((arg) => !arg.startsWith('-')).join(' ');
  if (name === 'curl') return args.some((arg) => /\/v1\/node\/[^/]+\/(drain|eligibility)\b/.test(arg));
  if (args.some((arg) => /^--?(h|monitor)$/.test(arg))) return false;
  if (name === 'nomad') return /^node[ -](drain|eligibility)\b/.test(words);
  return /^(cdktf-)?nomad-maintenance$/.test(name) && (/^drain\b/.test(words) || args.includes('--self'));
}
