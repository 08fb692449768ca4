import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { drain, finish, IllegalTransition, LIFE, startStage, takeOut } from '../../lib/executor/node/life';
import { nextAction, type Observation } from '../../lib/executor/node/next-action';
import { fromFlat } from '../../lib/journal/migrations';
import type { FlatRecord } from '../../lib/model/status';
import { WORK } from './planner-support';

const recordOf = (flat: Partial<FlatRecord>) => fromFlat({ id: 'a', name: 'a', state: 'out', hold: 'wave', ...flat });

describe("the manual's diagram", () => {
  const manual = readFileSync(join(__dirname, '../../docs/architecture.md'), 'utf8');
  const drawn = [...manual.matchAll(/^ +(\w+) --> (\w+): (\w+)$/gm)].map(([, from, to, by]) => `${from} ${by} ${to}`);
  const tabled = [...manual.matchAll(/^\| `(\w+)` +\| ([\w, ]+?) +\| ([\w, ]+?) +\|/gm)];
  const edges = Object.entries(LIFE).flatMap(([from, transitions]) =>
    Object.entries(transitions).flatMap(([by, targets]) =>
      targets.filter((to) => to !== from).map((to) => ({ from, by, to })),
    ),
  );

  test('and the table under it have exactly the transitions that change a state', () => {
    const inTable = tabled.map(([, by]) => by);
    const rest = edges.filter(({ by }) => !inTable.includes(by));
    expect(drawn.sort()).toEqual(rest.map(({ from, by, to }) => `${from} ${by} ${to}`).sort());
    for (const [, by, from = '', to = ''] of tabled) {
      const own = edges.filter((edge) => edge.by === by);
      const sets = [new Set(own.map((edge) => edge.from)), new Set(own.map((edge) => edge.to))];
      expect([by, new Set(from.split(', ')), new Set(to.split(', '))]).toEqual([by, ...sets]);
    }
  });
});

test.each([
  ['a node that nobody holds is not taken out', { state: 'pending', hold: undefined }, takeOut],
  ['no stage starts on a node that still has its work', { state: 'begun' }, startStage('job', WORK)],
  ['a failed node is not done', { state: 'failed' }, finish()],
  ['a node at work is not drained', { state: 'running', stage: 'job' }, drain],
] as const)('%s', (_, flat, transition) => {
  expect(() => transition(recordOf(flat))).toThrow(IllegalTransition);
});

test('a transition drops the fields of the state that it leaves, and keeps what is held', () => {
  const out = recordOf({ graceUntil: 5, beforeDrainOwed: true, drainSet: true });
  expect(startStage('job', WORK)(out)).toEqual({
    ...{ id: 'a', name: 'a', state: 'running' },
    attempt: { stage: 'job', work: WORK },
    hold: { kind: 'wave', drainSet: true },
  });
});

describe('the next action', () => {
  const ready: Observation = {
    ...{ returns: true, waits: false, empty: true },
    needsParking: () => false,
    aheadLeft: false,
    stagesLeft: ['job', 'verify'],
  };

  test.each<[Partial<FlatRecord>, Partial<Observation>, string | undefined]>([
    [{ state: 'begun' }, {}, 'postpone'],
    [{ state: 'begun' }, { lost: 'it is down' }, 'skip'],
    [{}, { lost: 'it is down' }, 'fail'],
    [{}, { taken: 'somebody else has closed it' }, 'skip'],
    [{}, { taken: 'somebody else has closed it', returns: false }, 'drain'],
    [{ stage: 'job' }, { taken: 'somebody else has closed it' }, 'startStage'],
    [{}, { waits: true }, 'postpone'],
    [{}, { empty: false }, 'empty'],
    [{}, { needsParking: () => true }, 'park'],
    [{ state: 'running', stage: 'job' }, {}, 'followStage'],
    [{ state: 'running', stage: 'job', resumeAt: 'verify' }, { stagesLeft: ['verify'] }, 'startStage'],
    [{ state: 'returning' }, {}, 'reopen'],
    [{ state: 'returning', hold: undefined }, {}, 'prove'],
    [{ state: 'failed' }, {}, undefined],
  ])('of %j, seen as %j, is %s', (flat, seen, action) => {
    expect(nextAction(recordOf(flat), { ...ready, ...seen })?.do).toBe(action);
  });
});
