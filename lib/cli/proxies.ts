// Reads the proxy variables as Go does, so that this command takes the same way as `nomad`. undici's own reading
// would proxy loopback, ignore ranges such as 10.0.0.0/8, and send HTTPS to HTTP_PROXY.
import { BlockList, isIP } from 'node:net';
import { unescape } from 'node:querystring';
import { basicCredentials, type Proxy, type RouteOptions } from '../clients/routes';
import { badInput } from '../model/finding';
import type { Env } from './connection';
import { keepSecret } from './secrets';

const NEVER_PROXIED = ['127.0.0.0/8', '::1'];
const SCHEMES = ['http:', 'https:', 'socks5:'];

export function proxiesIn(env: Env): RouteOptions {
  const nameOf = (variable: string): string => (env[variable] ? variable : variable.toLowerCase());
  const exceptions = [...NEVER_PROXIED, ...(env[nameOf('NO_PROXY')] ?? '').toLowerCase().split(',')];
  const [plain, secure] = ['HTTP_PROXY', 'HTTPS_PROXY'].map(nameOf).map((from) => {
    const value = env[from]?.trim();
    return value ? { from, proxy: parseProxy(value, from) } : undefined;
  });
  return {
    proxyFor: ({ protocol, hostname, port }) => {
      const [setting, usualPort] = protocol === 'https:' ? [secure, '443'] : [plain, '80'];
      const host = withoutBrackets(hostname);
      if (!setting || host === 'localhost') return undefined;
      if (exceptions.some((entry) => covers(entry.trim(), host, port || usualPort))) return undefined;
      // A setting that no request needs may be meant for another program, so it is refused only here.
      if (setting.proxy) return setting.proxy;
      throw badInput(
        setting.from,
        `${setting.from} is no address of an http://, https:// or socks5:// proxy`,
        `write it like http://user:password@proxy.example.com:3128, with # / ? in a password as %23 %2F %3F, or add ${host} to NO_PROXY`,
      );
    },
  };
}

function parseProxy(value: string, from: string): Proxy | undefined {
  // The proxy looks names up with either spelling of SOCKS.
  const url = URL.parse(value.includes('://') ? value.replace(/^socks5h:/i, 'socks5:') : `http://${value}`);
  // An @ past the host is that of a password with a / or # in it, a part of which would be shown as the host.
  if (!url?.host || !SCHEMES.includes(url.protocol) || (url.pathname + url.search + url.hash).includes('@')) {
    if (value.includes('@')) keepSecret(value);
    return undefined;
  }
  const [username, password] = [unescape(url.username), unescape(url.password)];
  if (username || password) {
    const written = /^(?:\w+:\/\/)?(.*)@/.exec(value)?.[1];
    for (const secret of [written, password, basicCredentials(username, password)]) keepSecret(secret);
  }
  return { address: `${url.protocol}//${url.host}`, username, password, from };
}

/** Whether one entry of NO_PROXY is about this host and port. */
function covers(entry: string, host: string, port: string): boolean {
  if (entry === '*') return true;
  const [, name = entry, onlyPort = port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (onlyPort !== port || name === '') return false;
  if (isIP(host)) return isInRange(host, withoutBrackets(name));
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

/** `range` is one address, or a range such as 10.0.0.0/8. Anything else holds no address. */
function isInRange(address: string, range: string): boolean {
  const [, start = '', bits] = /^([^/]*)(?:\/(\d+))?$/.exec(range) ?? [];
  const allBits = isIP(start) === 6 ? 128 : 32;
  if (!isIP(start) || Number(bits) > allBits) return false;
  const list = new BlockList();
  list.addSubnet(start, Number(bits ?? allBits), familyOf(start));
  return list.check(address, familyOf(address));
}

const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 6 ? 'ipv6' : 'ipv4');

/** A URL puts an IPv6 address in brackets. */
export const withoutBrackets = (host: string): string => host.replace(/^\[(.*)\]$/, '$1');
