// The one rule for every script whose shell we choose: under `sh -e`, it stops at the first command that fails, inside
// a pipe too. `pipefail` cannot do that, since dash lacks it and it fails a writer that only lost its reader. So we add
// plain POSIX shell around each pipe. Nothing of the script is removed, and its lines keep their numbers.
import { difference, takeWhile } from 'es-toolkit';
import type { Pipeline, SyntaxNode } from 'unbash';
import { quoted } from '../model/shell';
import { type Call, callOf, isFinder, isLookUp, isSearch, isTest, lastAndOrIn } from './commands';
import { linesOf, outlineOf, type Outline, type Part, startOf } from './outline';
import { baseName, shebangOf, withShebangFirst } from './shebang';

/** Scripts whose exit code may have a step left out. */
export type Question = 'unless' | 'when';

/** The exit code that leaves the step out, and what it becomes if something has failed on the way. */
const DOUBTED: Readonly<Record<Question, { answer: number; becomes: number; if: string }>> = {
  unless: { answer: 0, becomes: 1, if: 'true' },
  // As in `cat list | grep -q x` with no list, a writer's 1 may be the same no as the pipe's.
  when: { answer: 1, becomes: 2, if: '[ $failed -gt 1 ] || [ $last = 0 ]' },
};

/** Readers that may end before their input does. */
const QUITTERS = /^(head|sed|[gmn]?awk|read|tar|cmp|dd|jq|perl)$/;

/** Two file descriptors that the script does not use. */
interface Spare {
  readonly out: number;
  readonly notes: number;
}

/** What is added has no quote, `$` or backslash, so it means the same within backticks. */
type Wrap = readonly [from: number, to: number, before: string, after: string];

const placedIn =
  ({ source }: Part) =>
  ([from, to, ...texts]: Wrap): Wrap => [source.place(from), source.place(to), ...texts];

/** A script as it goes into the file that is run by its shebang, or else by `sh -e`. */
export function runnable(script: string, question?: Question): string {
  const text = withShebangFirst(script);
  const shebang = shebangOf(text);
  if (!shebang)
    return question ? asking(question, text, strict(text, question), '/bin/sh', '/bin/sh -e') : strict(text);
  const { program } = shebang;
  if (!question || !/^(|ba|da|a)sh$/.test(baseName(program))) return text;
  const start = text.indexOf('\n') + 1;
  const wraps = commandWraps(outlineOf(text));
  const watched = wraps.length > 0 ? wrapped(text, [[start, start, COMMAND_FUNCTIONS, ''], ...wraps]) : text;
  return asking(question, text, watched, quoted(program) + (baseName(program) === 'bash' ? ' -O extglob' : ''), '');
}

/** Shell text as it goes to `sh -e`. */
export function strict(text: string, question?: Question): string {
  const outline = outlineOf(text);
  const spare = spareIn(text);
  const lineOf = linesOf(text);
  const steps = stepsIn(outline);
  const pipes = outline.parts.flatMap((part) => {
    if (!spare || !isAwaitedPipe(part)) return [];
    const use = part.use === 'returned' && steps.has(part.within ?? '') ? 'result' : part.use;
    return pipeWraps({ ...part, use }, spare, lineOf(startOf(part)), question).map(placedIn(part));
  });
  const commands = question ? commandWraps(outline, lineOf) : [];
  const functions = [spare && pipes.length > 0 && pipeFunctions(spare, question), question && COMMAND_FUNCTIONS];
  return functions.filter(Boolean).join('') + wrapped(text, [...pipes, ...commands]);
}

/** Where `strict` cannot keep the rule, and why. */
export function gapIn(text: string, { parts, unread }: Outline): Outline['unread'] {
  const pipe = spareIn(text) ? undefined : parts.find(isAwaitedPipe);
  return unread ?? (pipe && { pos: startOf(pipe), why: 'it leaves no two file descriptors from 3 to 9 free' });
}

function spareIn(text: string): Spare | undefined {
  const [out, notes] = [8, 7, 6, 5, 4, 9, 3].filter(
    (fd) => !new RegExp(`\\b${fd}[<>]|[<>]& ?${fd}|/fd/${fd}`).test(text),
  );
  return out && notes ? { out, notes } : undefined;
}

const isAwaitedPipe = (part: Part): part is Part & { node: Pipeline } =>
  part.node.type === 'Pipeline' && part.node.commands.length > 1 && !/^(background|inspected)$/.test(part.use);

/** The functions that are called, and never for a yes or a no. */
function stepsIn({ parts }: Outline): Set<string> {
  const negated = new Set<SyntaxNode>(
    parts.flatMap(({ node }) => (node.type === 'Pipeline' && node.prefixes.length > 0 ? node.commands : [])),
  );
  const isAsked = ({ node, use }: Part): boolean => use === 'asked' || use === 'returned' || negated.has(node);
  const calledBy = (some: readonly Part[]): string[] => some.flatMap(({ node }) => callOf(node).path || []);
  return new Set(difference(calledBy(parts), calledBy(parts.filter(isAsked))));
}

