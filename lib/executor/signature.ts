import { Probes } from '../clients/probes';
import type { Signature } from '../model/who';
import { clip } from '../model/words';
import type { Services } from './services';

export async function signatureOf({
  nomad,
  clock,
  who,
}: Pick<Services, 'nomad' | 'clock' | 'who'>): Promise<Signature> {
  if (who.controller) return { by: who, at: clock.date() };
  const { name } = await new Probes(nomad.http).token();
  return { by: { ...who, token: name && clip(name, 80) }, at: clock.date() };
}
