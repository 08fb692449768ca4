// The steps of a turn, and the short text in which the records keep their times.

/** The records name a step by its place here, so a new one goes last. */
export const STEP_NAMES = [
  'unless',
  'prepare',
  'check',
  'park',
  'cordon',
  'hook',
  'grace',
  'move',
  'settle',
  'empty',
  'consul',
  'job',
  'ask-reboot',
  'reboot',
  'verify',
  'return',
  'replace',
  'prove',
  'after-return',
] as const;
export type Step = (typeof STEP_NAMES)[number];

export interface StepTime {
  readonly step: Step;
  readonly startedAt: number;
  /** Absent while it lasts. */
  readonly endedAt?: number;
}

/** From this time on the node is at this step, or with none, rests. */
export type StepMark = readonly [time: number, step?: Step];

export const MOST_STEPS = 20;
const REST = '-';
const TICK_MS = 100;
const FIRST_LETTER = 'A'.charCodeAt(0);

/** A node that goes back and forth keeps its first steps and its latest ones. */
export function withMark(marks: readonly StepMark[], mark: StepMark): readonly StepMark[] {
  if (marks.at(-1)?.[1] === mark[1]) return marks;
  return [...(marks.length < MOST_STEPS ? marks : marks.toSpliced(MOST_STEPS / 2, 1)), mark];
}

/** Each is a letter and, in base 36, the tenths of a second since the one before. */
export function packSteps(marks: readonly StepMark[]): string | undefined {
  let before = 0;
  const packed = marks.map(([time, step]) => {
    const ticks = Math.max(0, Math.floor(time / TICK_MS) - before);
    before += ticks;
    return (step ? String.fromCharCode(FIRST_LETTER + STEP_NAMES.indexOf(step)) : REST) + ticks.toString(36);
  });
  return packed.join('') || undefined;
}

export function unpackSteps(packed = ''): StepMark[] {
  let time = 0;
  return [...packed.matchAll(/([A-Z-])([0-9a-z]+)/g)].map(([, letter = REST, ticks = '0']) => [
    (time += parseInt(ticks, 36) * TICK_MS),
    STEP_NAMES[letter.charCodeAt(0) - FIRST_LETTER],
  ]);
}

/** `endedAt` is that of the turn. */
export function timesOf(marks: readonly StepMark[], endedAt?: number): StepTime[] | undefined {
  const times = marks.flatMap(([startedAt, step], i) =>
    step ? [{ step, startedAt, endedAt: marks[i + 1]?.[0] ?? endedAt }] : [],
  );
  return times.length > 0 ? times : undefined;
}

export const marksOf = (times: readonly StepTime[] = []): StepMark[] =>
  times.flatMap(({ step, startedAt, endedAt }, i): StepMark[] => {
    const rests = endedAt !== undefined && endedAt < (times[i + 1]?.startedAt ?? Infinity);
    return rests ? [[startedAt, step], [endedAt]] : [[startedAt, step]];
  });
