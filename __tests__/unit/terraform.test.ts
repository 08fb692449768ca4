import { randomBytes, randomUUID } from 'node:crypto';
import { PassThrough } from 'node:stream';
import { withValuesHidden } from '../../lib/cli/terraform/hidden-values';
import { createHookOutput } from '../../lib/cli/terraform/hook-output';
import { fillInput } from '../../lib/cli/terraform/input';
import { packPayload, type Payload, unpackPayload } from '../../lib/cli/terraform/payload';
import { planTexts, unavailableTexts } from '../../lib/cli/terraform/preview-texts';
import { giveVerdict, leaveExitCode } from '../../lib/cli/terraform/verdict';
import { terraformJson } from '../../lib/constructs/terraform-text';
import { HOOK_ENV } from '../../lib/manifest/hook-protocol';
import { parseManifest } from '../../lib/manifest/manifest';
import { refusal, warning } from '../../lib/model/finding';
import { type Plan, reviewOf } from '../../lib/model/plan';
import { contentOf } from '../../lib/planner/content';
import { HOSTILE_TEXT } from '../support/stack';

describe('an input', () => {
  const fill = (template: unknown, values: Record<string, unknown>) => {
    const encoded = Object.entries(values).map(([key, value]) => [key, JSON.stringify(value)]);
    return fillInput(JSON.stringify({ manifest: terraformJson(template), ...Object.fromEntries(encoded) }));
  };

  test('holds nothing that Terraform interprets, and reads back exactly', () => {
    expect(terraformJson(HOSTILE_TEXT)).not.toMatch(/[$%]\{|[^ -~]/);
    expect(fill({ [HOSTILE_TEXT]: HOSTILE_TEXT }, {})).toEqual({ [HOSTILE_TEXT]: HOSTILE_TEXT });
  });

  test('gets the values of its tokens, where null leaves a prop out', () => {
    const template = { a: { $token: 'a' }, b: [{ $text: ['x', { $token: 'b.0#1' }] }], c: { $token: 'c' } };
    expect(fill(template, { a: ['one'], 'b.0#1': 2, c: null })).toEqual({ a: ['one'], b: ['x2'], c: undefined });
  });

  test('is refused if a value inside text is null', () => {
    const template = { script: { $text: ['rm -r /data/', { $token: 'script#1' }] } };
    expect(() => fill(template, { 'script#1': null })).toThrow(/script#1 .* must not be null/);
  });
});

describe('the payload', () => {
  const payloadOf = (nodes: number, script: string): Payload => ({
    verdict: 'ready',
    manifest: { job: { script } },
    review: {
      nodes: Array.from({ length: nodes }, () => ({ id: randomUUID(), name: `i-${randomBytes(9).toString('hex')}` })),
      risks: [],
      settings: {},
    },
  });

  test('carries 10,000 nodes and a large job in variables that each fit the environment', () => {
    const payload = payloadOf(10_000, randomBytes(100_000).toString('base64'));
    const chunks = packPayload(payload);
    for (const [key, value] of Object.entries(chunks)) expect(key.length + value.length).toBeLessThan(128 * 1024 - 2);
    expect(unpackPayload(chunks)).toEqual(payload);
  });

  test('is refused rather than cut short', () => {
    expect(() => packPayload(payloadOf(30_000, 'true'))).toThrow(/Terraform can hand over 800000.*split the group/s);
  });
});

describe('the verdict on a run', () => {
  const attempt = () => ({ [HOOK_ENV.ticket]: randomUUID() });

  test('is a success only for the attempt that left exit code 0, and only once', () => {
    const [mine, say] = [attempt(), jest.fn()];
    leaveExitCode(mine, 0);
    expect([attempt(), {}, mine, mine].map((each) => giveVerdict(each, say))).toEqual([1, 1, 0, 1]);
    expect(say.mock.calls).toEqual(Array(3).fill([expect.stringContaining('left no result')]));
  });

  test.each([
    [1, 1, 'halted'],
    [2, 2, 'refused'],
    [3, 3, 'paused'],
    [134, 1, 'left no result'],
  ])('after exit code %i is %i: %s', (left, code, words) => {
    const [mine, say] = [attempt(), jest.fn()];
    leaveExitCode(mine, left);
    expect(giveVerdict(mine, say)).toBe(code);
    expect(say).toHaveBeenCalledWith(expect.stringContaining(words));
  });
});

describe('the texts of a preview', () => {
  const context = { construct: 'prod/monthly', resource: 'null_resource.monthly_1', baseDir: '.' };
  const now = new Date('2026-12-01T10:00:00Z');
  const size = { cpu: 0, memory: 0 };
  const room = { needed: size, free: size, fits: true, judgedBy: 'estimate' } as const;
  const plan = (fields: Partial<Plan>): Plan => ({
    version: 1,
    name: "it's monthly",
    kind: 'maintenance',
    verdict: 'nothing-to-do',
    reasons: [],
    matched: 1,
    done: 1,
    maxUnavailable: 1,
    cordon: { mode: 'wave' },
    waves: [],
    skipped: [],
    findings: [],
    settings: {},
    ...fields,
  });
  const noRoom = refusal({ code: 'no-room', subject: 'web', message: 'no room for web', remedy: 'add capacity' });

  test('warn of nothing when all is done, and differ from one plan to the next', () => {
    const texts = planTexts(plan({}), context, now);
    expect(texts).toMatchObject({ problem: '', pending: '' });
    expect(planTexts(plan({}), context, new Date(now.getTime() + 1)).preview).not.toBe(texts.preview);
  });

  test('name the nodes that have drifted, as plain text, and both ways to catch up', () => {
    const waves = [{ number: 1, nodes: [{ id: 'a', name: '\x1b[31mvar.a Enter a value:' }], moves: [], room }];
    expect(planTexts(plan({ verdict: 'ready', reasons: ['1 added node'], waves }), context, now).pending).toBe(
      [
        'prod/monthly has drifted, and this plan does not catch up.',
        '',
        '  1 node to do: var.a Enter\u00a0a\u00a0value:',
        '  why: 1 added node',
        '  to catch up, run one of:',
        "    nomad-maintenance apply cdktf.out --name 'it'\\''s monthly'",
        "    TF_CLI_ARGS_apply='-replace=null_resource.monthly_1' cdktf deploy",
      ].join('\n'),
    );
  });

  test('warn of a reopened node even when nothing is to do', () => {
    const findings = [warning({ code: 'reopened', subject: 'node-1', message: 'node-1 was reopened' })];
    expect(planTexts(plan({ findings }), context, now).pending).toContain('node-1 was reopened');
  });

  test('warn of no drift while the controller has the run, and warn if it has not', () => {
    const pending = (handed: boolean) =>
      planTexts(plan({ verdict: 'ready', controller: { handed } }), context, now).pending;
    expect(pending(true)).toBe('');
    expect(pending(false)).toMatch(/controller does not have prod\/monthly.*-replace=null_resource\.monthly_1/s);
  });

  test('are repeated by a hook only if the plan has changed, but for their warnings', () => {
    const waveOf = (name: string) => [{ number: 1, nodes: [{ id: name, name }], moves: [], room }];
    const findings = [warning({ code: 'gap', subject: 'web', message: 'web has a gap' })];
    const previewed = plan({ verdict: 'ready', waves: waveOf('a'), findings });
    const printed = (planned: Plan) => {
      const stdout = new PassThrough();
      const output = createHookOutput({ stdout, stderr: stdout });
      output.emitAfter(reviewOf(previewed))({ type: 'planned', plan: planned, time: 0 });
      output.close();
      return String(stdout.read());
    };
    expect(printed(previewed)).toMatch(/^it's monthly: ready .*\nwarning: web has a gap\n$/);
    expect(printed({ ...previewed, waves: waveOf('b') })).toContain('wave 1: b');
    expect(printed({ ...previewed, verdict: 'refused', findings: [noRoom] })).toMatch(/add capacity.*wave 1: a/s);
  });

  describe('show in their scripts', () => {
    const BASE = { version: 1, kind: 'maintenance', name: 'a', nodes: { all: true } };
    const scripts = (input: object) => {
      const query = JSON.stringify(input);
      const content = contentOf(parseManifest(fillInput(query), 'a'));
      return withValuesHidden(plan({ content }), query).content!.scripts.map(({ text }) => text);
    };

    test('the names of tokens, and not their values', () => {
      const around = (before: string, after: string) => ({ $text: [before, { $token: 'secret' }, after] });
      const template = {
        ...BASE,
        policy: { checks: [{ name: 'up', http: around('http://a/', '?key=literal') }] },
        job: {
          jobspec: around('{"TaskGroups": [], "ID": "', '", "Env": {"A": "literal"}}'),
          prepare: around('login ', ' now'),
          reboot: { $token: 'reboot' },
          verify: 'true',
        },
      };
      expect(
        scripts({ manifest: JSON.stringify(template), secret: '"hunter2"', reboot: '{"command":"hunter2"}' }),
      ).toEqual(['<policy.checks.0.http>', 'login <secret> now', '<job.jobspec>', '<reboot>', 'true']);
    });

    test("no module's sensitive variable", () => {
      const job = { script: 'a', reboot: { command: 'hunter2' } };
      const variables = JSON.stringify({ ...BASE, job, hooks: { after_return: 'hunter2' } });
      const sensitive = JSON.stringify(['job.reboot', 'hooks.after_return']);
      expect(scripts({ variables, sensitive })).toEqual(['a', '(sensitive value)', '(sensitive value)']);
    });
  });

  test('give a refusal and an error with the remedy, and not as drift', () => {
    expect(planTexts(plan({ verdict: 'refused', findings: [noRoom] }), context, now)).toMatchObject({
      problem: 'prod/monthly is refused.\n\n  refused: no room for web\n    add capacity',
      pending: '',
    });
    expect(unavailableTexts([noRoom], context, now).preview).toMatch(/preview unavailable.*add capacity/s);
  });
});
