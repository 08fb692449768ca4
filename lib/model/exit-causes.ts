export const SIGKILL_CODE = 137;

/** `127 (a program was not found)`. `memoryProp` is where the task's memory is set, if it has a limit. */
export function withCause(exitCode: number, memoryProp?: string): string {
  const causes: Readonly<Partial<Record<number, string>>> = {
    126: 'a program cannot be run',
    127: 'a program was not found',
    ...(memoryProp && { [SIGKILL_CODE]: `it was killed, most often for using too much memory; raise ${memoryProp}` }),
  };
  const cause =
    causes[exitCode] ?? (exitCode > 128 && exitCode < 160 ? `it was ended by signal ${exitCode - 128}` : '');
  return `${exitCode}${cause && ` (${cause})`}`;
}
