import { isRelease } from '../../manifest/kinds';
import type { Manifest } from '../../manifest/manifest';
import type { Review } from '../../model/plan';
import type { Actor } from '../../model/progress';
import type { Situation } from '../../planner/situation';
import { specOf } from '../run-spec';
import type { Services } from '../services';
import { isIdle } from './idle';
import { partsFor } from './parts';
import { preflightFor } from './preflight-parts';
import { releasable } from './releasable';

export interface Outlook {
  /** It knows the nodes and the journal, and nothing of the work on the nodes. */
  readonly situation: Situation;
  /** An apply would change nothing. */
  readonly idle: boolean;
  readonly actor?: Actor;
}

/** How a run stands, in a few requests. It writes nothing. */
export async function outlook(services: Services, manifest: Manifest, review?: Review): Promise<Outlook> {
  const parts = partsFor(services, manifest.name);
  const preflight = preflightFor(services, parts, specOf(manifest, { review }));
  await parts.view.loadNodes();
  await preflight.reader.readNodes();
  const idle = isRelease(manifest) ? releasable(parts.records).length === 0 : await isIdle(services, parts, preflight);
  return { situation: preflight.reader.current(), idle, actor: parts.records.actor };
}
