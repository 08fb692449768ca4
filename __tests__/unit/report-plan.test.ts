import { refusal } from '../../lib/model/finding';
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
