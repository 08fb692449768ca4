// The names of time zones. `Intl` also takes abbreviations, and picks one of their meanings: to it, BST is Bangladesh.
import { IANAZone } from 'luxon';

/** The IANA database has these, and they mean what people take them to. */
const PLAIN = /^(GMT|UCT|CET|EET|WET|MET|HST)$/i;

const MEANINGS: Readonly<Record<string, string>> = {
  ACT: 'Australia/Darwin America/Rio_Branco',
  'AEST AEDT AET': 'Australia/Sydney Australia/Brisbane',
  ART: 'America/Argentina/Buenos_Aires Africa/Cairo',
  'AST ADT': 'America/Halifax America/Puerto_Rico Asia/Riyadh America/Anchorage',
  BST: 'Europe/London Asia/Dhaka',
  CEST: 'Europe/Berlin Europe/Paris',
  'CST CDT CT': 'America/Chicago America/Mexico_City Asia/Shanghai America/Havana',
  ECT: 'Europe/Paris America/Guayaquil',
  EEST: 'Europe/Helsinki Europe/Athens',
  'EST EDT ET': 'America/New_York America/Panama Australia/Sydney',
  IST: 'Asia/Kolkata Europe/Dublin Asia/Jerusalem',
  KST: 'Asia/Seoul',
  'MST MDT MT': 'America/Denver America/Phoenix',
  'NST NDT': 'America/St_Johns Pacific/Auckland',
  'NZST NZDT': 'Pacific/Auckland',
  'PST PDT PT': 'America/Los_Angeles Asia/Manila',
  'SST SGT': 'Asia/Singapore Pacific/Pago_Pago Pacific/Guadalcanal',
};

/** The database's longest name has 32 characters. */
export const isZone = (name: string): boolean => name.length <= 64 && IANAZone.isValidZone(name);

export const isAbbreviation = (name: string): boolean => /^[a-z]{1,3}t$/i.test(name) && !PLAIN.test(name);

/** The zones that an abbreviation or a city may stand for. */
export function zonesMeantBy(name: string): string[] {
  const [, listed] = Object.entries(MEANINGS).find(([words]) => words.split(' ').includes(name.toUpperCase())) ?? [];
  if (listed) return listed.split(' ');
  if (isZone(name)) return [new Intl.DateTimeFormat('en', { timeZone: name }).resolvedOptions().timeZone];
  const city = name
    .slice(name.lastIndexOf('/') + 1)
    .replaceAll(' ', '_')
    .toLowerCase();
  return Intl.supportedValuesOf('timeZone').filter((zone) => zone.toLowerCase().endsWith(`/${city}`));
}

/** Completes "write". */
export const zoneAdvice = (name: string): string | undefined =>
  zonesMeantBy(name)
    .map((zone) => `'${zone}'`)
    .join(' or ') || undefined;
