// What to do about a request that failed, in terms of the user's own settings.
interface Failure {
  readonly url: string;
  readonly proxy?: string;
  /** Absent if no answer came. */
  readonly status?: number;
  readonly text: string;
}

const VARIABLES = {
  Nomad: {
    address: 'NOMAD_ADDR',
    token: 'NOMAD_TOKEN',
    auth: 'NOMAD_HTTP_AUTH',
    tls: 'NOMAD_CACERT, NOMAD_CLIENT_CERT and NOMAD_TLS_SERVER_NAME',
  },
  Consul: {
    address: 'CONSUL_HTTP_ADDR',
    token: 'CONSUL_HTTP_TOKEN',
    auth: 'CONSUL_HTTP_AUTH',
    tls: 'CONSUL_CACERT, CONSUL_CLIENT_CERT and CONSUL_TLS_SERVER_NAME',
  },
};

export function remedyFor(service: 'Nomad' | 'Consul', { url, proxy, status, text }: Failure): string | undefined {
  const { address, token, auth, tls } = VARIABLES[service];
  const bypass = proxy ? `; if ${service} is not behind that proxy, add its host to NO_PROXY` : '';
  if (status === undefined) {
    if (url.startsWith('unix:'))
      return `check the socket's path in ${address} or the cluster's address, and that this user may write to it`;
    if (proxy && /\b407\b|authentication/i.test(text))
      return "give the proxy's user and password in its address, as http://user:password@host:port";
    return `check ${address} or the cluster's address; for TLS, also ${tls}${bypass}`;
  }
  if (status === 401) return `something in front of ${service} asks for a password: set ${auth} to user:password`;
  if (status === 403) return `check ${token} and its policy; examples/acl has the least that works${bypass}`;
  if (status < 300)
    return `check that ${address} is ${service}'s HTTP API; Nomad lists a very large cluster in pages only from 1.10.2`;
  if (/no path to region/i.test(text)) return "check NOMAD_REGION or the cluster's region, and that its servers are up";
  if (status < 400) return `redirects are not followed: set ${address} to the final address`;
  if (/HTTPS server/.test(text)) return `start ${address} with https://`;
  return proxy && status > 500 ? `check ${address} or the cluster's address${bypass}` : undefined;
}
