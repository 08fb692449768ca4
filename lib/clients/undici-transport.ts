import { pipeline, type Readable } from 'node:stream';
import { checkServerIdentity } from 'node:tls';
import { createGunzip } from 'node:zlib';
import { Agent, type Dispatcher } from 'undici';
import { StreamRefused, type HttpRequest, type HttpResponse, type Transport } from './transport';

export interface TlsOptions {
  readonly ca?: string[];
  readonly cert?: string;
  readonly key?: string;
  readonly serverName?: string;
  readonly skipVerify?: boolean;
}

export class UndiciTransport implements Transport {
  private readonly agent: Dispatcher;

  constructor({ ca, cert, key, serverName, skipVerify }: TlsOptions) {
    this.agent = new Agent({
      connect: {
        ca,
        cert,
        key,
        rejectUnauthorized: !skipVerify,
        checkServerIdentity: (host, peer) => checkServerIdentity(serverName ?? host, peer),
        ...(serverName && { servername: serverName }),
      },
    });
  }

  /** By callbacks, since a stream for each small answer costs more than the request itself. */
  send(request: HttpRequest): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let head: Omit<HttpResponse, 'body'>;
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
      request.signal?.addEventListener('abort', cancel);
      this.agent.dispatch(optionsOf(request), {
        onRequestStart: (controller) => (late ? controller.abort(late) : void (exchange = controller)),
        onResponseStart: (_, status, headers) => void (head = { status, headers }),
        onResponseData: (_, chunk) => void chunks.push(chunk),
        onResponseEnd: () => (end(), resolve({ ...head, body: Buffer.concat(chunks) })),
        onResponseError: (_, error) => (end(), reject(error)),
      });
    });
  }

  async *stream(request: HttpRequest): AsyncIterable<string> {
    const { signal, timeoutMs } = request;
    const headers = { ...request.headers, 'accept-encoding': 'gzip' };
    const limits = { signal, headersTimeout: timeoutMs, bodyTimeout: timeoutMs };
    const response = await this.agent.request({ ...optionsOf(request), headers, ...limits });
    // The loop below reports errors; these keep one that comes after it has ended from ending the process.
    const body: Readable =
      response.headers['content-encoding'] === 'gzip'
        ? pipeline(response.body[Symbol.asyncIterator](), createGunzip({ chunkSize: 1024 * 1024 }), () => undefined)
        : response.body.on('error', () => undefined);
    let rest = '';
    for await (const chunk of body.setEncoding('utf8') as AsyncIterable<string>) {
      const end = response.statusCode === 200 ? chunk.lastIndexOf('\n') : -1;
      if (end >= 0) yield rest + chunk.slice(0, end);
      rest = end >= 0 ? chunk.slice(end + 1) : rest + chunk;
    }
    if (response.statusCode !== 200) throw new StreamRefused(response.statusCode, rest);
  }

  close(): Promise<void> {
    return this.agent.destroy();
  }
}

/** The path is taken as it was built, since `URL` would fold a job named ".." into its parent. */
function optionsOf({ url, method, headers, body }: HttpRequest): Dispatcher.DispatchOptions {
  const at = url.indexOf('/', url.indexOf('//') + 2);
  // The caller's own timer covers the whole exchange.
  return { origin: url.slice(0, at), path: url.slice(at), method, headers, body, headersTimeout: 0, bodyTimeout: 0 };
}
