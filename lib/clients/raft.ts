// What Nomad and Consul both say about their servers, at the same paths.
import { z } from 'zod';
import { hostInUrl, ignoring, type ApiError, type Http } from './http';
import type { HttpResponse } from './transport';

export interface RaftState {
  /** Addresses with their ports. */
  readonly peers: readonly string[];
  readonly leader: string;
  /** By address. Absent if the token may not read it. */
  readonly autopilot?: ReadonlyMap<string, { readonly Healthy: boolean; readonly Voter: boolean }>;
}

/** A server, as the gossip pool or the catalog has it. */
export interface Member {
  readonly name: string;
  readonly host: string;
  readonly port: string;
  readonly alive: boolean;
  readonly region?: string;
}

const autopilotReply = z.object({
  Servers: z.array(z.object({ Address: z.string(), Healthy: z.boolean(), Voter: z.boolean() })).nullish(),
});

/** Autopilot answers 429 when a server is not healthy, and so does a rate limiter. */
const tellsOfSickServer = ({ status, body }: HttpResponse): boolean => status === 429 && body.includes('"Servers"');

export const addressOf = ({ host, port }: Member): string => `${hostInUrl(host)}:${port}`;

export class Raft {
  private autopilotDenied = false;

  constructor(private readonly http: Http) {}

  async read(): Promise<RaftState> {
    const [peers, leader, autopilot] = await Promise.all([
      this.http.json({ path: '/v1/status/peers' }, z.array(z.string()).nullable()),
      this.http.json({ path: '/v1/status/leader' }, z.string()),
      this.readAutopilot(),
    ]);
    return { peers: peers ?? [], leader, autopilot };
  }

  private async readAutopilot(): Promise<RaftState['autopilot']> {
    if (this.autopilotDenied) return undefined;
    const call = { path: '/v1/operator/autopilot/health', alsoGood: tellsOfSickServer };
    const lasts = (error: ApiError): boolean => ((this.autopilotDenied = error.denied), !error.transient);
    const reply = await this.http.json(call, autopilotReply).catch(ignoring(lasts));
    return reply && new Map((reply.Servers ?? []).map((server) => [server.Address, server]));
  }
}
