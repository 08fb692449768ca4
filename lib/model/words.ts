export function count(n: number, noun: string, plural = `${noun}s`): string {
  return `${n} ${n === 1 ? noun : plural}`;
}

/** `a, b, c and 7 more`. */
export function some(items: readonly string[], most = 5): string {
  const shown = items.slice(0, most).join(', ');
  return items.length > most ? `${shown} and ${items.length - most} more` : shown;
}

export function names(nodes: readonly { readonly name: string }[], most?: number): string {
  return some(
    nodes.map((node) => node.name),
    most,
  );
}

export function clip(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 3)}...` : text;
}

/** A duration as Nomad writes it, to the second: `1h30m`, `45s`. */
export function formatDuration(ms: number): string {
  if (!Number.isFinite(ms)) return 'no limit';
  if (ms > 0 && ms < 1000) return `${Math.round(ms)}ms`;
  const seconds = Math.round(ms / 1000);
  const parts: [number, string][] = [
    [Math.floor(seconds / 3600), 'h'],
    [Math.floor(seconds / 60) % 60, 'm'],
    [seconds % 60, 's'],
  ];
  return parts.map(([n, unit]) => (n > 0 ? `${n}${unit}` : '')).join('') || '0s';
}

/** For an estimate, which is good to two figures at best. */
export function roughly(ms: number): string {
  const unit = ms < 120_000 ? 1000 : ms < 7_200_000 ? 60_000 : ms < 36_000_000 ? 600_000 : 3_600_000;
  return formatDuration(Math.max(1, Math.round(ms / unit)) * unit);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** `2026-12-05T22:00:00Z`. */
export const formatTime = (ms: number): string =>
  Number.isNaN(new Date(ms).getTime()) ? 'an unknown time' : new Date(ms).toISOString().replace(/\.\d+Z$/, 'Z');

/** Completes "run X, ". */
export const adviceToGoOn = (runBy: string | undefined): string =>
  runBy === 'controller' ? 'and the controller goes on' : 'then the same apply or deploy again';

/** Blank where it is not known. */
export const yesOrNo = (fact: boolean | undefined): string => (fact === undefined ? '' : fact ? 'yes' : 'no');

/** `04:07`, or `1:04:07`. */
export function stopwatch(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const two = (n: number): string => String(n % 60).padStart(2, '0');
  const hours = Math.floor(seconds / 3600);
  return `${hours > 0 ? `${hours}:` : ''}${two(Math.floor(seconds / 60))}:${two(seconds)}`;
}

export const capitalized = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1);
