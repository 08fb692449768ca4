import { accessSync, constants, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { messageOf } from '../model/words';
import { badInput } from '../model/finding';

/** Fails before a run, not after it, if a file cannot be written or would replace another that the command uses. */
export function checkOutputs(outputs: readonly string[], inputs: readonly string[] = []): void {
  const taken = inputs.map(identityOf);
  for (const file of outputs) {
    try {
      const stats = statSync(file, { throwIfNoEntry: false });
      if (stats?.isDirectory() || file === '') throw new Error('it is a folder');
      accessSync(stats ? file : dirname(file), constants.W_OK);
      if (stats && !stats.isFile()) continue;
    } catch (error) {
      throw badInput(file, `${file} cannot be written: ${messageOf(error)}`, 'give a file in a folder that exists');
    }
    if (taken.includes(identityOf(file))) {
      throw badInput(file, `${file} would be overwritten, but this command also uses it`, 'choose another file');
    }
    taken.push(identityOf(file));
  }
}

function identityOf(file: string): string {
  const stats = statSync(file, { throwIfNoEntry: false, bigint: true });
  return stats ? `${stats.dev}:${stats.ino}` : resolve(file);
}
