import { pipeline, type Readable } from 'node:stream';
import { createGunzip, gunzipSync } from 'node:zlib';
import { attempt } from 'es-toolkit';
import { WebSocket, type Dispatcher } from 'undici';
import { formatDuration } from '../model/words';
import { Routes, type RouteOptions, type TlsOptions } from './routes';
import {
  bytesAllowed,
  MB,
  StreamRefused,
  type Closing,
  type HttpRequest,
  type HttpResponse,
  type Transport,
} from './transport';

/** It goes on while the reader rests, or a large wave's events would fall seconds behind. */
const UNPACKING = { chunkSize: 1024 * 1024, readableHighWaterMark: 4 * 1024 * 1024 };

type Head = Omit<HttpResponse, 'body'>;

function unpacked(head: Head, bytes: Buffer, limit: number): HttpResponse {
  const cut = bytes.length > limit;
  if (head.headers['content-encoding'] !== 'gzip' || bytes.length === 0)
    return { body: cut ? bytes.subarray(0, limit) : bytes, cut, ...head };
  try {
    if (!cut) return { body: gunzipSync(bytes, { maxOutputLength: limit }), cut, ...head };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_BUFFER_TOO_LARGE') throw error;
  }
  return { body: Buffer.alloc(0), cut: true, ...head };
}

export class UndiciTransport implements Transport {
  private readonly routes: Routes;

  constructor(tls: TlsOptions, options: RouteOptions = {}) {
    this.routes = new Routes(tls, options);
  }

  proxyTo(url: string): string | undefined {
    const { proxy } = this.routes.to(url);
    return proxy && `the proxy ${proxy.address} from ${proxy.from}`;
  }

  /** By callbacks, since a stream for each small answer costs more than the request itself. */
  send(request: HttpRequest): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      if (request.signal?.aborted) throw new Error('it was cancelled');
      const [dispatcher, options] = this.prepare(request);
      const chunks: Buffer[] = [];
      let length = 0;
      let head: Head;
      let exchange: Dispatcher.DispatchController | undefined;
      let late: Error | undefined;
      const giveUp = (why: string): void => {
        end();
        reject((late = new Error(why)));
        exchange?.abort(late);
      };
      const cancel = (): void => giveUp('it was cancelled');
      const timer = setTimeout(giveUp, request.timeoutMs, `no answer in ${request.timeoutMs} ms`);
      const end = (): void => (clearTimeout(timer), request.signal?.removeEventListener('abort', cancel));
      const finish = (): void => {
        end();
        const [error, response] = attempt<HttpResponse, Error>(() =>
          unpacked(head, Buffer.concat(chunks), bytesAllowed(request, head.status)),
        );
        if (response) resolve(response);
        else reject(error);
      };
      request.signal?.addEventListener('abort', cancel);
      dispatcher.dispatch(options, {
        onRequestStart: (controller) => (late ? controller.abort(late) : void (exchange = controller)),
        onResponseStart: (_, status, headers) => void (head = { status, headers }),
        onResponseData: (controller, chunk) => {
          chunks.push(chunk);
          if ((length += chunk.length) <= bytesAllowed(request, head.status)) return;
          finish();
          controller.abort(new Error('it is too long'));
        },
        onResponseEnd: finish,
        onResponseError: (_, error) => (end(), reject(error)),
      });
    });
  }

  async *stream(request: HttpRequest): AsyncIterable<Buffer> {
    const { signal, timeoutMs } = request;
    const limits = { signal, headersTimeout: timeoutMs, bodyTimeout: timeoutMs };
    const [dispatcher, options] = this.prepare(request);
    const response = await dispatcher.request({ ...options, ...limits });
    // The loop below reports errors; these keep one that comes after it has ended from ending the process.
    const body: Readable =
      response.headers['content-encoding'] === 'gzip'
        ? pipeline(response.body[Symbol.asyncIterator](), createGunzip(UNPACKING), () => undefined)
        : response.body.on('error', () => undefined);
    const { statusCode: status } = response;
    const limit = bytesAllowed(request, status);
    let rest: Buffer[] = [];
    let length = 0;
    for await (const chunk of body as AsyncIterable<Buffer>) {
      const end = status === 200 ? chunk.lastIndexOf('\n') : -1;
      if (end >= 0) {
        yield length > 0 ? Buffer.concat([...rest, chunk.subarray(0, end)]) : chunk.subarray(0, end);
        [rest, length] = [[], 0];
      }
      rest.push(chunk.subarray(end + 1));
      if ((length += chunk.length - end - 1) > limit) break;
    }
    if (status !== 200) throw new StreamRefused(status, Buffer.concat(rest).toString('utf8', 0, limit));
    if (length > limit) throw new StreamRefused(status, `a line of more than ${limit / MB} MB`);
  }

  converse(
    { url, headers, body = '', signal, timeoutMs }: HttpRequest,
    onMessage: (text: string) => void,
  ): Promise<Closing> {
    const { dispatcher, origin, path } = this.routes.to(url);
    return new Promise((resolve, reject) => {
      if (signal?.aborted) throw new Error('it was cancelled');
      const socket = new WebSocket(origin + path, { dispatcher, headers });
      const giveUp = (why: string): void => (end(), reject(new Error(why)), socket.close());
      const cancel = (): void => giveUp('it was cancelled');
      const timer = setTimeout(giveUp, timeoutMs, `no answer in ${formatDuration(timeoutMs)}`);
      const end = (): void => (clearTimeout(timer), signal?.removeEventListener('abort', cancel));
      signal?.addEventListener('abort', cancel);
      socket.onopen = (): void => socket.send(body);
      socket.onmessage = ({ data }): void => onMessage(String(data));
      socket.onclose = ({ code, reason }): void => (end(), resolve({ code, reason }));
    });
  }

  close(): Promise<void> {
    return this.routes.close();
  }

  private prepare({ url, method, headers, body }: HttpRequest): [Dispatcher, Dispatcher.DispatchOptions] {
    const { dispatcher, origin, path } = this.routes.to(url);
    // The caller's own timer covers the whole exchange.
    return [dispatcher, { origin, path, method, headers: { ...headers }, body, headersTimeout: 0, bodyTimeout: 0 }];
  }
}
