import type { Finding } from '../model/finding';
import type { FindingCode } from '../model/finding-codes';
import { firstOf, toned, type Line } from './lines';

/** `stop` is what a refusal means where it is shown: refused, blocked, halted or error. */
export const labelOf = (finding: Finding, stop: string): string =>
  finding.severity === 'refusal' ? stop : finding.severity;

const DELAYS: readonly FindingCode[] = ['window-closed', 'blackout', 'approval', 'paused', 'waits-for-capacity'];

/** A note that says when the run will stand still. Other notes are folded away or come last, but not these. */
export const isDelay = ({ severity, code }: Finding): boolean => severity === 'note' && DELAYS.includes(code);

/** Each is one line or more. */
export const detailsOf = ({ details = [], output = [] }: Finding): string[] => [
  ...details,
  ...output.map((line) => `| ${line}`),
];

export function findingLines(finding: Finding, stop: string): Line[] {
  const tone = ({ refusal: 'bad', warning: 'caution', note: undefined } as const)[finding.severity];
  const [message, ...continued] = finding.message.split('\n');
  const details = [...continued, ...detailsOf(finding).flatMap((detail) => detail.split('\n'))];
  return [
    toned(tone, `${labelOf(finding, stop)}: ${message}`),
    ...firstOf(
      details,
      30,
      (detail) => `  ${detail}`,
      (left) => `  and ${left} more lines`,
    ),
    ...(finding.remedy ? [`  ${finding.remedy}`] : []),
  ];
}

const SEVERITIES: readonly Finding['severity'][] = ['refusal', 'warning', 'note'];

/** Worst first, and with the codes taking turns, so that a thousand of one kind cannot hide the only one of another. */
export function mostTelling(findings: readonly Finding[], most: number): Finding[] {
  const seen = new Map<string, number>();
  const ranked = findings.map((finding, index) => {
    const turn = seen.get(finding.code) ?? 0;
    seen.set(finding.code, turn + 1);
    return { finding, index, turn, rank: SEVERITIES.indexOf(finding.severity) };
  });
  return ranked
    .sort((a, b) => a.rank - b.rank || a.turn - b.turn)
    .slice(0, most)
    .sort((a, b) => a.rank - b.rank || a.index - b.index)
    .map(({ finding }) => finding);
}

export function findingList(findings: readonly Finding[], stop: string, most = 20): Line[] {
  const lines = mostTelling(findings, most).flatMap((finding) => findingLines(finding, stop));
  return findings.length > most
    ? [...lines, `and ${findings.length - most} more; the JSON format has them all`]
    : lines;
}
