// Reads the owner's terms from a jobspec. What is nearly a term is a fault, since its owner would rely on it in vain.
import { uniq } from 'es-toolkit';
import { distance } from 'fastest-levenshtein';
import { BEFORE_STOP, MAY_STOP, type OwnerAction, type OwnerTerms } from '../model/owner-terms';
import { parseDays, WEEKDAYS, type Window } from '../model/window';
import { clip } from '../model/words';
import { isAbbreviation, isZone, zoneAdvice } from '../model/zones';
import type { GroupDocument, JobDocument, TaskDocument } from './job-document';

const [SET, WINDOW, STAY, SURGE] = [
  'maintenance_set',
  'maintenance_window',
  'maintenance_stay',
  'maintenance_surge',
] as const;
const KEYS: readonly string[] = [SET, WINDOW, STAY, SURGE];
const ACTIONS: readonly string[] = [MAY_STOP, BEFORE_STOP];
const PREFIX = 'maintenance';
const LONGEST_VALUE = 500;

const quoted = (text: string): string => JSON.stringify(clip(text, 80));

/** Nomad stops batch work only by force, so its terms mean nothing. */
export function termsOf(job: JobDocument, group: GroupDocument): OwnerTerms | undefined {
  if (job.Type?.endsWith('batch')) return undefined;
  const meta = { ...job.Meta, ...group.Meta };
  const faults = [
    ...Object.keys(meta).flatMap((key) => (KEYS.includes(key) ? [] : nearMiss('the meta', key))),
    ...group.Tasks.flatMap(faultsOfTask),
  ];
  const read = <T>(key: string, parse: (text: string) => T | undefined, expected: string): T | undefined => {
    // A group takes its job's term back with an empty value.
    const text = meta[key]?.trim();
    const value = text && text.length <= LONGEST_VALUE ? parse(text) : undefined;
    if (text && value === undefined) faults.push(`the meta ${key} is ${quoted(text)}, and must be ${expected}`);
    return value;
  };
  const isService = job.Type !== 'system';
  const stated = {
    set: read(
      SET,
      (name) => (isService && !name.includes('${') ? name : undefined),
      isService ? 'a plain name' : 'left out of a system job',
    ),
    windows: read(WINDOW, parseWindows, `like "sat,sun 22:00-04:00 Europe/Berlin"${zoneHint(meta[WINDOW])}`),
    stay: read(STAY, parseYesOrNo, '"true" or "false"'),
    surge: read(SURGE, parseYesOrNo, '"true" or "false"'),
  };
  const actions = group.Tasks.flatMap((task) =>
    actionsOf(
      task,
      group.Tasks.every((each) => each === task || each.Lifecycle),
    ),
  );
  const statesAny = actions.length + faults.length > 0 || Object.values(stated).some((each) => each !== undefined);
  return statesAny ? { ...stated, actions, faults: uniq(faults) } : undefined;
}

function actionsOf({ Name: task, Driver, Actions }: TaskDocument, vital = false): OwnerAction[] {
  return (Actions ?? []).flatMap(({ Name: name }) =>
    name === MAY_STOP || name === BEFORE_STOP ? { name, task, vital, onHost: Driver === 'raw_exec' } : [],
  );
}

function faultsOfTask(task: TaskDocument): string[] {
  const { Name, Meta, Actions, Lifecycle } = task;
  const ends = Lifecycle && !Lifecycle.Sidecar;
  return [
    ...Object.keys(Meta ?? {}).flatMap((key) =>
      KEYS.includes(key)
        ? `the meta ${key} is in the task "${Name}", and belongs in its group or job`
        : nearMiss('the meta', key),
    ),
    ...(Actions ?? []).flatMap(({ Name: name }) => (ACTIONS.includes(name) ? [] : nearMiss('the action', name))),
    ...(ends ? actionsOf(task) : []).map(
      ({ name }) => `the action ${name} is in the task "${Name}", which does not keep running`,
    ),
  ];
}

const fold = (name: string): string => name.toLowerCase().replace(/[\s._-]/g, '');
const sorted = (word: string): string => [...word].sort().join('');

/** The short names tolerate one slip only, so that `maintenance_team` or `maintenance_start` stay the owner's own. */
function nearMiss(kind: string, written: string): string[] {
  const word = fold(written);
  const meant = [...KEYS, ...ACTIONS].find((name) => {
    const ending = fold(name).slice(PREFIX.length);
    if (word.startsWith(PREFIX) && /(pre|on)stop$/.test(word)) return name === BEFORE_STOP;
    if (Math.abs(word.length - fold(name).length) > 3) return false;
    if (word.endsWith(ending)) return distance(word.slice(0, -ending.length), PREFIX) <= 2;
    const rest = word.startsWith(PREFIX) ? word.slice(PREFIX.length) : '';
    return sorted(rest) === sorted(ending) || distance(rest, ending) <= (ending.length > 5 ? 2 : 1);
  });
  return meant
    ? [
        `${kind} ${quoted(written)} is not a term; did you mean the ${KEYS.includes(meant) ? 'meta' : 'action'} ${meant}?`,
      ]
    : [];
}

function parseYesOrNo(text: string): boolean | undefined {
  if (/^(true|t|yes|y|on|1)$/i.test(text)) return true;
  return /^(false|f|no|n|off|0)$/i.test(text) ? false : undefined;
}

const TIME = String.raw`((?:[01]?\d|2[0-3]):[0-5]\d|24:00)`;
const WINDOW_FORM = new RegExp(String.raw`^([a-z, -]*?) ?${TIME} ?- ?${TIME}(?: (\S+))?$`, 'i');

function zoneHint(windows = ''): string {
  const zone = windows
    .slice(0, LONGEST_VALUE)
    .match(/(?<=\d\s+)[a-z]+\b(?!\/)/gi)
    ?.find(isAbbreviation);
  const advice = zone && zoneAdvice(zone);
  return advice ? `; for ${zone}, write ${advice}` : '';
}

/** Several are parted by semicolons. */
function parseWindows(text: string): Window[] | undefined {
  const parts = text.split(';').filter((part) => part.trim());
  const windows = parts.flatMap(
    (part) =>
      parseWindow(
        part
          .trim()
          .replace(/\s+/g, ' ')
          .replace(/[\u2013\u2014]/g, '-'),
      ) ?? [],
  );
  return windows.length > 0 && windows.length === parts.length ? windows : undefined;
}

function parseWindow(text: string): Window | undefined {
  const [, written = '', start, end, timeZone = 'UTC'] = WINDOW_FORM.exec(text) ?? [];
  const days = written ? parseDays(written) : WEEKDAYS;
  if (!start || !end || start === '24:00' || !days || !isZone(timeZone) || isAbbreviation(timeZone)) return undefined;
  return { days, start, end: end === '24:00' ? '00:00' : end, timeZone };
}
