import { createRequire } from 'node:module';
import type { RawManifest } from './checkers/rules';
import type { Process, Simulation } from './simulation';
import { CONSUL_ADDRESS, NOMAD_ADDRESS } from './world';

/** A command of an earlier release, whose library `useRelease` has built at `path`. */
export function startEarlier(
  path: string,
  sim: Simulation,
  manifest: RawManifest,
  withConsul = false,
  command: 'apply' | 'abort' | 'pause' = 'apply',
): Process {
  const old = createRequire(__filename)(path);
  return sim.start(
    manifest.name,
    (services) => {
      const link = services.clock;
      const nomad = new old.Nomad({ address: NOMAD_ADDRESS, transport: link }, link);
      const consul = withConsul ? new old.Consul({ address: CONSUL_ADDRESS, transport: link }, link) : undefined;
      const subject = command === 'apply' ? old.parseManifest(manifest, 'manifest') : manifest.name;
      return old[command]({ ...services, nomad, consul }, subject);
    },
    command === 'apply' ? manifest : undefined,
  );
}
