// How a request gets to its server: directly, through a proxy, or over a Unix socket.
import { checkServerIdentity } from 'node:tls';
import { Agent, ProxyAgent, type buildConnector, type Dispatcher } from 'undici';

export interface TlsOptions {
  readonly ca?: string[];
  readonly cert?: string;
  readonly key?: string;
  readonly serverName?: string;
  readonly skipVerify?: boolean;
}

export interface Proxy {
  /** With no credentials in it, so that it may be shown. */
  readonly address: string;
  readonly username: string;
  readonly password: string;
  /** The variable that names it. */
  readonly from: string;
}

export interface RouteOptions {
  /** A `unix://` address. A URL that starts with it goes to that socket. */
  readonly socket?: string;
  /** Throws a Problem if the proxy for this origin is unusable. */
  readonly proxyFor?: (origin: URL) => Proxy | undefined;
}

interface Route {
  readonly dispatcher: Dispatcher;
  readonly origin: string;
  readonly proxy?: Proxy;
}

export const UNIX = 'unix://';
/** The host that `nomad` names on a socket. */
const SOCKET_ORIGIN = 'http://127.0.0.1';

export const basicCredentials = (username: string, password: string): string =>
  Buffer.from(`${username}:${password}`).toString('base64');

export class Routes {
  private readonly byAddress = new Map<string, Route>();
  private readonly tls: buildConnector.BuildOptions;
  private readonly direct: Dispatcher;

  constructor(
    { ca, cert, key, serverName, skipVerify }: TlsOptions,
    private readonly options: RouteOptions,
  ) {
    this.tls = {
      ca,
      cert,
      key,
      rejectUnauthorized: !skipVerify,
      checkServerIdentity: (host, peer) => checkServerIdentity(serverName ?? host, peer),
      ...(serverName && { servername: serverName }),
    };
    this.direct = new Agent({ connect: this.tls });
  }

  /** The path is taken as it was built, since `URL` would fold a job named ".." into its parent. */
  to(url: string): Route & { readonly path: string } {
    const { socket } = this.options;
    const address = socket && url.startsWith(socket) ? socket : url.slice(0, url.indexOf('/', url.indexOf('//') + 2));
    const route = this.byAddress.get(address) ?? this.open(address);
    this.byAddress.set(address, route);
    return { path: url.slice(address.length), ...route };
  }

  async close(): Promise<void> {
    const dispatchers = new Set([this.direct, ...[...this.byAddress.values()].map((route) => route.dispatcher)]);
    await Promise.all([...dispatchers].map((dispatcher) => dispatcher.destroy()));
  }

  private open(address: string): Route {
    if (address === this.options.socket) {
      return { origin: SOCKET_ORIGIN, dispatcher: new Agent({ connect: { socketPath: address.slice(UNIX.length) } }) };
    }
    const proxy = this.options.proxyFor?.(new URL(address));
    return { origin: address, proxy, dispatcher: proxy ? this.through(proxy) : this.direct };
  }

  private through({ address, username, password }: Proxy): Dispatcher {
    const token = username || password ? `Basic ${basicCredentials(username, password)}` : undefined;
    // Plain HTTP is not tunnelled, as in Go: most proxies allow CONNECT only to ports for TLS.
    const options = { uri: address, proxyTunnel: false, requestTls: this.tls };
    return new ProxyAgent({ ...options, ...(address.startsWith('socks') ? { username, password } : { token }) });
  }
}