/** A writer's exit code, besides 0, that is no failure. `isFiltered`: more than `tee` works on its output. */
function fineCodeOf(writer: Call, reader: Call | undefined, isFiltered: boolean): number {
  // It can only have lost its reader.
  if (writer.name === 'yes') return 1;
  // In `timeout 60 follow-log | grep -q ready`, only the time-out ends a writer that has nothing more to say.
  const awaits =
    reader && isSearch(reader) && reader.args.some((arg) => /^(-[a-zA-Z]*[qm]|--quiet|--max-count)/.test(arg));
  if (awaits && writer.through.includes('timeout')) return 124;
  // In `list | grep x | wc -l`, finding nothing is no failure.
  if (!isFinder(writer) || !isFiltered) return 0;
  return writer.through.includes('xargs') ? 123 : 1;
}

/** A writer that ends with `test && command` has not failed if the test says no, so that becomes an `if`. */
function guardWraps(writer: SyntaxNode, isFiltered: boolean): Wrap[] {
  const list = lastAndOrIn(writer, isFiltered);
  const test = list && takeWhile(list.commands.slice(0, -1), isTest).at(-1);
  if (!test || list.operators.includes('||')) return [];
  return [
    [list.pos, list.end, 'if ', '; fi'],
    [list.pos, test.end, '', '; then :'],
  ];
}

/** Each command of the pipe notes its exit code, and a judge that reads the notes gives the code of the whole. */
function pipeWraps({ node, use }: Part & { node: Pipeline }, spare: Spare, line: number, question?: Question): Wrap[] {
  const { out, notes } = spare;
  const { commands, prefixes } = node;
  const negations = prefixes.filter(({ type }) => type === 'Negation');
  const start = negations.at(-1)?.end ?? node.pos;
  const calls = commands.map(callOf);
  const lastQuitter = calls.findLastIndex(
    (call, i) => isSearch(call) || QUITTERS.test(call.name) || commands[i]?.type !== 'Command',
  );
  const lastAtWork = calls.findLastIndex(({ name }) => name !== 'tee' && name !== 'cat');
  // A writer's failure must not turn a test's yes into a no, nor by way of `!` into a success.
  const isAsked = question !== undefined || use === 'asked' || use === 'returned';
  const mode = !isTest(commands.at(-1)) ? 'plain' : isAsked ? 'asked' : negations.length % 2 ? 'denied' : 'plain';
  return [
    [start, node.end, ' { { ', `; } ${notes}>&1 | _nm_judge ${commands.length} ${mode} ${line}; } ${out}>&1`],
    ...commands.map((command, i): Wrap => {
      const fine = fineCodeOf(callOf(command), calls[i + 1], i < lastAtWork);
      const peeks = i > 0 && i <= lastQuitter ? 1 : 0;
      const output = i === commands.length - 1 ? `>&${out} ` : '';
      // The inner shell is as the script left it, `$?` included. No daemon may keep the descriptors.
      const after = ` ) ${output}${out}>&- ${notes}>&-; _nm_note ${i + 1} ${fine} ${peeks} 2>/dev/null )`;
      return [i === 0 ? start : command.pos, command.end, '( _nm_save 2>/dev/null; ( _nm_restore && :; ', after];
    }),
    ...commands.slice(0, -1).flatMap((writer, i) => guardWraps(writer, i < lastAtWork)),
  ];
}

const oneLine = (shell: string): string => `${shell.trim().replace(/\n\s*/g, ' ')} `;

/**
 * A writer has lost its reader if SIGPIPE ended it. Others, such as curl and Python, exit with an error of their own.
 * That is forgiven if the reader left output unread and made its note first, as it must for a write to have failed.
 * The look for such output is brief, since `tail -f` only ends once the pipe is closed.
 */
