import { z } from 'zod';
import { ignoring, ignoringNotFound, type Call, type Http } from './http';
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

type CallOptions = Pick<Call, 'fenced' | 'once' | 'skipsQueue' | 'timeoutMs'>;

const written = z.object({ ModifyIndex: z.number() });
const variable = written.extend({ Items: z.record(z.string(), z.string()) });
const listing = z.array(written.extend({ Path: z.string() })).nullable();
const ignoringConflict = ignoring((error) => error.status === 409);

/** Of all its keys and values together. */
export const MAX_VARIABLE_BYTES = 65_536;

export const bytesIn = (items: Items): number => Buffer.byteLength(Object.entries(items).flat().join(''));

export class Variables {
  constructor(private readonly http: Http) {}

  get patience(): Patience {
    return this.http.patience;
  }

  /** The index of each variable under a prefix. A token that may not list them gets none, and no error. */
  async list({ namespace, path }: Place): Promise<Map<string, number>> {
    return byPath(await this.http.json({ path: '/v1/vars', query: { namespace, prefix: path } }, listing));
  }

  /** Like `list`, but Nomad answers only when one of them has changed since `index`, or after `ms`. */
  async awaitChange(
    { namespace, path }: Place,
    { index, ms, signal }: { index: number; ms: number; signal: AbortSignal },
  ): Promise<{ index: number; variables: Map<string, number> }> {
    const query = { namespace, prefix: path, index, wait: `${Math.ceil(ms)}ms` };
    const call = { path: '/v1/vars', query, signal, once: true, timeoutMs: ms * 2 + 10_000 };
    const { body, headers } = await this.http.send(call);
    return {
      index: Number(headers['x-nomad-index'] ?? 0),
      variables: byPath(this.http.decode(call, body.toString(), listing)),
    };
  }

  async read(place: Place, options: CallOptions = {}): Promise<Variable | undefined> {
    const reply = await this.http.json({ ...at(place), ...options }, variable).catch(ignoringNotFound);
    return reply && { items: reply.Items, index: reply.ModifyIndex };
  }

  /** Gives the new index, or `undefined` if the variable was not at index `cas` (0: absent). */
  async write(place: Place, Items: Items, cas?: number, options: CallOptions = {}): Promise<number | undefined> {
    const call: Call = { method: 'PUT', ...at(place, cas), body: { Items }, fenced: true, ...options };
    return (await this.http.json(call, written).catch(ignoringConflict))?.ModifyIndex;
  }

  async remove(place: Place, cas?: number, options: CallOptions = {}): Promise<void> {
    await this.http.send({ method: 'DELETE', ...at(place, cas), fenced: true, ...options }).catch(ignoringConflict);
  }
}

const byPath = (entries: z.output<typeof listing>): Map<string, number> =>
  new Map((entries ?? []).map((entry) => [entry.Path, entry.ModifyIndex]));

const at = ({ namespace, path }: Place, cas?: number): Call => ({ path: `/v1/var/${path}`, query: { namespace, cas } });
