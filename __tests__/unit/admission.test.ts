// The pure rules that say which nodes may start, and the plan that replays them.
import { refusal } from '../../lib/model/finding';
import type { OtherHold } from '../../lib/model/progress';
import type { Quorum } from '../../lib/model/quorum';
import { admit } from '../../lib/planner/admission/admission';
import { decide } from '../../lib/planner/admission/decide';
import { type Elsewhere, type Moment, NOBODY_ELSE } from '../../lib/planner/admission/moment';
import { replay } from '../../lib/planner/admission/replay';
import { inLine, servicesOn } from '../../lib/planner/order';
import type { Situation } from '../../lib/planner/situation';
import { triage } from '../../lib/planner/triage';
import { Fleet, WORK } from './planner-support';

interface Scene extends Partial<Moment> {
  /** On top of two nodes at a time, with no canary. */
  readonly policy?: object;
  readonly given?: (fleet: Fleet) => unknown;
  readonly known?: Partial<Situation>;
  /** The nodes in their turn that take up a slot, and those that only prove themselves. */
  readonly busy?: string;
  readonly proving?: string;
}

const refs = (names = '') => (names.match(/\S+/g) ?? []).map((id) => ({ id, name: id }));
const listed = (nodes: readonly { name: string }[]) => nodes.map(({ name }) => name).join(' ');

/** Of a maintenance on the nodes a to d. */
function momentOf({ policy, given, known, busy, proving, ...more }: Scene): Moment {
  const fleet = new Fleet('a b c d');
  given?.(fleet);
  const situation = fleet.situation({ policy: { maxUnavailable: 2, canaryNodes: 0, ...policy } }, 'a b c d', known);
  const inTurn = [...refs(busy), ...refs(proving)];
  const isFree = ({ id }: { id: string }) => !inTurn.some((node) => node.id === id);
  const all = triage(situation);
  const triaged = { ...all, queue: all.queue.filter(isFree), resumed: all.resumed.filter(isFree) };
  return {
    ...{ situation, triaged, inTurn, inSlot: refs(busy), line: inLine(situation, triaged) },
    ...{ elsewhere: NOBODY_ELSE, date: 0, refusals: [], unprepared: [], harmed: [], outdated: new Map() },
    ...{ slotsResting: 0, healthConfirmed: true, canariesProved: situation.manifest.policy.canaryNodes === 0 },
    servicesOn: (nodes) => servicesOn(fleet, nodes),
    isRecovering: () => false,
    ownersObjection: () => undefined,
    healthyCopies: ({ group }) => group.count,
    targetOf: ({ group }) => group.count,
    ...more,
  };
}

/** The nodes that start, and the first objection. */
type Row = [title: string, scene: Scene, start: string, objection?: string];

function expectAdmission(_: string, scene: Scene, start: string, ...[objection]: unknown[]) {
  const { start: started, deferred } = admit(momentOf(scene));
  const [first] = deferred.map(({ node, objection }) => `${node.name} until ${objection.until}: ${objection.reason}`);
  expect([listed(started), first]).toEqual([start, objection]);
}
const admits = (rows: Row[]) => test.each(rows)('%s', expectAdmission);

const onlyOwners = { a: 'agreed', b: 'opened', c: 'opened', d: 'opened' } as const;
const owners = (untils: Record<string, 'agreed' | 'opened'>): Scene => ({
  ownersObjection: ({ id }) => untils[id] && { until: untils[id], reason: 'its owner says so' },
});

const ALL = { maxUnavailable: 'all' };
const full = (node: string, most = 2) => `${node} until slot: maxUnavailable is ${most}, and that many nodes are out`;
const noRoom = refusal({ code: 'no-room', subject: 'web', message: 'web has no room' });
const closed = { reason: 'the window is closed', remedy: 'come back later' };

