// Puts dist/cli.js into a copy of this Node. That makes dist/nomad-maintenance, which runs where there is no Node.
import { createHash } from 'node:crypto';
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';

const NAME = 'nomad-maintenance';
const root = join(__dirname, '..');
const dist = join(root, 'dist');

/** Node looks for this text in itself to learn whether it holds a program. */
const FUSE = 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2';
const USE_OFFICIAL = 'Build it with an official release of Node, from nodejs.org or a version manager such as nvm.';

function checkPortable(): void {
  if (process.platform !== 'linux') throw new Error('The binary can be built only on Linux, and for Linux.');
  const shared = Object.entries(process.config.variables).flatMap(([key, value]) =>
    /^node_shared(_|$)/.test(key) && value === true ? [key.slice('node_shared_'.length) || 'libnode'] : [],
  );
  if (shared.length === 0) return;
  throw new Error(
    `${process.execPath} was built against shared libraries (${shared.join(', ')}), ` +
      `so a binary made from it would not run on other machines. ${USE_OFFICIAL}`,
  );
}

/** Where Node's archives and its Debian packages have it. */
function nodeLicence(): string {
  const places = ['LICENSE', 'share/doc/nodejs/copyright'].map((file) => join(process.execPath, '../..', file));
  const file = places.find((place) => existsSync(place));
  if (!file)
    throw new Error(`Node's licence must go with the binary, but is not in ${places.join(' or ')}. ${USE_OFFICIAL}`);
  return `Node.js ${process.version}\n\n${readFileSync(file, 'utf8')}`;
}

async function writeBinary(file: string): Promise<void> {
  const [config, blob] = [`${file}.json`, `${file}.blob`];
  // No code cache: Node rejects it with a warning under other V8 flags, such as a memory limit in NODE_OPTIONS.
  writeFileSync(config, JSON.stringify({ main: 'cli.js', output: blob, disableExperimentalSEAWarning: true }));
  await execa(process.execPath, ['--experimental-sea-config', config], { cwd: dist });
  copyFileSync(process.execPath, file);
  chmodSync(file, 0o755);
  await execa('postject', [file, 'NODE_SEA_BLOB', blob, '--sentinel-fuse', FUSE], { preferLocal: true, cwd: root });
  await execa(file, ['--version'], { extendEnv: false, env: {} });
}

async function main(): Promise<void> {
  checkPortable();
  const licences = `${nodeLicence()}\n\n${readFileSync(join(dist, 'cli.licences.txt'), 'utf8')}`;
  // Put in place in one step, since a command may start from it at any moment.
  const drafts = mkdtempSync(join(dist, '.binary-'));
  try {
    const draft = join(drafts, NAME);
    await writeBinary(draft);
    const checksum = createHash('sha256').update(readFileSync(draft)).digest('hex');
    writeFileSync(join(dist, `${NAME}.licences.txt`), licences);
    writeFileSync(join(dist, `${NAME}.sha256`), `${checksum}  ${NAME}\n`);
    renameSync(draft, join(dist, NAME));
  } finally {
    rmSync(drafts, { recursive: true });
  }
  console.log(`Wrote dist/${NAME} for linux-${process.arch}, with ${NAME}.sha256 and ${NAME}.licences.txt`);
}

main().catch((error: unknown) => {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
});
