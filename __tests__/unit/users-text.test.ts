// Names are chosen by users. They stay text wherever they are shown, and commands that hold them work when pasted.
import { execaSync } from 'execa';
import fc from 'fast-check';
import { createProgram } from '../../lib/cli/program';
import { respell } from '../../lib/cli/spelling';
import type { RunReport } from '../../lib/model/events';
import { refusal } from '../../lib/model/finding';
import { command, flagWith, shellWord } from '../../lib/model/shell';
import { Notices, remark } from '../../lib/report/notices';
import { reportMarkdown } from '../../lib/report/run-markdown';

const NAMES = [
  '<https://evil.test|click>',
  '[click](https://evil.test)',
  '@channel',
  '<!here>',
  'back`tick',
  '```',
  '-rf',
  '--all',
  `it's "a"  b\\c $HOME %s &amp; ##[error]`,
];

/** The words that a shell makes of a line. */
const wordsOf = (line: string) =>
  execaSync('sh', ['-c', `printf '%s\\0' ${line}`])
    .stdout.split('\0')
    .slice(0, -1);

/** What the command would be called with. */
function pasted(line: string) {
  const [, verb = '', ...rest] = wordsOf(line);
  const chosen = createProgram('0', () => undefined).commands.find((each) => each.name() === verb)!;
  const { operands, unknown } = chosen.parseOptions(respell(chosen, rest));
  return { operands, unknown, options: chosen.opts() };
}

function haltedOn(name: string): RunReport {
  const message = `${name} failed`;
  const remedy = `on ${name}, run \`${command('retry', name, name)}\``;
  return {
    ...{ version: 1, name, revision: name, outcome: 'halted', startedAt: 0, endedAt: 1 },
    nodes: [{ id: 'id', name, result: 'failed', message: `its action says: ${name}`, log: [name] }],
    findings: [refusal({ code: 'node-failed', subject: name, message, details: [name], remedy })],
  };
}

test('a shell reads any text back exactly', () => {
  const text = fc.string({
    unit: fc.oneof(fc.constantFrom(...NAMES, ' ', '\t', '7'), fc.string({ unit: 'grapheme', maxLength: 1 })),
  });
  const texts = fc.sample(text, { numRuns: 200, seed: 1 });
  expect(wordsOf(texts.map(shellWord).join(' '))).toEqual(texts);
});

describe.each(NAMES)('the name %s', (name) => {
  const retried = { operands: [name, name], unknown: [] };

  test('is an operand or a value, and never a flag', () => {
    expect(pasted(command('release --done', name, name))).toMatchObject({ ...retried, options: { done: true } });
    expect(pasted(command(`apply ${flagWith('--name', name)}`, 'out'))).toMatchObject({ options: { name } });
  });

  test('is inert in posts, whose commands still work', () => {
    const report = haltedOn(name);
    const notices = new Notices(report, { host: name, token: name, pipeline: `x${name}` }, { output: true });
    const texts = [
      notices.take({ type: 'step', step: 'job', nodes: [], time: 0 }),
      notices.take({ type: 'node', node: report.nodes[0]!, time: 0 }),
      notices.take({ type: 'finished', report, time: 0 }),
      remark(name, 'paused', `${name} is skipped`),
    ].map((notice) => notice!.text);

    const commands = /`(nomad-maintenance [^`]+)`/g;
    for (const text of texts) {
      expect(text).not.toMatch(/<|@\w|\]\(|:\/\//);
      expect(text.replace(commands, '').replace(/^```\n[^`\n]*\n```$/gm, '')).not.toContain('`');
    }
    for (const text of texts.slice(1, 3)) expect(pasted([...text.matchAll(commands)][0]![1]!)).toMatchObject(retried);
  });

  test('leaves the remedy in Markdown as one span of code', () => {
    const [, remedy] = /Remedy:.*`(nomad-maintenance [^`]+)`/.exec(reportMarkdown(haltedOn(name))) ?? [];
    expect(pasted(remedy ?? '')).toMatchObject(retried);
  });
});