const out = (name: string) => (fleet: Fleet) => fleet.recorded(name, { state: 'out', hold: 'wave' });
const failed = (fleet: Fleet) => fleet.recorded('a', { state: 'failed', hold: 'wave', work: WORK, message: 'exit 3' });
const kept = (fleet: Fleet) => fleet.recorded('a', { state: 'done', hold: 'kept', work: WORK });
const inGrace = (fleet: Fleet) =>
  fleet.deploy('web', 'a').recorded('a', { state: 'begun', hold: 'wave', graceUntil: 1000 });
const web =
  (on: string, group = {}) =>
  (fleet: Fleet) =>
    fleet
      .deploy('web', on, { group })
      .allocationsOf('default/web')
      .forEach((copy) => {
        fleet.hear({ ...copy, startedHealthy: true, modifyIndex: copy.modifyIndex + 100 });
      });
const batchOn = (on: string) => (fleet: Fleet) => fleet.deploy('report', on, { job: { type: 'batch' } });
const deploying = (fleet: Fleet) => {
  web('a b c d')(fleet);
  const deployment = { id: 'd1', status: 'running', description: 'it is under way', active: true };
  jest.spyOn(fleet, 'deployment').mockReturnValue(deployment as ReturnType<Fleet['deployment']>);
};

/** The run `other` has some nodes in their turn, and scripts on some. */
function other(turns: string, scripts = ''): Elsewhere {
  const claimed = refs(`${turns} ${scripts}`).map(({ id }) => id);
  return {
    turns: new Map(refs(turns).map(({ id }) => [id, 'other'])),
    holderOf: ({ id }) => (claimed.includes(id) ? 'other' : undefined),
  };
}

/** This run has emptied the server a. The run `other` resumes with the server x, and has claimed nothing yet. */
function resuming(state: 'out' | 'running'): Scene {
  const record = new Fleet('x').recorded('x', { state, hold: 'wave', work: WORK }).records.get('x');
  const hold = { run: 'other', record, inTurn: true, temporary: true } as OtherHold;
  return {
    given: out('a'),
    known: { ...servers('a x'), holdsOn: (id) => (id === 'x' ? [hold] : []) },
    elsewhere: { ...NOBODY_ELSE, turns: new Map([['x', 'other']]) },
  };
}

function servers(names: string, leader?: string): Partial<Situation> {
  const each = refs(names).map(({ id }) => ({
    name: id,
    nodeId: id,
    leader: id === leader,
    voter: true,
    healthy: true,
  }));
  return { quorums: [{ system: 'Nomad', byAutopilot: true, servers: each } satisfies Quorum] };
}

describe('the budget', () => {
  admits([
    ['is filled', {}, 'a b', full('c')],
    ['may take all', { policy: ALL }, 'a b c d'],
    ['counts a node in its slot', { busy: 'a' }, 'b', full('c')],
    ['does not count a node that only proves itself', { proving: 'a' }, 'b c', full('d')],
    ['counts a node that is kept out', { given: kept }, 'b', full('c')],
    ['goes first to a node that is out already', { given: out('d') }, 'd a', full('b')],
    [
      'pauses the run once kept nodes use it up',
      { given: kept, policy: { maxUnavailable: 1 } },
      '',
      'b until resumed: maxUnavailable is used up by a',
    ],
    ['counts a harmed node', { harmed: refs('d') }, 'a', 'b until slot: d was done, and is not well now'],
    [
      'leaves a slot to rest',
      { policy: { waveInterval: '1m' }, slotsResting: 1 },
      'a',
      'b until rested: waveInterval is 1m',
    ],
    ['is an upper limit', { roomLimit: { most: 1, reason: 'room is short' } }, 'a', 'b until slot: room is short'],
  ]);
});

