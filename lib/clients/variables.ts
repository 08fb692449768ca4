import { z } from 'zod';
import { type Call, type Http, ignoring, ignoringNotFound } from './http';
import type { Patience } from './patience';

export type Items = Readonly<Record<string, string>>;

export interface Variable {
  readonly items: Items;
  readonly index: number;
}

/** Where a variable is. Paths hold only letters, digits and `-_~/`, so they need no escaping. */
export interface Place {
  readonly namespace: string;
  readonly path: string;
}

type Manner = Pick<Call, 'fenced' | 'once' | 'urgent' | 'timeoutMs'>;

const written = z.object({ ModifyIndex: z.number() });
const variable = written.extend({ Items: z.record(z.string(), z.string()) });
const listing = z.array(written.extend({ Path: z.string() })).nullable();
const ignoringConflict = ignoring((error) => error.status === 409);

export class Variables {
  constructor(private readonly http: Http) {}

  get patience(): Patience {
    return this.http.patience;
  }

  /** The index of each variable under a prefix. A token that may not list them gets none, and no error. */
  async list({ namespace, path }: Place): Promise<Map<string, number>> {
    const entries = await this.http.json({ path: '/v1/vars', query: { namespace, prefix: path } }, listing);
    return new Map((entries ?? []).map((entry) => [entry.Path, entry.ModifyIndex]));
  }

  async read(place: Place, manner: Manner = {}): Promise<Variable | undefined> {
    const reply = await this.http.json({ ...at(place), ...manner }, variable).catch(ignoringNotFound);
    return reply && { items: reply.Items, index: reply.ModifyIndex };
  }

  /** Gives the new index, or `undefined` if the variable was not at index `cas` (0: absent). */
  async write(place: Place, Items: Items, cas?: number, manner: Manner = {}): Promise<number | undefined> {
    const call: Call = { ...at(place, cas), method: 'PUT', body: { Items }, fenced: true, ...manner };
    return (await this.http.json(call, written).catch(ignoringConflict))?.ModifyIndex;
  }

  async remove(place: Place, cas?: number, manner: Manner = {}): Promise<void> {
    await this.http.send({ ...at(place, cas), method: 'DELETE', fenced: true, ...manner }).catch(ignoringConflict);
  }
}

const at = ({ namespace, path }: Place, cas?: number): Call => ({ path: `/v1/var/${path}`, query: { namespace, cas } });
