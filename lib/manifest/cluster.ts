import { z } from 'zod';
import type { NomadClusterProps } from './props';
import { duration, label, positiveNumber, text, variableName } from './values';

/** Gives `scheme://host[:port][/prefix]` or `unix:///path`, or `undefined` for what is no address of an HTTP API. */
export function normalizeAddress(address: string, tls: boolean): string | undefined {
  const trimmed = address.trim();
  if (/^unix:\//i.test(trimmed)) return /^unix:\/\/\/[^\0]*[^\0/]$/.test(trimmed) ? trimmed : undefined;
  const whole = trimmed.includes('://') ? trimmed : `${tls ? 'https' : 'http'}://${trimmed}`;
  if (!URL.canParse(whole)) return undefined;
  const url = new URL(whole);
  if (!/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash) return undefined;
  return url.origin + url.pathname.replace(/(?<!\/)\/+$/, '');
}

export const ADDRESS_RULE =
  "must be an HTTP address such as 'https://nomad.example.com:4646', with no password in it, or a socket such as 'unix:///run/nomad.sock'";

export const leaseLength = duration().refine((ms) => ms >= 1000, "must be at least '1s'");

export const portNumber = positiveNumber.max(65535, 'must be a port');

const connection = {
  address: text.refine((address) => normalizeAddress(address, false) !== undefined, ADDRESS_RULE).optional(),
  tokenEnv: variableName('token').optional(),
  tokenFile: text.optional(),
  caCert: text.optional(),
  caPath: text.optional(),
  clientCert: text.optional(),
  clientKey: text.refine((key) => !key.includes('-----BEGIN'), 'must be the path of the key, not the key').optional(),
  tlsServerName: text.optional(),
};

const oneToken = (props: { tokenEnv?: string; tokenFile?: string }): boolean => !(props.tokenEnv && props.tokenFile);
const TWO_TOKENS = 'has both tokenEnv and tokenFile; give one';

export const clusterSchema = z
  .strictObject({
    ...connection,
    region: label(text).optional(),
    lease: leaseLength.optional(),
    consul: z
      .strictObject({ ...connection, agentPort: portNumber.optional() })
      .refine(oneToken, TWO_TOKENS)
      .optional(),
  })
  .refine(oneToken, TWO_TOKENS) satisfies z.ZodType<unknown, NomadClusterProps>;

export type ClusterSettings = z.output<typeof clusterSchema>;
