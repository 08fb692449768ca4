// What one event stream is told.
import type { World } from '../world';

interface Line {
  readonly Events: readonly { readonly Namespace?: string }[];
}

/** Sends the backlog from `index`, and then every change. Gives the function that ends it. */
export function subscribe({ store, traits }: World, index: number, send: (line: string) => void): () => void {
  const namespaces = new Set(store.namespaces);
  const tell = (line: string): void => {
    if (!traits.has('fixesStreamNamespaces') || namespaces.size === store.namespaces.size) return send(line);
    const entry = JSON.parse(line) as Line;
    const Events = entry.Events.filter(({ Namespace }) => !Namespace || namespaces.has(Namespace));
    if (Events.length > 0) send(JSON.stringify({ ...entry, Events }));
  };
  for (const line of store.backlog(index)) tell(line);
  store.subscribers.add(tell);
  return () => void store.subscribers.delete(tell);
}
