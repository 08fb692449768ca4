// Reads what a wrapper has printed for the executor.

export const RESULT_PREFIX = 'nomad-maintenance result:';

export const BOOT_PREFIX = 'nomad-maintenance boot:';

/** An exit code, `unknown` if the task was cut off, `skipped` if no reboot was needed, or how `when` broke. */
export type WrapperResult = number | 'unknown' | 'skipped' | { readonly when: number };

export function parseResult(stderr: string): WrapperResult | undefined {
  const [, word, when, code] =
    new RegExp(`^${RESULT_PREFIX} (?:(unknown|skipped)|(when )?(\\d+))\\n`, 'm').exec(stderr) ?? [];
  if (word === 'unknown' || word === 'skipped') return word;
  return code === undefined ? undefined : when ? { when: Number(code) } : Number(code);
}

/** The digest of the boot ID that the reboot's wrapper asks to have recorded. */
export function parseBoot(stderr: string): string | undefined {
  return [...stderr.matchAll(new RegExp(`^${BOOT_PREFIX} ([\\d-]+)\\n`, 'gm'))].at(-1)?.[1];
}

/** Takes the result off a line of stdout. It names the allocation, so that no script prints it by chance. */
export function splitResult(line: string, allocationId: string): { text: string; result?: WrapperResult } {
  const at = line.lastIndexOf(`[${allocationId}] ${RESULT_PREFIX} `);
  const result = at < 0 ? undefined : parseResult(`${line.slice(at + allocationId.length + 3)}\n`);
  return result === undefined ? { text: line } : { text: line.slice(0, at), result };
}
