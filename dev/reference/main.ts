// `npm run reference`: run it after changing a prop or its comment.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT_ROOT } from '../toolchain';
import { referenceFiles } from './files';

for (const [file, text] of Object.entries(referenceFiles())) writeFileSync(join(PROJECT_ROOT, file), text);
