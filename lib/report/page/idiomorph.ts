// dev/bundle.ts puts the text itself in this file's place.
import { readFileSync } from 'node:fs';

export const IDIOMORPH = readFileSync(require.resolve('idiomorph/dist/idiomorph.min.js'), 'utf8');
