// What depends on the kind of a manifest.
import type { MaintenanceManifest, Manifest } from './manifest';
import type { Schedule } from './schedule';

export const isRelease = (manifest: Manifest): boolean => manifest.kind === 'drain' && manifest.state === 'released';

/** Returning nodes takes a moment, and needs no controller. */
export const isHandedOver = (manifest: Manifest): boolean => manifest.runBy === 'controller' && !isRelease(manifest);

/** For an undo, the run that it takes back. */
export const undoneBy = (manifest: Manifest): MaintenanceManifest | undefined =>
  manifest.kind === 'maintenance' && manifest.undoes
    ? { ...manifest, ...manifest.undoes, state: undefined, undoes: undefined }
    : undefined;

export const scheduleOf = (manifest: Manifest): Schedule | undefined =>
  manifest.kind === 'maintenance' ? manifest.schedule : undefined;

/** What a plan or a report is about. */
export const subjectOf = (manifest: Manifest): { revision?: string; undo?: boolean } => ({
  revision: revisionOf(manifest),
  undo: undoneBy(manifest) && true,
});

export const revisionOf = (manifest: Manifest): string | undefined =>
  manifest.kind === 'maintenance' ? manifest.revision : undefined;
