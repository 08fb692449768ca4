import type { Problem } from '../model/finding';
import { badFile } from './files';

export const MAX_NESTING = 32;
export const TOO_DEEP = `is nested more than ${MAX_NESTING} levels deep`;
export const tooDeep = (where: string): Problem => badFile(where, TOO_DEEP, 'flatten it');

export function checkNesting(value: unknown, where: string, depth = 0): void {
  if (typeof value !== 'object' || value === null) return;
  if (depth > MAX_NESTING) throw tooDeep(where);
  for (const item of Object.values(value)) checkNesting(item, where, depth + 1);
}
