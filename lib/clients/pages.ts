// Nomad's lists, page by page.
import { z } from 'zod';
import type { Clock } from '../model/clock';
import type { Call, Http, Query } from './http';
import type { Reply } from './replies';
import type { HttpResponse } from './transport';

const PAGE_SIZE = 2000;

export interface List<F, T> {
  readonly path: string;
  readonly query: Query;
  readonly reply: Reply<F, T>;
}

/**
 * Gives each item once. A page must start with the item that its token names. Up to 1.10.1 Nomad compares tokens as
 * text, so `950.…` follows `102000.…`, and a page may start too early or too late. The list is then read in one piece.
 *
 * Only the first item of each page is checked, and the next page is fetched while this one is read.
 */
export async function forEachListed<F extends { ID: string }, T>(
  http: Http,
  clock: Clock,
  { path, query, reply: { fields, read } }: List<F, T>,
  take: (item: T) => void,
): Promise<void> {
  const whole: Call = { path, query };
  const schema = z.union([z.tuple([fields], z.custom<F>()), z.tuple([]), z.null()]);
  const itemsIn = ({ body }: HttpResponse): readonly F[] => http.decode(whole, body.toString(), schema) ?? [];
  const page = (token?: string): Promise<HttpResponse> =>
    http.send({ path, query: { ...query, per_page: PAGE_SIZE, next_token: token } });
  const seen = new Set<string>();
  const takeNew = (items: readonly F[]): void => {
    for (const item of items) if (seen.size < seen.add(item.ID).size) take(read(item));
  };

  let token: string | undefined;
  for (let next: Promise<HttpResponse> | undefined = page(); next;) {
    const response: HttpResponse = await next;
    const nextToken = response.headers['x-nomad-nexttoken']?.toString();
    next = nextToken ? page(nextToken) : undefined;
    next?.catch(() => undefined);
    // Lets that request leave before the long decoding.
    if (next) await clock.sleep(0);
    const items = itemsIn(response);
    const first = items[0]?.ID;
    const isInPlace = !token || (first !== undefined && !seen.has(first) && `.${token}`.endsWith(`.${first}`));
    if (!isInPlace) return takeNew(itemsIn(await http.send(whole)));
    takeNew(items);
    token = nextToken;
  }
}
