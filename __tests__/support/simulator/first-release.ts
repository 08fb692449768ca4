import { createRequire } from 'node:module';
import type { RawManifest } from './checkers/rules';
import type { Process, Simulation } from './simulation';
import { CONSUL_ADDRESS, NOMAD_ADDRESS } from './world';

/** An `apply` of the first release, whose library `useFirstRelease` has built at `path`. */
export function startFirstRelease(path: string, sim: Simulation, manifest: RawManifest, withConsul = false): Process {
  const old = createRequire(__filename)(path);
  return sim.start(
    manifest.name,
    (services) => {
      const link = services.clock;
      const nomad = new old.Nomad({ address: NOMAD_ADDRESS, transport: link }, link);
      const consul = withConsul ? new old.Consul({ address: CONSUL_ADDRESS, transport: link }, link) : undefined;
      return old.apply({ ...services, nomad, consul }, old.parseManifest(manifest, 'manifest'));
    },
    manifest,
  );
}
