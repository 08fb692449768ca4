// Manifests that a deploy does not simply carry out.
import type { Manifest } from './manifest';

export const isRelease = (manifest: Manifest): boolean => manifest.kind === 'drain' && manifest.state === 'released';

/** Returning nodes takes a moment, and needs no controller. */
export const isHandedOver = (manifest: Manifest): boolean => manifest.runBy === 'controller' && !isRelease(manifest);
