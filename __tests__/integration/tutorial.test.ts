// Follows docs/tutorial.md in the real playground: it saves the page's files, runs its commands, and compares the output.
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { processesUnder } from '../../dev/cluster/processes';
import { createScratch, type Scratch } from '../../dev/cluster/scratch';
import { cleanEnv, PROJECT_ROOT } from '../../dev/toolchain';
import { killCommands, Running } from '../support/cli-process';
import { read } from '../support/examples';

type Step = { file: string; text: string } | { command: string; shown: string };

function stepsOf(page: string): Step[] {
  const blocks = page.matchAll(/(?:Save this as `(\S+)`:\n\n```\w+|```console)\n(.*?)^```/gms);
  return [...blocks].flatMap(([, file, text = '']): Step[] => {
    if (file) return [{ file, text }];
    const commands = text.split(/^\$ /m).slice(1);
    return commands.map((each) => ({ command: each.split('\n', 1)[0]!, shown: each.slice(each.indexOf('\n')) }));
  });
}

/** What differs from one run to the next. Whether a wait gets a line depends on how long it takes. */
const VARIES: [RegExp, string][] = [
  [/^\[[\d:]+] (waiting for .*: |still working).*|^ +waiting \w+ for .*|.*: Still creating\.\.\..*/g, ''],
  // The order of the nodes depends on where Nomad has placed the work, and so does how many are done before one fails.
  [/.*node-\d: done after .*|^ *node-\d +done .*|^ *node-[124] +[0-9a-f]{8} .*/g, ''],
  [/(?<=(done in|halted after) \S+) \(.*\)$|(?<=^ *4 nodes:) .*1 failed.*/g, ''],
  [/\d{4}-\d\d-\d\dT[\d:.]+Z|^\[[\d:]+]|\b(\d+(ms|h|m|s))+\b/g, 'TIME'],
  [/\b[0-9a-f]{8}\b/g, 'ID'],
  [/(, |; | +)\d+ moves?\b(?!,)/g, ''],
  [/\s+/g, ' '],
];

const linesOf = (text: string) =>
  text
    .split('\n')
    .map((line) => VARIES.reduce((left, [pattern, stand]) => left.replace(pattern, stand), line).trim())
    .filter(Boolean);

const withoutPrefixes = (output: string) =>
  stripVTControlCharacters(output)
    .replace(/^prod {2}/gm, '')
    .replace(/^ *(\S+ \(local-exec\): )?/gm, '');

/** The printed lines, with `...` wherever the page has that and the lines after it are found further on. */
function abridge(printed: string[], shown: string[]): string[] {
  const gap = shown.indexOf('...');
  if (gap < 0 || shown.slice(0, gap).some((line, i) => line !== printed[i])) return printed;
  const rest = shown.slice(gap + 1);
  const resumes = rest.length > 0 ? printed.indexOf(rest[0]!, gap) : printed.length;
  return resumes < 0 ? printed : [...printed.slice(0, gap), '...', ...abridge(printed.slice(resumes), rest)];
}

let scratch: Scratch;
beforeAll(() => void (scratch = createScratch('tutorial-')));
afterAll(() => killCommands().then(() => scratch.remove()));

test('the tutorial shows what its commands print, and Ctrl-C leaves nothing of the playground', async () => {
  // With CI set, cdktf prints plain lines and no spinner.
  const { PATH = '', HOME = '', JEST_WORKER_ID = '' } = cleanEnv();
  const target = { dir: scratch.dir, env: { PATH, HOME, JEST_WORKER_ID, USER: 'you', CI: '1', TMPDIR: scratch.dir } };
  const playground = new Running(target, process.execPath, ['--require', 'tsx/cjs', 'dev/demo/playground.ts'], {
    cwd: PROJECT_ROOT,
  });
  const enter = await playground.waitForLine('enter.sh', 180_000);
  const dir = dirname(/'(.*)'/.exec(enter)![1]!);
  const shell = (command: string, env = {}) => new Running(target, 'sh', ['-ec', `${enter}\n${command}`], { env }).done;
  const nodes = await shell('nomad node status; env', { NOMAD_TOKEN: 'of-another-cluster' });
  expect([nodes.stdout.match(/ eligible +ready/g)?.length, nodes.stdout.includes('another')]).toEqual([4, false]);

  const steps = stepsOf(read('docs/tutorial.md'));
  expect(steps.filter((step) => 'file' in step)).toHaveLength(2);
  const [seen, promised]: [string[], string[]] = [[], []];
  const codes: (number | null)[] = [];
  for (const step of steps) {
    if ('file' in step) {
      mkdirSync(dirname(join(dir, step.file)), { recursive: true });
      writeFileSync(join(dir, step.file), step.text);
      continue;
    }
    const { code, output } = await shell(step.command);
    const printed = linesOf(withoutPrefixes(output).replaceAll(`you@${hostname()}`, 'you@laptop'));
    const shown = linesOf(step.shown);
    seen.push(`$ ${step.command}`, ...abridge(printed, shown));
    promised.push(`$ ${step.command}`, ...shown);
    if (code !== 0) codes.push(code);
  }
  expect(seen).toEqual(promised);
  expect(codes).toEqual([1, 1]);

  const cluster = /LOCAL_CLUSTER_MACHINE=(\S+)\/client/.exec(
    (await shell('nomad-maintenance exec node-1 --yes -- env')).stdout,
  )![1]!;
  expect(processesUnder(cluster)).not.toEqual([]);
  playground.signalGroup('SIGINT');
  expect(await playground.done).toMatchObject({ code: 0, stdout: expect.stringContaining('The cluster is stopped') });
  expect([existsSync(dir), existsSync(cluster), processesUnder(cluster)]).toEqual([false, false, []]);
}, 900_000);
