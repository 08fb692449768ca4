// A plan's drawings, which have its waves from left to right.
import { extent } from 'd3-array';
import type { VNode } from 'preact';
import type { Method, Plan } from '../../model/plan';
import { capitalized, count, some } from '../../model/words';
import {
  describeAgain,
  describeEffect,
  fitOf,
  harmsOf,
  isHarmful,
  markedNames,
  unitOf,
  type Effect,
  type Harm,
} from '../plan-summary';
import { waveAxis, type Axis } from './axis';
import { BLOCK, blocksOf } from './blocks';
import { Facts, Fold, More } from './parts';
import { groupLabels, Legend, Rows, type Bar, type Colour, type Row } from './rows';

const MOST = { openEffects: 15, effects: 2000, barsInRow: 50 };

const COLOURS: Readonly<Record<Method, Colour>> = {
  force: 'bad',
  gap: 'bad',
  short: 'reboot',
  surge: 'return',
  paced: 'drain',
  finish: 'prepare',
  stop: 'prepare',
};

/** A plan does not say which node holds what, so all nodes of a wave have one colour. */
const HARM_COLOURS: Readonly<Record<Harm, Colour>> = {
  'no-room': 'bad',
  down: 'bad',
  'perhaps-down': 'perhaps',
  short: 'reboot',
  none: 'drain',
};

const risksIn = (unit: string): [Colour, string][] => [
  ['bad', `in its ${unit}, a service goes down or the work does not fit`],
  ['perhaps', `in its ${unit}, a service may go down`],
  ['reboot', `in its ${unit}, a service runs short`],
  ['drain', `in its ${unit}, no service goes down or runs short`],
];

const axisOf = (plan: Plan): Axis => waveAxis(capitalized(unitOf(plan)), 0.5, plan.waves.length + 0.5);

const barOf = (first: number, last: number, colour: Colour): Bar => ({ from: first - 0.48, to: last + 0.48, colour });

export function PlanNodes({ plan, effects }: { plan: Plan; effects: readonly Effect[] }): VNode {
  const [axis, unit] = [axisOf(plan), unitOf(plan)];
  const harmOf = harmsOf(plan, effects);
  const rows = plan.waves.flatMap((wave) => {
    const colour = HARM_COLOURS[harmOf(wave)];
    const note = `${unit} ${wave.number}${wave.topology ? `, in ${wave.topology}` : ''}`;
    return markedNames(plan, wave).map((label) => ({
      label,
      note: wave.room.fits ? note : `${note}: ${fitOf(wave)}`,
      tone: wave.room.fits ? undefined : ('bad' as const),
      bars: [barOf(wave.number, wave.number, colour)],
      wave: wave.number,
      colour,
    }));
  });
  const blocks = (): Row[] =>
    blocksOf(rows, axis, (block) => {
      const [first, last] = extent(block, ({ wave }) => wave);
      return {
        note: `${count(block.length, 'node')}, ${first === last ? `${unit} ${first}` : `${unit}s ${first} to ${last}`}`,
      };
    });
  return (
    <>
      <Legend entries={risksIn(unit).filter(([risk]) => rows.some(({ colour }) => colour === risk))} />
      <Rows rows={rows.length > BLOCK ? blocks() : rows} axis={axis} />
    </>
  );
}

export function PlanEffects({ plan, effects }: { plan: Plan; effects: readonly Effect[] }): VNode {
  const axis = axisOf(plan);
  const labelOf = groupLabels(effects);
  const rows = effects.slice(0, MOST.effects).map((effect): Row => {
    const { job, group, method, down, unpaced, allocations, waves, again } = effect;
    const colour = down || unpaced ? 'bad' : COLOURS[method];
    const facts = [
      ['job', job],
      ['group', group],
      ['allocations', String(allocations)],
      [`${unitOf(plan)}s`, some(waves.map(String), 30) + describeAgain(effect)],
    ] as const;
    return {
      label: labelOf(effect),
      note: describeEffect(effect),
      tone: down || unpaced ? 'bad' : isHarmful(method) ? 'caution' : undefined,
      bars: [
        ...(again ? [barOf(...again, 'perhaps')] : []),
        ...stretchesOf(waves, plan.waves.length).map(([first, last]) => barOf(first, last, colour)),
      ],
      detail: () => (
        <div class="detail">
          <Facts facts={facts} />
        </div>
      ),
    };
  });
  return (
    <>
      <Rows rows={rows.slice(0, MOST.openEffects)} axis={axis} />
      {rows.length > MOST.openEffects && (
        <Fold title={count(effects.length - MOST.openEffects, 'more task group')}>
          <Rows rows={rows.slice(MOST.openEffects)} axis={axis} />
          <More left={effects.length - MOST.effects} />
        </Fold>
      )}
    </>
  );
}

/** Joins the waves that lie too close together to be drawn apart. */
function stretchesOf(waves: readonly number[], total: number): [first: number, last: number][] {
  const stretches: [number, number][] = [];
  for (const wave of waves) {
    const last = stretches.at(-1);
    if (last && wave - last[1] <= total / MOST.barsInRow) last[1] = wave;
    else stretches.push([wave, wave]);
  }
  return stretches;
}
