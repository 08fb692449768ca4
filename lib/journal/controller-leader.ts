import { z, type ZodType } from 'zod';
import type { Items, Variables } from '../clients/variables';
import type { Allowances } from '../model/controller';
import { LEADER_PLACE } from './controller-places';
import { decode } from './formats';

/** What the leading controller tells deploys of itself. */
export interface Leader {
  readonly allows: Allowances;
  /** The names of the runs on its command line. */
  readonly sources: readonly string[];
  /** The address of its page. */
  readonly page?: string;
}
const leaderSchema: ZodType<Leader> = z.object({
  allows: z.object({ localCommands: z.boolean(), env: z.array(z.string()), addresses: z.array(z.string()) }),
  sources: z.array(z.string()),
  page: z
    .url({ protocol: /^http$/ })
    .optional()
    .catch(undefined),
});
export const leaderItems = (leader: Leader): Items => ({ leader: JSON.stringify(leader) });

/** A controller that was killed leaves its variable behind. Twice the lease allows for clocks that differ. */
export async function readLeader(variables: Variables, date: number): Promise<Leader | undefined> {
  const { leader, renewedAt, ms } = (await variables.read(LEADER_PLACE))?.items ?? {};
  const lives = leader !== undefined && date - Number(renewedAt) < 2 * Number(ms);
  return lives ? decode(leaderSchema, leader, LEADER_PLACE.path) : undefined;
}
