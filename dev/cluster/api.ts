import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import type { Certificates } from './tls';

/** Calls a JSON API: `api('/v1/nodes')` reads, `api(path, body)` is a PUT, and `api(path, undefined, 'DELETE')`. */
export type Api = <T = unknown>(path: string, body?: unknown, method?: string) => Promise<T>;

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Deliberately not the product's client: tests use it to judge the product. */
export function createApi(address: string, token: () => string | undefined, tls?: Certificates): Api {
  const pems = tls && { ca: readFileSync(tls.ca), cert: readFileSync(tls.cli.cert), key: readFileSync(tls.cli.key) };

  return async <T>(path: string, body?: unknown, method = body === undefined ? 'GET' : 'PUT'): Promise<T> => {
    const secret = token();
    const headers = secret ? { Authorization: `Bearer ${secret}` } : {};
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const options = { method, headers, agent: false, timeout: 30_000, ...pems };
      const request = (tls ? https : http).request(address + path, options, resolve);
      request.on('error', reject).on('timeout', () => request.destroy(new Error(`${method} ${path} timed out`)));
      request.end(body === undefined ? undefined : JSON.stringify(body));
    });
    const answer = await text(response);
    const status = response.statusCode ?? 0;
    if (status >= 300) throw new ApiError(status, `${method} ${path}: ${status} ${answer}`);
    return (answer && response.headers['content-type']?.includes('json') ? JSON.parse(answer) : answer) as T;
  };
}

/** The fields of Nomad's list replies that the development tools read. */
export interface NodeStub {
  readonly ID: string;
  readonly Name: string;
  readonly Status: string;
  readonly Drain: boolean;
  readonly SchedulingEligibility: 'eligible' | 'ineligible';
}

export interface AllocationStub {
  readonly ID: string;
  readonly JobID: string;
  readonly Namespace: string;
  readonly TaskGroup: string;
  readonly NodeID: string;
  readonly NodeName: string;
  readonly DesiredStatus: string;
  readonly ClientStatus: string;
  readonly DeploymentStatus?: { readonly Healthy?: boolean | null } | null;
}

export function isLive(allocation: AllocationStub): boolean {
  return allocation.ClientStatus === 'pending' || allocation.ClientStatus === 'running';
}
