// A page that stays current gives an ID to all that can be opened, so that it is known again wherever it has moved.
import { createContext } from 'preact';
import { useContext } from 'preact/hooks';

export interface Scope {
  /** Stands for one run. */
  readonly prefix: string;
  /** The IDs of what the reader has open. */
  readonly opened: ReadonlySet<string>;
}

/** A saved page has none. */
export const LiveScope = createContext<Scope | undefined>(undefined);

export function useIds(): (name: string | undefined) => string | undefined {
  const scope = useContext(LiveScope);
  return (name) => (scope && name !== undefined ? `${scope.prefix}-${name}` : undefined);
}
