// Nomad's lists, page by page.
import { ApiAnswer, type ApiRequest } from '../api';
import { compileFilter } from '../filter';
import type { World } from '../world';

interface Listing<T> {
  token(item: T): string;
  /** Its tokens start with the item's `CreateIndex` and a dot. */
  readonly byIndex?: boolean;
  shown?(item: T): boolean;
  filtered?(item: T): unknown;
  stub(item: T): unknown;
}

/** One page of `items`, which are in the order of their tokens. */
export function page<T>(
  world: World,
  { query }: ApiRequest,
  items: readonly T[],
  view: Listing<NoInfer<T>>,
  index = world.store.index,
): ApiAnswer {
  const filter = query.get('filter');
  const test = filter ? compileFilter(filter, world.legacy) : undefined;
  const size = Math.min(
    Number(query.get('per_page')) || Infinity,
    query.has('per_page') ? world.largestPage : Infinity,
  );
  const from = query.get('next_token');
  const asNumbers = view.byIndex && !world.traits.has('comparesTokensAsText');
  const isEarlier = (token: string): boolean =>
    asNumbers && parseInt(token) !== parseInt(from!) ? parseInt(token) < parseInt(from!) : token < from!;
  const headers: Record<string, string> = { 'x-nomad-index': String(index) };
  const stubs: unknown[] = [];
  for (const item of items) {
    // Like Nomad, it compares only until it has found the page's first item.
    if (from && stubs.length === 0 && isEarlier(view.token(item))) continue;
    if (view.shown?.(item) === false) continue;
    const stub = view.stub(item);
    if (test && !test(view.filtered?.(item) ?? stub)) continue;
    if (stubs.length === size) {
      headers['x-nomad-nexttoken'] = view.token(item);
      break;
    }
    stubs.push(stub);
  }
  return new ApiAnswer(200, JSON.stringify(stubs), headers);
}

export const byId = <T extends { id: string }>(items: Iterable<T>): T[] =>
  [...items].sort((a, b) => (a.id < b.id ? -1 : 1));

export const byCreation = <T extends { id: string; createIndex: number }>(items: Iterable<T>): T[] =>
  byId(items).sort((a, b) => a.createIndex - b.createIndex);

export const BY_CREATION = {
  byIndex: true,
  token: ({ createIndex, id }: { id: string; createIndex: number }): string => `${createIndex}.${id}`,
};
