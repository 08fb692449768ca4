// Asks Nomad whether something exists.
import { z } from 'zod';
import type { JobRef } from '../model/cluster';
import type { Http } from './http';

const nodes = z.array(z.object({ ID: z.string() })).nullable();
const jobs = z.array(z.object({ ID: z.string(), Namespace: z.string() })).nullable();

/** The first few nodes that pass a filter. */
export async function someNodeIds(http: Http, filter: string, most: number): Promise<string[]> {
  return ((await http.json({ path: '/v1/nodes', query: { filter, per_page: most } }, nodes)) ?? []).map(({ ID }) => ID);
}

/** Every job that the token may list, stopped or not. */
export async function jobRefs(http: Http): Promise<JobRef[]> {
  const listed = await http.json({ path: '/v1/jobs', query: { namespace: '*' } }, jobs);
  return (listed ?? []).map(({ ID, Namespace }) => ({ jobId: ID, namespace: Namespace }));
}