describe('what stops the whole run', () => {
  const gates: [string, Scene, string][] = [
    ['a refusal', { refusals: [noRoom] }, 'slot: web has no room'],
    ['a pause', { pausing: closed }, 'resumed: the window is closed'],
    ['maxDuration', { overtime: closed }, 'resumed: the window is closed'],
    ['an approval', { approvalOwed: closed }, 'resumed: the window is closed'],
    ['a check', { failingCheck: 'an alert fires' }, 'checked: an alert fires'],
    ['prepare', { unprepared: refs('c') }, 'prepared: unless or prepare has yet to run on c'],
  ];
  admits(
    gates.flatMap(([what, scene, objection]): Row[] => [
      [`${what} starts no node`, scene, '', `a until ${objection}`],
      [`${what} lets a node that is out finish`, { ...scene, given: out('d') }, 'd', `a until ${objection}`],
    ]),
  );
  admits([
    ['a failure', { given: failed }, '', 'b until slot: a failed, so the run halts once those in flight have finished'],
    ['not a failure that is tolerated', { given: failed, policy: { maxFailedNodes: 1 } }, 'b', full('c')],
    [
      'maxDuration lets a node go on whose grace is over',
      { given: inGrace, policy: { grace: '1s' }, date: 1000, overtime: closed },
      'a',
      'b until resumed: the window is closed',
    ],
  ]);
});

describe('the canary', () => {
  const policy = { maxUnavailable: 3, canaryNodes: 1 };
  const first = (node: string) => `${node} until slot: the canary nodes finish first`;
  admits([
    ['goes alone', { policy }, 'a', first('b')],
    ['may be two', { policy: { ...policy, canaryNodes: 2 } }, 'a b', first('c')],
    ['is alone while it is out', { policy, busy: 'a' }, '', first('b')],
    ['lets one node be emptied while it proves itself', { policy, proving: 'a' }, 'b', first('c')],
    ['lets no second node be emptied', { policy, proving: 'a', busy: 'b' }, '', first('c')],
    [
      'lets none be emptied before an approval',
      { policy: { ...policy, approval: 'canary' }, proving: 'a' },
      '',
      first('b'),
    ],
    ['frees the budget once it is proved', { policy, canariesProved: true }, 'a b c', full('d', 3)],
  ]);
});

describe('waves', () => {
  const policy = { strategy: 'waves' };
  const notOver = 'b until slot: the wave of a is not over';
  admits([
    ['start together', { policy }, 'a b', full('c')],
    ['leave a free slot empty', { policy, busy: 'a' }, '', notOver],
    ['overlap with a node that proves itself', { policy, proving: 'a' }, 'b c', full('d')],
    ['do not overlap with the canary', { policy: { ...policy, canaryNodes: 1 }, proving: 'a' }, '', notOver],
    ['do not overlap before an approval', { policy: { approval: 'wave' }, proving: 'a' }, '', notOver],
    [
      'rest as a whole',
      { policy: { ...policy, waveInterval: '1m' }, slotsResting: 1 },
      '',
      'a until rested: waveInterval is 1m',
    ],
    [
      'wait for health without overlap',
      { policy: { ...policy, overlap: false }, healthConfirmed: false },
      '',
      'a until healthy: the moved services have yet to be seen healthy',
    ],
    ['do not wait for health with overlap', { policy, healthConfirmed: false }, 'a b', full('c')],
    ['take their nodes as they come', { policy, given: web('a b') }, 'a b', full('c')],
  ]);
});

describe('a topology', () => {
  const policy = { ...ALL, topology: 'meta.rack' };
  const known = { topology: new Map(Object.entries({ a: 'r1', b: 'r2', c: 'r1', d: 'r2' })) };
  admits([
    ['starts one value', { policy, known }, 'a c'],
    ['goes on within it', { policy, known, busy: 'a' }, 'c'],
    [
      'finishes it first',
      { policy, known, proving: 'a c' },
      '',
      'b until slot: the nodes with meta.rack "r1" finish first',
    ],
  ]);
});

