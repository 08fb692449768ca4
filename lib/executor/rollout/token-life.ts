// A run that outlived its token could not even clean up, so it pauses before that.
import { Probes } from '../../clients/probes';
import { Pause } from '../../model/finding';
import type { Pausing } from '../../planner/pauses';
import type { RunKit } from '../kit';

export const TOKEN_EXPIRES: Pausing = {
  reason: 'the Nomad token is about to expire',
  remedy: 'run the same command again with a new token',
};
const CLEAN_UP_MS = 60_000;
const POLL_MS = 1000;

export class TokenLife {
  /** By the wall clock: when the run stops, which leaves time to clean up. */
  stopAt = Infinity;
  private expiresAt = Infinity;

  constructor(private readonly use: RunKit) {}

  async start(): Promise<void> {
    await this.read();
    if (this.expiresAt !== Infinity) this.watch().catch(this.use.waits.stop);
  }

  /** Takes up a new token, if its file has one. */
  async renew(): Promise<void> {
    if (this.expiresAt !== Infinity && this.use.nomad.http.renewToken()) await this.read();
  }

  private async read(): Promise<void> {
    const { nomad, clock } = this.use;
    this.expiresAt = (await new Probes(nomad.http).token()).expiresAt;
    this.stopAt = this.expiresAt - Math.min(CLEAN_UP_MS, (this.expiresAt - clock.date()) / 4);
  }

  private async watch(): Promise<void> {
    const { terms, nomad, clock, waits } = this.use;
    const { signal } = waits;
    while (!signal.aborted) {
      await clock.sleep(POLL_MS, signal);
      if (signal.aborted || clock.date() < this.stopAt) continue;
      const { expiresAt } = this;
      nomad.http.renewToken();
      const { expiresAt: next } = await new Probes(nomad.http).token();
      if (next <= expiresAt) throw new Pause(terms.name, TOKEN_EXPIRES.reason, TOKEN_EXPIRES.remedy);
      await this.read();
    }
  }
}
