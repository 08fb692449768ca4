// The variables of each name that are only ever shown to people. One that is damaged reads as absent.
import { z, type ZodType } from 'zod';
import { bytesIn, MAX_VARIABLE_BYTES, type Place, type Variables } from '../clients/variables';
import { slug } from '../model/digest';
import { STEP_NAMES } from '../model/events';
import { Problem } from '../model/finding';
import type { LiveView } from '../model/live';
import { sameDigests } from '../model/node-record';
import type { RunRecord } from '../model/progress';
import { decode, flag, inJournal, JOURNAL_FORMAT, number, text, work } from './formats';

const healthSchema = z.object({
  /** That of the run's record. */
  beganAt: number,
  leftOut: number,
  seenAt: number,
  otherMoves: number,
  services: z.array(
    z.object({
      job: z.string(),
      group: z.string(),
      /** Each is the time since the one before, and the copies that are wanted, running and healthy. */
      points: z.array(z.tuple([z.number(), z.number(), z.number(), z.number()])).min(1),
      gaps: z.array(z.object({ startedAt: z.number(), endedAt: number, atMost: flag })),
      earlierGaps: z.object({ count: z.number(), ms: z.number() }).optional(),
      unjudged: flag,
    }),
  ),
});

export type StoredHealth = z.output<typeof healthSchema>;

const outlineSchema = z.object({
  /** The oldest first. */
  revisions: z.array(z.object({ work, revision: text, settings: z.record(z.string(), z.string()).optional() })),
  /** The latest selector. */
  nodes: z.unknown().optional(),
});

/** What the name's revisions were about. */
export type Outline = z.output<typeof outlineSchema>;

const liveSchema: ZodType<LiveView> = z.object({
  startedAt: z.number(),
  total: z.number(),
  ended: z.number(),
  failed: z.number(),
  wave: z.object({ number: z.number(), of: z.number() }).optional(),
  inFlight: z.array(
    z.object({ node: z.object({ id: z.string(), name: z.string() }), step: z.enum(STEP_NAMES), since: z.number() }),
  ),
  undo: flag,
  unlisted: number,
  waits: z.array(z.object({ subject: z.string(), reason: z.string(), since: z.number() })),
});

/** No run waits long for these, or stops over them. */
const BRIEFLY = { fenced: false, once: true, timeoutMs: 3000 };

class ForDisplay<T> {
  constructor(
    private readonly variables: Variables,
    private readonly place: Place,
    private readonly schema: ZodType<T>,
  ) {}

  async read(): Promise<T | undefined> {
    const json = (await this.variables.read(this.place))?.items.value;
    try {
      return json === undefined ? undefined : decode(this.schema, json, this.place.path);
    } catch (error) {
      if (error instanceof Problem) return undefined;
      throw error;
    }
  }

  /** Stores the first that fits. */
  async write(...values: T[]): Promise<void> {
    const items = values
      .map((value) => ({ format: JOURNAL_FORMAT, value: JSON.stringify(value) }))
      .find((each) => bytesIn(each) <= MAX_VARIABLE_BYTES);
    if (items) await this.variables.write(this.place, items, undefined, BRIEFLY);
  }

  remove(): Promise<void> {
    return this.variables.remove(this.place, undefined, BRIEFLY);
  }
}

export const outlineOf = (variables: Variables, name: string): ForDisplay<Outline> =>
  new ForDisplay(variables, inJournal(`outlines/${slug(name)}`), outlineSchema);

export const liveViewOf = (variables: Variables, name: string): ForDisplay<LiveView> =>
  new ForDisplay(variables, inJournal(`live/${slug(name)}`), liveSchema);

export const healthOf = (variables: Variables, name: string): ForDisplay<StoredHealth> =>
  new ForDisplay(variables, inJournal(`health/${slug(name)}`), healthSchema);

/** The oldest first. A run without an outline tells of its latest only. */
export function revisionsIn(outline: Outline | undefined, { run }: { readonly run?: RunRecord }): Outline['revisions'] {
  const { revisions = [] } = outline ?? {};
  const isKnown = !run || revisions.some(({ work }) => sameDigests(work, run.work));
  return isKnown ? revisions : [...revisions, { work: run.work, revision: run.revision }];
}