describe('one node', () => {
  const grace = { given: inGrace, policy: { grace: '1s' } };
  const outdated = new Map([['a', new Fleet('a').deploy('logs', 'a').job('default/logs')!]]);
  admits([
    [
      'keeps its slot during its grace',
      grace,
      'b',
      'a until grace: 1 allocation (default/web) may leave unforced, for up to 1s',
    ],
    ['goes on after its grace', { ...grace, date: 1000 }, 'a b', full('c')],
    [
      'goes alone with a half-deployed system job',
      { outdated },
      'a',
      'b until alone: the system job default/logs is half deployed',
    ],
    [
      'waits with batch work while others can go',
      { given: batchOn('a') },
      'b c',
      'a until finished: it runs 1 allocation of batch work, such as default/report',
    ],
    ['goes with batch work once no other is left', { given: batchOn('a'), policy: ALL }, 'b c d a'],
    ['goes with batch work under force', { given: batchOn('a'), policy: { force: true } }, 'a b', full('c')],
  ]);
});

describe('servers', () => {
  admits([
    ['go one at a time', { known: servers('a b') }, 'a c', 'b until alone: the server on a is having its turn'],
    [
      'wait for one in its slot',
      { known: servers('a b'), busy: 'a' },
      'c',
      'b until alone: the server on a is having its turn',
    ],
    [
      'leave the leader to the last',
      { known: servers('a d', 'a'), policy: ALL },
      'b c d',
      'a until alone: the server on d is having its turn',
    ],
    [
      'keep their order, though the leader has more work',
      { known: servers('a b', 'a'), given: web('a') },
      'b c',
      'a until alone: the server on b goes first',
    ],
  ]);
});

describe('a group', () => {
  const moved = 'until recovered: default/web (group "main") is being moved off another node';
  admits([
    ['with the most copies goes first', { given: web('c d') }, 'c a', `d ${moved}`],
    ['spares as many as its max_parallel', { given: web('b c d', { maxParallel: 2 }) }, 'b c', full('d')],
    ['in ignoreUnhealthy spares all', { given: web('c d'), policy: { ignoreUnhealthy: ['web'] } }, 'c d', full('a')],
    [
      'spares none while it recovers',
      { given: web('a b'), isRecovering: () => true },
      'c d',
      'a until recovered: default/web (group "main") is still recovering',
    ],
    [
      'spares none while it is short',
      { given: web('a b'), healthyCopies: () => 1 },
      'c d',
      'a until mended: default/web (group "main") has 1 of 2 copies healthy',
    ],
    [
      'spares none while it is deployed',
      { given: deploying },
      '',
      'a until deployed: default/web (group "main"): its deployment d1 is running: it is under way',
    ],
    [
      'that may run short loses one node at a time',
      { given: web('a b', { maxParallel: 2 }), policy: { allowUnplaced: ['web'] } },
      'a c',
      'b until alone: default/web (group "main") is leaving another node',
    ],
    [
      'that may run short gets its copy back first',
      { given: web('a b'), policy: { allowUnplaced: ['web'] }, healthyCopies: () => 1 },
      'c d',
      'a until mended: default/web (group "main") has yet to get its copy back',
    ],
  ]);
});

