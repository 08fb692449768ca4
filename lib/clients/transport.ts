export interface HttpRequest {
  readonly method: 'GET' | 'PUT' | 'POST' | 'DELETE';
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string;
  /** For `send`, the whole exchange. For `stream`, the longest silence. */
  readonly timeoutMs: number;
  readonly signal?: AbortSignal;
}

export interface HttpResponse {
  readonly status: number;
  /** Lower-case names. */
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  readonly body: Buffer;
}

export class StreamRefused extends Error {
  constructor(
    readonly status: number,
    text: string,
  ) {
    super(text);
  }
}

/** How a WebSocket was closed. */
export interface Closing {
  readonly code: number;
  readonly reason: string;
}

/** One exchange, with no retries and no redirects. It rejects if no answer came: the request may have applied. */
export interface Transport {
  send(request: HttpRequest): Promise<HttpResponse>;
  /** A 200 answer as it arrives, in whole lines. Any other status throws `StreamRefused`. Ends when `request.signal` aborts. */
  stream(request: HttpRequest): AsyncIterable<Buffer>;
  /** Opens a WebSocket, and sends `request.body`. It rejects at the time-out, and when `request.signal` aborts. */
  converse(request: HttpRequest, onMessage: (text: string) => void): Promise<Closing>;
  /** For messages: the proxy that a request to this URL goes through, if any. */
  proxyTo?(url: string): string | undefined;
}
