/**
 * Says how to reach an agent. A token or key is never given here, only where to find it. Whatever is left out comes
 * from the usual environment variables.
 */
export interface ConnectionProps {
  /**
   * An HTTP address, or a socket such as `unix:///run/nomad.sock`.
   *
   * The default comes from NOMAD_ADDR, or for Consul CONSUL_HTTP_ADDR.
   * @default - none
   */
  readonly address?: string;
  /**
   * The environment variable with the token.
   *
   * The default comes from NOMAD_TOKEN, or for Consul CONSUL_HTTP_TOKEN.
   * @default - none
   */
  readonly tokenEnv?: string;
  /**
   * A file with the token.
   *
   * For Consul, the default comes from CONSUL_HTTP_TOKEN_FILE.
   * @default - none
   */
  readonly tokenFile?: string;
  /**
   * The certificate authority's PEM file.
   *
   * The default comes from NOMAD_CACERT, or for Consul CONSUL_CACERT.
   * @default - none
   */
  readonly caCert?: string;
  /**
   * A folder of authorities' PEM files.
   *
   * The default comes from NOMAD_CAPATH, or for Consul CONSUL_CAPATH.
   * @default - none
   */
  readonly caPath?: string;
  /**
   * The client certificate's PEM file.
   *
   * The default comes from NOMAD_CLIENT_CERT, or for Consul CONSUL_CLIENT_CERT.
   * @default - none
   */
  readonly clientCert?: string;
  /**
   * The client key's PEM file.
   *
   * The default comes from NOMAD_CLIENT_KEY, or for Consul CONSUL_CLIENT_KEY.
   * @default - none
   */
  readonly clientKey?: string;
  /**
   * The name in the server's certificate.
   *
   * The default comes from NOMAD_TLS_SERVER_NAME, or for Consul CONSUL_TLS_SERVER_NAME.
   * @default - none
   */
  readonly tlsServerName?: string;
}

export interface ConsulProps extends ConnectionProps {
  /**
   * The HTTP port of each node's Consul agent.
   * @default - that of `address`
   */
  readonly agentPort?: number;
}

export interface NomadClusterProps extends ConnectionProps {
  /**
   * The Nomad region.
   *
   * The default comes from NOMAD_REGION, or else is the agent's.
   * @default - none
   */
  readonly region?: string;
  /**
   * How long a process may be silent before others take it for dead.
   *
   * NOMAD_MAINTENANCE_LEASE changes the default.
   * @default - `'30s'`
   */
  readonly lease?: string;
  /**
   * How to reach Consul: the props from `address` to `tlsServerName`.
   *
   * Without it, Consul is used if CONSUL_HTTP_ADDR or the policy's `consulMaintenance` is set.
   * @default - none
   * @see docs/policy.md#consul
   */
  readonly consul?: ConsulProps;
}
