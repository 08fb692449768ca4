import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Manifest } from '../manifest/manifest';
import { readManifest } from '../manifest/manifest-file';
import { didYouMean } from '../manifest/validate';
import { hideValuesOf } from '../model/secrets';
import { some } from '../model/words';
import { badInput } from '../model/finding';
import type { Target } from './invocation';
import { runsIn, type SourceRun } from './terraform/outdir';

export type Resolved = SourceRun & { readonly manifest: Manifest };

export const targetOf = ({ manifest, baseDir }: Resolved): Target => ({
  cluster: manifest.cluster,
  baseDir,
  needsConsul: manifest.policy.consulMaintenance,
});

export function isFolder(source: string): boolean {
  try {
    return statSync(source).isDirectory();
  } catch {
    // Reading it as a file says what is wrong.
    return false;
  }
}

/** The runs of a manifest or a cdktf.out folder: the one called `name`, or else all. */
export function runsOfSource(source: string, name?: string): SourceRun[] {
  const runs: SourceRun[] = isFolder(source) ? runsIn(source) : [runInFile(source)];
  if (runs.length === 0) {
    throw badInput(source, `${source} holds no Maintenance or NodeDrain`, 'run `cdktf synth`, or give a manifest');
  }
  for (const { manifest } of runs) if (manifest) hideValuesOf(manifest);
  const picked = runs.filter((run) => name === undefined || run.name === name);
  if (picked.length > 0) return picked;
  const known = runs.map((run) => run.name);
  const meant = didYouMean(name ?? '', known);
  throw badInput(
    source,
    `${source} has no run named ${name}`,
    meant ? `did you mean ${meant}?` : `it has ${some(known, 20)}`,
  );
}

/** The one run that a command is to act on. */
export function runOf(source: string, name?: string, howToPick = 'pick one with --name'): Resolved {
  const runs = runsOfSource(source, name);
  const [run] = runs;
  if (!run || runs.length > 1) {
    const known = runs.map((each) => each.name);
    const remedy = name === undefined ? howToPick : "give one stack's folder";
    throw badInput(source, `${source} has ${known.length} runs: ${some(known, 20)}`, remedy);
  }
  const { manifest } = run;
  if (!manifest) throw badInput(run.name, `${run.name} ${unresolvedIn(run)}`, 'use `cdktf diff` and `cdktf deploy`');
  if (name === undefined && waitsForDestroy(source, manifest)) {
    const message = `${run.name} drains only when Terraform destroys it`;
    throw badInput(run.name, message, `to take it now all the same, ${howToPick}`);
  }
  return { ...run, manifest };
}

export const waitsForDestroy = (source: string, manifest: Manifest): boolean =>
  manifest.kind === 'drain' && manifest.drainOn === 'destroy' && isFolder(source);

export const unresolvedIn = (run: SourceRun): string =>
  `needs values that only Terraform can resolve: ${some(run.unresolved, 10)}`;

function runInFile(file: string): SourceRun {
  const manifest = readManifest(file);
  return { name: manifest.name, manifest, unresolved: [], baseDir: dirname(file) };
}

/** For the commands that go by a run's name, and need no SOURCE. */
export function namedTarget(source: string | undefined, name?: string): Target & { manifest?: Manifest } {
  if (source === undefined) return { cluster: {} };
  const run = runOf(source, name, "give the run's NAME");
  return { ...targetOf(run), manifest: run.manifest };
}
