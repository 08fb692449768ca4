import { note, refusal } from '../../lib/model/finding';
import type { Plan } from '../../lib/model/plan';
import { planPage } from '../../lib/report/page';
import { planMarkdown } from '../../lib/report/plan-markdown';
import { planText } from '../../lib/report/plan-text';
import { GAP, hugePlan, move, node, range, samplePlan, SHORT_OF_ROOM, wave } from './report-samples';

const GITHUB_LIMIT = 65_536;

const NO_ROOM = refusal({
  code: 'no-room',
  subject: 'prod/search',
  message: 'no room for prod/search (group "index", 2 x 1500 MB) outside wave 1',
  details: ['the 3 open nodes have at most 900 MB free each'],
  remedy: 'add capacity, lower maxUnavailable, or list the job in allowUnplaced',
});

describe('a plan as text', () => {
  test('reads as a whole', () => {
    expect(planText(samplePlan())).toMatchSnapshot();
  });

  test.each([
    [{}, 'ready to maintain 6 nodes in 3 waves, with 1 warning'],
    [{ kind: 'drain', findings: [] }, 'ready to drain 6 nodes in 3 waves'],
    [{ kind: 'release', findings: [] }, 'ready to release 6 nodes'],
    [{ verdict: 'nothing-to-do', waves: [], findings: [] }, 'nothing to do'],
    [{ verdict: 'refused' }, 'refused, nothing will be changed'],
    [{ verdict: 'blocked' }, 'blocked until somebody deals with earlier work'],
  ] as const)('starts with the verdict of %j', (changes, verdict) => {
    expect(planText(samplePlan(changes)).split('\n')[0]).toBe(`prod/monthly: ${verdict}`);
  });

  test('counts the only copy of a service as down if it has no room, and one of several as short', () => {
    const text = planText(SHORT_OF_ROOM);
    expect(text).toMatch(/goes down: +prod\/solo; with fewer copies for a while: prod\/web\n/);
    expect(text).toMatch(/prod\/solo \(group "main"\) +down until there is room for it;/);
    expect(text).toMatch(/prod\/web \(group "main"\) +short until there is room for it;/);
    expect(text).toMatch(/impact: +1 service down until there is room, 1 service running short\n/);
  });

  test('says of a copy that stays that it waits for its node, and not for room', () => {
    const waves = SHORT_OF_ROOM.waves.map((each) => ({
      ...each,
      moves: each.moves.map((one) => ({ ...one, stays: true })),
    }));
    const text = planText({ ...SHORT_OF_ROOM, waves });
    expect(text).toMatch(/goes down: +prod\/solo; with fewer copies for a while: prod\/web\n/);
    expect(text).toMatch(/prod\/solo \(group "main"\) +down until its node is back;/);
    expect(text).not.toMatch(/until there is room|without a place/);
  });

  test('breaks a long reason for its cordon between words, under its own start', () => {
    const why = 'waiting nodes stay open, because '.repeat(5).trim();
    const [fact = ''] =
      /^ {2}cordon:.*\n( {14}\S.*\n)+/m.exec(planText(samplePlan({ cordon: { mode: 'wave', why } }))) ?? [];
    expect(fact.replace(/\s+/g, ' ')).toBe(` cordon: one wave at a time (${why}) `);
    expect(fact).not.toMatch(/.{121}/);
  });

  test('gives a refusal with its cause and remedy, ahead of the waves', () => {
    const text = planText(samplePlan({ verdict: 'refused', findings: [GAP, NO_ROOM] }));
    expect(text.slice(0, text.indexOf('\nwave 1'))).toContain(
      'refused: no room for prod/search (group "index", 2 x 1500 MB) outside wave 1\n' +
        '  the 3 open nodes have at most 900 MB free each\n' +
        '  add capacity, lower maxUnavailable, or list the job in allowUnplaced\n',
    );
  });
});

describe('a plan as Markdown', () => {
  test('reads as a whole', () => {
    expect(planMarkdown([samplePlan()])).toMatchSnapshot();
  });

  test('draws many waves as five boxes, and colours the one that hides a gap', () => {
    const waves = range(40).map((n) => wave(n, [node(n)], [move('prod/web', n === 20 ? 'gap' : 'paced')]));
    const markdown = planMarkdown([samplePlan({ waves })]);
    expect(markdown).toContain('  w0 --> w1 --> w2 --> w3 --> w4\n');
    expect(markdown).toContain('w3["<b>Waves 4 to 39</b><br>36 nodes<br>36 moves<br><b>gap</b>"]:::harm');
  });

  test('says why a run was not planned', () => {
    const reasons = ['it needs values that only Terraform can resolve: nodes.meta.image'];
    expect(planMarkdown([{ version: 1, name: 'retire', verdict: 'not-planned', reasons }])).toBe(
      '### ❔ `retire`: not planned\n\nIt needs values that only Terraform can resolve: nodes.meta.image',
    );
  });
});

