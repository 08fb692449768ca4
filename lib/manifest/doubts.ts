// Values that can be read, but hardly as their author meant them. The schemas let them pass, since Terraform's state and
// handed-over runs may hold them, and must still open. So they are refused where they are written, and by every plan.
import { isRecord } from '../model/collections';
import { misreadingOf } from '../model/globs';
import { clip } from '../model/words';
import { isAbbreviation, zoneAdvice } from '../model/zones';
import { dayFieldsOf } from './schedule';
import { hasUnclearZone, type WrittenTimes } from './times';
import { type Complaint, Invalid } from './validate';

export const JOB_PATTERN_FIELDS = [
  'neverSurge',
  'allowUnplaced',
  'ignoreUnhealthy',
  'ignoreOwners',
  'ignoreSystemJobs',
] as const;

type Doubt = Pick<Complaint, 'fault' | 'remedy'>;

function ofZone(zone: string): Doubt | undefined {
  if (!isAbbreviation(zone)) return undefined;
  return { fault: 'is an abbreviation, and those stand for several zones', remedy: `write ${zoneAdvice(zone)}` };
}

/** A range beside a weekday is how people try to say "the first Saturday". */
function ofCron(cron: string): Doubt | undefined {
  const { ofMonth = '', ofWeek = '', with: rewritten } = dayFieldsOf(cron) ?? {};
  const [, first, last] = (/^(\d\d?)-(\d\d?)$/.exec(ofMonth) ?? []).map(Number);
  if (!rewritten || !first || !last) return undefined;
  const day = /^\w+$/.test(ofWeek) ? ofWeek : 'sat';
  const once = rewritten('*', first > 22 ? `${day}L` : `${day}#${Math.ceil((first + 3) / 7)}`);
  const listed = Array.from({ length: last - first + 1 }, (_, i) => first + i).join();
  return {
    fault: `fires on each of the days ${ofMonth} and also on every ${ofWeek}, since cron takes either field`,
    remedy: `for one ${day} a month, write '${once}'; to keep all those days, write '${rewritten(listed, ofWeek)}'`,
  };
}

const SELECTORS = ['nodes', 'waitFor.nodes', 'job.replacedBy'];

const JUDGES: readonly [fields: string[], judge: (text: string) => Doubt | undefined][] = [
  [['policy.window.timeZone', 'policy.blackouts.timeZone', 'schedule.timeZone'], ofZone],
  [['schedule.cron'], ofCron],
  [
    [
      ...SELECTORS.flatMap((selector) => [`${selector}.names`, `${selector}.exclude.names`]),
      ...JOB_PATTERN_FIELDS.map((field) => `policy.${field}`),
      'accept',
    ],
    misreadingOf,
  ],
];

/** Any step of the path may be a list. What only Terraform knows is no text yet. */
function textsAt(value: unknown, [key, ...rest]: readonly string[]): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => textsAt(item, key === undefined ? [] : [key, ...rest]));
  if (key === undefined) return typeof value === 'string' ? [value] : [];
  return isRecord(value) ? textsAt(value[key], rest) : [];
}

/** Of a manifest that its schema has passed, as it was written or as it was read. */
export function doubtsIn(manifest: unknown): Complaint[] {
  const doubts = JUDGES.flatMap(([fields, judge]) =>
    fields.flatMap((field) => {
      for (const text of new Set(textsAt(manifest, field.split('.')))) {
        const doubt = judge(text);
        if (doubt) return { ...doubt, field, got: clip(JSON.stringify(text), 80) };
      }
      return [];
    }),
  );
  if (!(isRecord(manifest) && manifest.zoneIsUnclear) && !hasUnclearZone(manifest as WrittenTimes)) return doubts;
  const fault = 'has windows in several zones, so a window, blackout or schedule without a timeZone could be in any';
  return [...doubts, { field: 'policy', fault, remedy: "give each its timeZone; so far it was 'UTC'" }];
}

export function refuseDoubts(manifest: unknown, where?: string): void {
  const doubts = doubtsIn(manifest);
  if (doubts.length > 0) throw new Invalid(doubts, where);
}