const pipeFunctions = ({ out, notes }: Spare, question?: Question): string =>
  oneLine(`
_nm_save() { _nm_code=$? _nm_flags=$-; set +ex; };
_nm_restore() {
  case $_nm_flags in *e*) set -e;; esac; case $_nm_flags in *x*) set -x;; esac; return $_nm_code;
};
_nm_note() { _nm_code=$?; command echo "$1 $_nm_code $2 $([ $3 = 0 ] || _nm_unread)" >&${notes}; return $_nm_code; };
_nm_unread() {
  exec ${out}<&0 ${notes}>&-; (exec od -An -N1 <&${out}) & set -- $!; exec ${out}<&- >/dev/null;
  (trap 'kill $!; exit' TERM; (exec sleep 5) & wait; kill $1) & wait $1; kill $!;
};
_nm_judge() (
  { set +ex; } 2>/dev/null; IFS=' '; left=$1 last=0 failed=0 alone=;
  while [ $left -gt 0 ]; do
    command read -r at code fine unread || exit 126; left=$((left - 1));
    [ -z "$unread" ] || alone="$alone($((at - 1)))";
    if [ $at = $1 ]; then last=$code; continue; fi;
    case $code in 0|141|269|$fine) continue;; 126|127) ;; *) case $alone in *"($at)"*) continue;; esac;; esac;
    [ $failed != 0 ] || { failed=$code; why="line $3: command $at of the pipe exited with code $code"; };
  done;
  [ $failed != 0 ] || exit $last;
  ${question ? `if ${DOUBTED[question].if}; then kill -s USR2 $PPID; fi;` : '[ $2 != asked ] || exit $last;'}
  echo "$why" >&2;
  case $2:$last in denied:*) exit 0;; plain:0) exit $failed;; *) exit $last;; esac;
);`);

/** dash answers `command -v` with 127, which would pass for a missing command. An exit code of 1 may be a no. */
const COMMAND_FUNCTIONS = oneLine(`
_nm_no() { return 1; };
_nm_ran() { set -- $?; case $1 in 126|127) kill -s USR1 $PPID; exit $1;; esac; return $1; };
_nm_worked() {
  _nm_ran || set -- $? $1;
  case $1 in 1|141) ;; *) echo "line $2: a command exited with code $1" >&2; kill -s USR2 $PPID;; esac; return $1;
};`);

/**
 * Has each command tell `asking` if it could not run, whatever the script makes of its exit code. With `lineOf`, it also
 * tells of an error that the script does not ask about, which `!` or `test -z "$(…)"` would turn into an answer.
 */
function commandWraps({ parts }: Outline, lineOf?: (pos: number) => number): Wrap[] {
  const nodes = parts.map(({ node }) => node);
  // To the left of `||`, `sh -e` would not stop these. Their commands are wrapped where they stand.
  const own = new Set([
    '.',
    'source',
    'eval',
    ...nodes.flatMap((node) => (node.type === 'Function' ? node.name.value : [])),
  ]);
  const writers = new Set<SyntaxNode>(
    nodes.flatMap((node) => (node.type === 'Pipeline' ? node.commands.slice(0, -1) : [])),
  );
  return parts.flatMap((part): Wrap[] => {
    const { node, use, from } = part;
    // To dash, `[[` is a missing command.
    const runs = node.type === 'Command' ? node.name && !own.has(node.name.value) : node.type === 'TestCommand';
    if (!runs || use === 'background' || use === 'inspected') return [];
    const call = callOf(node);
    const isUnasked = (use === 'result' || use === 'dropped') && !writers.has(node);
    // `[` gives 2 for its own syntax errors. Whoever hides its message expects that.
    const isBracket = /^(test|\[)$/.test(call.name) && node.type === 'Command' && node.redirects.length === 0;
    const mustWork = isBracket || (isUnasked && (isSearch(call) || !isTest(node)));
    const otherwise = isLookUp(call)
      ? '_nm_no'
      : lineOf && mustWork
        ? `_nm_worked ${lineOf(startOf(part))}`
        : '_nm_ran';
    return [placedIn(part)([from, node.end, '{ ', ` || ${otherwise}; }`])];
  });
}

/** Checks a question's syntax, runs it, and corrects its answer by the signals that came from inside. */
function asking(question: Question, text: string, watched: string, checker: string, shell: string): string {
  const { answer, becomes } = DOUBTED[question];
  return `set +e
_nm_written=${quoted(text)}
printf '%s\\n' "$_nm_written" >"$0.sh" && ${checker} -n "$0.sh" || exit 126
printf '%s\\n' ${quoted(watched)} >"$0.sh" && chmod +x "$0.sh" || exit 126
_nm_missing= _nm_doubt=
trap _nm_missing=1 USR1
trap _nm_doubt=1 USR2
${shell} "$0.sh"
set -- $?
[ -z "$_nm_missing" ] || exit 127
[ -z "$_nm_doubt" ] || [ $1 != ${answer} ] || { echo 'so the answer of ${question} does not count' >&2; exit ${becomes}; }
exit $1
`;
}

/** Of two wraps that start or end at one place, the earlier in the list is the outer. */
function wrapped(text: string, wraps: readonly Wrap[]): string {
  const edits = wraps
    .flatMap(([from, to, before, after], i) => [
      { pos: from, order: i + 1, text: before },
      { pos: to, order: -i - 1, text: after },
    ])
    .sort((a, b) => a.pos - b.pos || a.order - b.order);
  const edited = edits.map((edit, i) => text.slice(edits[i - 1]?.pos ?? 0, edit.pos) + edit.text);
  return edited.join('') + text.slice(edits.at(-1)?.pos ?? 0);
}