describe('another run', () => {
  const atWork = 'a until alone: the run other is at work on it';
  admits([
    [
      'takes from the budget with a turn in our group',
      { elsewhere: other('d') },
      'a',
      'b until others: maxUnavailable is 2, and that many nodes are out, counting those of other',
    ],
    ['takes nothing with a turn elsewhere', { elsewhere: other('x') }, 'a b', full('c')],
    ['keeps us from the node in its turn', { elsewhere: other('a') }, 'b', atWork],
    ['keeps us from the node of its script, which takes no slot', { elsewhere: other('', 'a') }, 'b c', atWork],
    ['keeps us even from a node that we have out', { elsewhere: other('', 'a'), given: out('a') }, 'b', atWork],
    [
      'has the only turn of a server',
      { elsewhere: other('x'), known: servers('a x') },
      'b c',
      'a until alone: a server is having its turn in the run other',
    ],
    ['keeps no emptied server waiting for one that it has yet to claim', resuming('out'), 'a b', full('c')],
    [
      'keeps an emptied server waiting for one whose job has started',
      resuming('running'),
      'b',
      'a until alone: a server is having its turn in the run other',
    ],
    ['keeps no server waiting for a plain node', { elsewhere: other('y'), known: servers('a x') }, 'a b', full('c')],
    [
      "uses up a group's pace",
      { elsewhere: other('x'), given: (fleet) => web('a x')(fleet.node('x')) },
      'b c',
      'a until recovered: default/web (group "main") is being moved off another node',
    ],
  ]);
});

describe('the next thing to do', () => {
  const short: Scene = { given: web('a b c d'), healthyCopies: () => 3 };
  const done = (fleet: Fleet) => refs('a b c d').map(({ id }) => fleet.recorded(id, { state: 'done', work: WORK }));
  const grace: Scene = { given: inGrace, policy: { grace: '1s', maxUnavailable: 1 } };

  test.each<[string, string, Scene, Partial<Parameters<typeof decide>[1]>]>([
    ['start a b', 'with free slots', {}, {}],
    ['wait', 'with none', { busy: 'a b' }, {}],
    ['end', 'with no node left', { given: done }, {}],
    ['halt node-failed', 'after a failure', { given: failed }, {}],
    ['wait', 'after a failure, with a node in flight', { given: failed, busy: 'b' }, {}],
    ['halt no-room', 'on a refusal', { refusals: [noRoom] }, {}],
    ['wait', 'on a refusal, with a node in flight', { refusals: [noRoom], busy: 'a' }, {}],
    ['start d', 'on a refusal, with a node out', { refusals: [noRoom], given: out('d') }, {}],
    ['wait', 'if another run has that node', { refusals: [noRoom], given: out('d'), elsewhere: other('', 'd') }, {}],
    ['pause paused', 'outside the window', { pausing: closed }, {}],
    ['wait', 'outside the window, with a node in flight', { pausing: closed, proving: 'a' }, {}],
    ['wait', 'while a check fails', { failingCheck: 'an alert fires' }, {}],
    ['wait', 'while another run has the budget', { elsewhere: other('c d') }, {}],
    ['wait', 'while the slots rest', { slotsResting: 2 }, {}],
    ['runAhead c', 'before the first node', { unprepared: refs('c') }, {}],
    ['confirmHealth a', 'between waves', { policy: { strategy: 'waves', overlap: false }, healthConfirmed: false }, {}],
    ['waitOutGrace a', 'during a grace', grace, {}],
    ['wait', 'for a short group that recovers', short, { anyRecovering: true }],
    ['confirmHealth a', 'for one that does not', { ...short, healthConfirmed: false }, {}],
    ['start a', 'once that has been looked at, to wait in its own steps', short, {}],
    ['wait for the deployment', 'that is in time', { given: deploying }, {}],
    ['start a', 'once a deployment is overdue', { given: deploying }, { overdue: ['deployment' as const] }],
    ['start c d', 'while owners hold other nodes back', owners({ a: 'agreed', b: 'opened' }), {}],
    ['wait for the owner', 'when one may yet agree', owners(onlyOwners), {}],
    ['halt deadline', 'when none has agreed in time', owners(onlyOwners), { overdue: ['owner' as const] }],
    [
      'halt deadline',
      'then, even if the deadline forces',
      { ...owners(onlyOwners), policy: { onDeadline: 'force' } },
      { overdue: ['owner' as const] },
    ],
    ['pause paused', "when only owners' windows are left", owners({ ...onlyOwners, a: 'opened' }), {}],
    [
      'wait',
      'for a node that another run has, before that',
      { ...owners({ a: 'opened', b: 'opened', c: 'opened' }), elsewhere: other('', 'd') },
      {},
    ],
  ])('is to %s %s', (expected, _, scene, waiting) => {
    const next = decide(momentOf(scene), { anyRecovering: false, ...waiting });
    const words = [
      next.do,
      'nodes' in next && listed(next.nodes),
      'findings' in next && next.findings.map(({ code }) => code).join(),
      'awaits' in next && `for the ${next.awaits}`,
    ];
    expect(words.filter(Boolean).join(' ')).toBe(expected);
  });
});

