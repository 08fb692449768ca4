// Where Nomad and Consul are, and how to be let in. Flags come first, then the manifest, then the environment.
import { kebabCase } from 'es-toolkit';
import { readdirSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import { basicCredentials, UNIX, type TlsOptions } from '../clients/routes';
import { ADDRESS_RULE, normalizeAddress } from '../manifest/cluster';
import { readText } from '../manifest/files';
import type { ConnectionProps } from '../manifest/props';
import { badInput, Problem } from '../model/finding';
import { messageOf } from '../model/words';
import { keepSecret } from './secrets';
import { parseSwitch } from './switch';

export type Env = Readonly<Record<string, string | undefined>>;

export interface ConnectionFlags extends Omit<ConnectionProps, 'tokenEnv'> {
  readonly token?: string;
  readonly tlsSkipVerify?: boolean;
}

export interface ConnectionInputs {
  readonly flags: ConnectionFlags;
  readonly props: ConnectionProps;
  readonly env: Env;
  /** What the paths in `props` are relative to. */
  readonly baseDir: string;
}

export interface Connection {
  readonly address: string;
  readonly token?: string;
  readonly rereadToken: () => string | undefined;
  readonly authorization?: string;
  readonly tls: TlsOptions;
}

const SERVICES = {
  NOMAD: { props: 'cluster', flags: '--', address: 'NOMAD_ADDR', token: 'NOMAD_TOKEN', local: '127.0.0.1:4646' },
  CONSUL: {
    props: 'cluster.consul',
    flags: '--consul-',
    address: 'CONSUL_HTTP_ADDR',
    token: 'CONSUL_HTTP_TOKEN',
    local: '127.0.0.1:8500',
  },
};
type Service = keyof typeof SERVICES;

/** A value, and how the user gave it. */
interface Setting {
  readonly value: string;
  readonly from: string;
}

const MAX_FILE_BYTES = 4 * 1024 * 1024;

export function nomadConnection(inputs: ConnectionInputs): Connection {
  const skipVerify = inputs.flags.tlsSkipVerify ?? switchOf(inputs.env, 'NOMAD_SKIP_VERIFY');
  const tls = { ...tlsOf('NOMAD', inputs), skipVerify };
  const address = addressOf('NOMAD', inputs, Object.values(tls).some(Boolean));
  return { address, tls, ...credentialsOf('NOMAD', inputs) };
}

export function consulConnection(inputs: ConnectionInputs): Connection & { readonly agentsLike?: string } {
  const { env, props } = inputs;
  const tls = { ...tlsOf('CONSUL', inputs), skipVerify: switchOf(env, 'CONSUL_HTTP_SSL_VERIFY') === false };
  // As for Consul's own command, certificates in the environment do not turn TLS on, and CONSUL_HTTP_SSL always does.
  const hasCertificates = Boolean(props.caCert ?? props.caPath ?? props.clientCert);
  const forced = switchOf(env, 'CONSUL_HTTP_SSL');
  const address = addressOf('CONSUL', inputs, hasCertificates);
  const usual = `${forced || hasCertificates ? 'https' : 'http'}://${SERVICES.CONSUL.local}`;
  return {
    address: forced ? address.replace(/^http:/, 'https:') : address,
    agentsLike: address.startsWith(UNIX) ? usual : undefined,
    tls,
    ...credentialsOf('CONSUL', inputs),
  };
}

function credentialsOf(service: Service, inputs: ConnectionInputs): Omit<Connection, 'address' | 'tls'> {
  return {
    token: tokenOf(service, inputs),
    rereadToken: () => tokenNow(service, inputs),
    authorization: authorizationOf(inputs.env[`${service}_HTTP_AUTH`]),
  };
}

/** From `user:password`, or a user alone. The password may have colons. */
function authorizationOf(given: string | undefined): string | undefined {
  if (!given) return undefined;
  const [username = '', ...rest] = given.split(':');
  const password = rest.join(':');
  const credentials = basicCredentials(username, password);
  for (const secret of [given, password, credentials]) keepSecret(secret);
  return `Basic ${credentials}`;
}

function settingOf(
  service: Service,
  { flags, props, env, baseDir }: ConnectionInputs,
  key: keyof ConnectionProps & keyof ConnectionFlags,
  variable?: string,
): Setting | undefined {
  const names = SERVICES[service];
  const [flag, prop, inherited] = [flags[key], props[key], variable && env[variable]];
  const isPath = key !== 'address' && key !== 'tlsServerName';
  if (flag) return { value: flag, from: names.flags + kebabCase(key) };
  if (prop) return { value: isPath ? resolve(baseDir, prop) : prop, from: `${names.props}.${key}` };
  return variable && inherited ? { value: inherited, from: variable } : undefined;
}

function addressOf(service: Service, inputs: ConnectionInputs, tls: boolean): string {
  const { address: variable, local } = SERVICES[service];
  const { value, from } = settingOf(service, inputs, 'address', variable) ?? { value: local, from: variable };
  const address = normalizeAddress(value, tls);
  if (address) return address;
  if (value.includes('@')) throw badInput(from, `${from} ${ADDRESS_RULE}`, `put user:password in ${service}_HTTP_AUTH`);
  throw badInput(from, `${from} ${ADDRESS_RULE} (got ${JSON.stringify(value)})`);
}

function tokenOf(service: Service, inputs: ConnectionInputs): string | undefined {
  const { flags, props, env } = inputs;
  const names = SERVICES[service];
  const file = settingOf(service, inputs, 'tokenFile', service === 'CONSUL' ? 'CONSUL_HTTP_TOKEN_FILE' : undefined);
  const inherited = env[names.token]?.trim();
  keepSecret(inherited);
  if (flags.token !== undefined) return checkedToken(flags.token, `${names.flags}token`);
  if (props.tokenEnv && !flags.tokenFile) {
    const token = env[props.tokenEnv];
    if (token) return checkedToken(token, props.tokenEnv);
    const field = `${names.props}.tokenEnv`;
    throw badInput(field, `${field} names ${props.tokenEnv}, which is not set`, 'export it where this command runs');
  }
  if (file) return checkedToken(read(file), `${file.from}: ${file.value}`);
  return inherited ? checkedToken(inherited, names.token) : undefined;
}

/** Whatever renews a token's file may be in the middle of that. */
function tokenNow(service: Service, inputs: ConnectionInputs): string | undefined {
  try {
    return tokenOf(service, inputs);
  } catch (error) {
    if (error instanceof Problem) return undefined;
    throw error;
  }
}

function checkedToken(text: string, from: string): string {
  const token = text.trim();
  keepSecret(token);
  if (/^[!-~]+$/.test(token)) return token;
  throw badInput(from, `${from} ${token ? 'holds more than a token' : 'is empty'}`, 'give the secret ID alone');
}

function tlsOf(service: Service, inputs: ConnectionInputs): TlsOptions {
  const cert = settingOf(service, inputs, 'clientCert', `${service}_CLIENT_CERT`);
  const key = settingOf(service, inputs, 'clientKey', `${service}_CLIENT_KEY`);
  const serverName = settingOf(service, inputs, 'tlsServerName', `${service}_TLS_SERVER_NAME`)?.value;
  const tls = { ca: authoritiesOf(service, inputs), serverName };
  if (!cert || !key) {
    const lone = cert ?? key;
    if (!lone) return tls;
    throw badInput(lone.from, `${lone.from} is set, but no client ${cert ? 'key' : 'certificate'}`, 'give both');
  }
  const pair = { cert: read(cert), key: read(key) };
  try {
    createSecureContext(pair);
  } catch (error) {
    const message = `${cert.from} and ${key.from} are no usable pair: ${messageOf(error)}`;
    throw badInput(cert.from, message, 'give a PEM certificate and its own unencrypted key');
  }
  return { ...tls, ...pair };
}

/** A file wins over a folder, unless the folder was given in a place that comes first. */
function authoritiesOf(service: Service, inputs: ConnectionInputs): string[] | undefined {
  const layers = [{ ...inputs, props: {}, env: {} }, { ...inputs, env: {} }, inputs];
  for (const layer of layers) {
    const file = settingOf(service, layer, 'caCert', `${service}_CACERT`);
    const given = file ?? settingOf(service, layer, 'caPath', `${service}_CAPATH`);
    if (!given) continue;
    const texts = (file ? [file] : filesIn(given)).map(read);
    const pems = texts.filter((text) => text.includes('-----BEGIN CERTIFICATE-----'));
    if (pems.length > 0) return pems;
    throw badInput(given.from, `${given.from}: ${given.value} holds no PEM certificate`, 'check the path');
  }
  return undefined;
}

function filesIn({ value: folder, from }: Setting): Setting[] {
  try {
    return readdirSync(folder)
      .map((name) => ({ value: join(folder, name), from }))
      .filter(({ value }) => statSync(value, { throwIfNoEntry: false })?.isFile());
  } catch (error) {
    throw badInput(from, `${from}: ${folder} cannot be read: ${messageOf(error)}`, 'give a folder of PEM files');
  }
}

function read({ value: file, from }: Setting): string {
  if (file.includes('-----BEGIN')) throw badInput(from, `${from} must be the path of a file, not its content`);
  try {
    return readText(file, MAX_FILE_BYTES, 'give a text file: PEM, or a token');
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    throw new Problem(error.findings.map((each) => ({ ...each, subject: from, message: `${from}: ${each.message}` })));
  }
}

function switchOf(env: Env, variable: string): boolean | undefined {
  const text = env[variable]?.trim();
  if (!text) return undefined;
  const value = parseSwitch(text);
  if (value !== undefined) return value;
  throw badInput(variable, `${variable} must be true or false (got ${JSON.stringify(text)})`);
}
