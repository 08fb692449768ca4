export const MB = 1024 * 1024;
const ERROR_BYTES = 64 * 1024;

export interface HttpRequest {
  readonly method: 'GET' | 'PUT' | 'POST' | 'DELETE';
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string;
  /** For `send`, the whole exchange. For `stream`, the longest silence. */
  readonly timeoutMs: number;
  readonly signal?: AbortSignal;
  /** How much is read, once unpacked: for `send` of the answer, and for `stream` of one line. @default 1 MB */
  readonly maxBytes?: number;
}

/** Nothing that comes from outside is read beyond this. */
export const bytesAllowed = ({ maxBytes = MB }: HttpRequest, status: number): number =>
  status < 300 ? maxBytes : ERROR_BYTES;

export interface HttpResponse {
  readonly status: number;
  /** Lower-case names. */
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  readonly body: Buffer;
  /** The answer was too long. The body is only its start, or empty if it came compressed. */
  readonly cut?: boolean;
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
  /** A 200 answer as it arrives, in whole lines. Any other status, or too long a line, throws `StreamRefused`. Ends when `request.signal` aborts. */
  stream(request: HttpRequest): AsyncIterable<Buffer>;
  /** Opens a WebSocket, and sends `request.body`. It rejects at the time-out, and when `request.signal` aborts. */
  converse(request: HttpRequest, onMessage: (text: string) => void): Promise<Closing>;
  /** For messages: the proxy that a request to this URL goes through, if any. */
  proxyTo?(url: string): string | undefined;
}