describe('a plan', () => {
  const replayed = (situation: Situation, lackOfRoom: Parameters<typeof replay>[2] = () => undefined) => [
    ...replay(situation, triage(situation), lackOfRoom),
  ];
  const input = (policy: object) => ({ policy: { maxUnavailable: 2, ...policy } });

  test.each([
    [{}, ['d', 'e a', 'b c']],
    [{ overlap: false }, ['d', 'e a', 'b c']],
    [{ overlap: false, canaryNodes: 0 }, ['d a', 'e b', 'c']],
    [{ strategy: 'waves' }, ['a', 'b c', 'd e']],
  ])('has the steps that admission gives for %j', (policy, steps) => {
    const fleet = new Fleet('a b c d e');
    web('d e')(fleet);
    const situation = fleet.situation(input(policy));

    expect(replayed(situation).map(({ nodes }) => listed(nodes))).toEqual(steps);
    expect(fleet.plan(input(policy)).lineup).toEqual(steps);
  });

  test('halves a step until it has room, and keeps the reason', () => {
    const situation = new Fleet('a b c d e').situation({ policy: ALL });
    const steps = replayed(situation, (nodes) => (nodes.length > 2 ? `${nodes.length} are too many` : undefined));
    expect(steps.map(({ nodes, fewer }) => [listed(nodes), fewer])).toEqual([
      ['a b', '5 are too many'],
      ['c', '3 are too many'],
      ['d e', undefined],
    ]);
  });

  const filled = (memory: number) =>
    refs('a b c').reduce((fleet, { id }) => fleet.deploy(id, `${id} ${id}`, { memory }), new Fleet('a b c'));

  test('says why fewer nodes go at once than may', () => {
    const plan = filled(250).plan(input({ canaryNodes: 0 }));
    expect(plan).toMatchObject({ verdict: 'ready', lineup: ['a', 'b', 'c'], maxUnavailable: 2 });
    expect(plan.findings.filter(({ code }) => code === 'fewer-at-once')).toMatchObject([
      {
        severity: 'note',
        message: expect.stringMatching(/^fewer than 2 nodes go at once, since without a.* b there is no room/),
      },
    ]);
  });

  test('does not say so where they fit', () => {
    const plan = filled(100).plan(input({ canaryNodes: 0 }));
    expect(plan.lineup).toEqual(['a b', 'c']);
    expect(plan.codes).not.toContain('fewer-at-once');
  });

  test('is refused for a node that cannot go even alone', () => {
    const plan = filled(450).plan(input({ canaryNodes: 0 }));
    expect([plan.verdict, plan.codes[0]]).toEqual(['refused', 'no-room']);
  });

  test.each([
    ['once, with room outside the run', 'a b c x', {}, 3],
    ['again from the first node, without it', 'a b c', {}, 3 + 1],
    ['again from each node but the last, if waiting nodes stay open', 'a b c x', { cordon: 'wave' }, 3 + 1 + 2],
  ])('bounds the moves: %s', (_, nodes, policy, most) => {
    const fleet = new Fleet(nodes).deploy('web', 'a b c', { memory: 100 });
    const { bounds } = fleet.plan({ policy: { rebalance: false, ...policy } }, 'a b c');
    expect(bounds).toEqual({ moves: { least: 3, most }, gaps: [] });
  });
});
