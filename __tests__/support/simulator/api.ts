import type { Actor } from './state';

export interface ApiRequest {
  readonly method: string;
  readonly host: string;
  readonly path: string;
  readonly query: URLSearchParams;
  readonly body: Record<string, unknown>;
  readonly by: Actor;
}

export class ApiAnswer {
  constructor(
    readonly status: number,
    readonly text: string,
    readonly headers: Record<string, string> = {},
  ) {}
}

/** Thrown for a request that hangs. */
export class Silence extends Error {}

/** A method (`WRITE` is PUT or POST), a path whose groups are passed on, and what gives the answer or its JSON. */
export type Route = readonly [
  method: 'GET' | 'WRITE' | 'DELETE',
  path: RegExp,
  handle: (request: ApiRequest, ...captured: string[]) => unknown,
];

export function dispatch(routes: readonly Route[], request: ApiRequest): ApiAnswer {
  const wanted = request.method === 'PUT' || request.method === 'POST' ? 'WRITE' : request.method;
  for (const [method, path, handle] of routes) {
    const match = method === wanted && path.exec(request.path);
    if (!match) continue;
    const result = handle(request, ...match.slice(1).map(decodeURIComponent));
    return result instanceof ApiAnswer
      ? result
      : new ApiAnswer(200, result === undefined ? '' : JSON.stringify(result));
  }
  // Not a 404, which the executor might take for an answer.
  throw new Error(`The simulator has no ${request.method} ${request.path}`);
}
