import { setFlagsFromString } from 'node:v8';
import { handOver } from '../executor/operations/hand-over';
import type { ApplyOptions } from '../executor/terms';
import type { Services } from '../executor/services';
import { isHandedOver } from '../manifest/kinds';
import type { Manifest } from '../manifest/manifest';
import type { RunReport } from '../model/events';
import { withLiveView } from './live-view';
import { applyAndNotify, type NotifyOptions } from './notify';

/** What an apply or a deploy does: it carries the run out, or stores it for the controller. */
export const deploy = (services: Services, manifest: Manifest, options: ApplyOptions): Promise<RunReport> =>
  (isHandedOver(manifest) ? handOver : carryOut)(services, manifest, options);

/** An apply that people elsewhere can follow. Drains out of turn share a name and a moment, so they have no view. */
export function carryOut(services: Services, manifest: Manifest, options: NotifyOptions): Promise<RunReport> {
  // V8 would let a run's heap grow to four times what is alive, which for a large fleet is most of a gigabyte.
  setFlagsFromString('--heap-growing-percent=55');
  const run = (each: Services): Promise<RunReport> => applyAndNotify(each, manifest, options);
  return options.outOfTurn || options.detach ? run(services) : withLiveView(services, manifest.name, run);
}