describe('10,000 nodes', () => {
  test.each([1, 100, 10_000])('in waves of %i fit a comment and a screenful or two', (size) => {
    const plan = hugePlan(size);
    const markdown = planMarkdown([plan]);
    expect(markdown.length).toBeLessThan(GITHUB_LIMIT);
    expect(markdown).toContain('ready to maintain 10000 nodes');
    expect(markdown).toContain('```mermaid');
    expect(markdown.split('<details>')).toHaveLength(markdown.split('</details>').length);
    expect(planText(plan).split('\n').length).toBeLessThan(160);
  });

  test('fit a comment with names that grow the most when escaped', () => {
    expect(planMarkdown([hugePlan(100, (n) => `${n}${'|<'.repeat(200)}`)]).length).toBeLessThan(GITHUB_LIMIT);
  });

  test('of many runs fit one comment, with the refused run first', () => {
    const plans = [
      ...range(40).map((n) => samplePlan({ name: `${n}${'<'.repeat(126)}` })),
      { ...hugePlan(1000), name: 'last', verdict: 'refused' as const },
    ];
    const markdown = planMarkdown(plans);
    expect(markdown.length).toBeLessThan(GITHUB_LIMIT);
    expect(markdown).toMatch(/^### ⛔ `last`: refused/);
    expect(markdown).toContain('And 9 more;');
  });

  test('do not hide the one wave that does not fit, the one gap, or the one warning of its kind', () => {
    const huge = hugePlan(10);
    const room = { needed: { cpu: 1, memory: 9 }, free: { cpu: 1, memory: 1 }, fits: false } as const;
    const odd = wave(777, [node(0, 'the-odd-one')], [move('zoo/last', 'gap')], {
      room: { ...room, judgedBy: 'estimate' },
    });
    const plan = {
      ...huge,
      waves: huge.waves.with(776, odd),
      findings: [...huge.findings, { ...GAP, code: 'reopened' as const, message: 'a held node was reopened' }],
    };
    for (const text of [planText(plan), planMarkdown([plan])]) {
      for (const word of ['the-odd-one', 'does not fit', 'zoo/last', 'was reopened']) expect(text).toContain(word);
    }
  });
});

test.each([
  [1, 2, 2, '2 to 4, since rebalancing may add 2'],
  [3, 2, 2, '2 to 4, since rebalancing may add 2'],
  [3, 2, 1, '2 to 4, since work may land on a node whose turn is still to come, and rebalancing may add 1'],
  [1, 0, 0, '0 to 4, since a node may need nothing'],
])('a range of moves has its own causes: %d nodes, at least %d, %d to rebalance', (nodes, least, rebalancing, text) => {
  const waves = range(nodes).map((n) => wave(n, [node(n)], [move('prod/web', 'paced')]));
  const plan = samplePlan({ waves, bounds: { moves: { least, most: 4 }, rebalancing, gaps: [] } });
  expect(planText(plan)).toMatch(new RegExp(`${text}[;\n]`));
});

describe('in every format', () => {
  const ledger = (most: number) =>
    samplePlan({
      waves: range(4).map((n) =>
        wave(n, [node(n)], [move(n === 2 ? 'prod/ledger' : 'prod/web', n === 2 ? 'gap' : 'paced')]),
      ),
      bounds: { moves: { least: 4, most: 6 }, gaps: [{ job: 'prod/ledger', group: 'main', least: 1, most }] },
    });
  const stylesOf = (plan: Plan) => planMarkdown([plan]).match(/(?<=:::)\w+/g);
  const barsOf = (plan: Plan) => planPage([plan]).match(/(?<=worker-\d<\/span><svg[^>]*><rect class=")\w+/g);

  test('the waves after a single copy has moved may have it down again', () => {
    const plan = ledger(3);
    expect(planText(plan)).toContain('1 allocation in wave 2, and perhaps 3 to 4');
    expect(planMarkdown([plan])).toContain('| 2, and perhaps 3 to 4 |');
    expect(stylesOf(plan)).toEqual(['fine', 'harm', 'harm', 'harm']);
    expect(barsOf(plan)).toEqual(['drain', 'bad', 'perhaps', 'perhaps']);
  });

  test('they do not if it can be down only once', () => {
    expect(planText(ledger(1))).not.toContain('perhaps');
    expect(stylesOf(ledger(1))).toEqual(['fine', 'harm', 'fine', 'fine']);
    expect(barsOf(ledger(1))).toEqual(['drain', 'bad', 'drain', 'drain']);
  });

  test.each(['not-paced', 'restarts-reader'] as const)('a wave is not called harmless beside %s', (code) => {
    const findings = [{ ...GAP, code, subject: 'prod/web (group "main")' }];
    const plan = samplePlan({ waves: [wave(1, [node(1)], [move('prod/web', 'paced')])], findings });
    expect([stylesOf(plan), barsOf(plan)]).toEqual([['harm'], ['perhaps']]);
  });

  test.each(['window-closed', 'blackout', 'approval', 'paused'] as const)(
    '%s comes before the nodes, unfolded',
    (code) => {
      const plan = samplePlan({ findings: [GAP, note({ code, subject: 'run', message: 'it stands still' })] });
      for (const text of [planText(plan), planMarkdown([plan]), planPage([plan])]) {
        const [before = '', ...after] = text.split('it stands still');
        expect(after).toHaveLength(1);
        expect(before).not.toMatch(/worker-1|<details/);
      }
    },
  );

  test("a script's tabs stay", () => {
    const scripts = [{ field: 'job.script', title: 'script', text: 'cat <<-END\n\t\ta\tb\n\t::error::x\n' }];
    const plan = samplePlan({ content: { scripts, inputs: [] } });
    expect(planText(plan)).toContain(`  | ${' '.repeat(16)}a${' '.repeat(7)}b`);
    for (const text of [planMarkdown([plan]), planPage([plan])]) expect(text).toContain('\n\t\ta\tb\n\t: :error');
  });

  test('long names keep their ends in the picture', () => {
    const nodes = range(2).map((n) => node(n, `nomad-client-prod-eu-west-1a-general-purpose-0${n}`));
    const [box] = planMarkdown([samplePlan({ waves: [wave(1, nodes, [])] })]).match(/w0\[.*/)!;
    expect(box).toMatch(/purpose-01<br>.*purpose-02<br>/);
  });
});
