// Where the API differs by version. These need no client.
import { changes } from '../../../../lib/clients/event-stream';
import type { Nomad } from '../../../../lib/clients/nomad';
import { View } from '../../../../lib/cluster/view';
import { Batching } from '../../../../lib/model/batching';
import type { Clock } from '../../../../lib/model/clock';
import { soon, type Stage } from './stage';

export interface ApiStage extends Pick<Stage, 'traits' | 'nomad' | 'api' | 'service' | 'sleep'> {
  readonly clock: Clock;
  /** A client whose token may not have events. */
  withoutEvents(): Promise<Nomad>;
}

export type ApiCase = (stage: ApiStage) => Promise<void>;

const register = ({ api, service }: ApiStage, id: string, namespace = 'default'): Promise<unknown> =>
  api(`/v1/jobs?namespace=${namespace}`, { Job: service(id, { namespace }) });

async function until<T>(task: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const over = new AbortController();
  return task(over.signal).finally(() => over.abort());
}

export const pageTokens: ApiCase = async (stage) => {
  await register(stage, 'paged');

  const page = await stage.api<unknown[]>('/v1/evaluations?per_page=1&next_token=1000000000.0');

  expect(page).toHaveLength(stage.traits.has('comparesTokensAsText') ? 1 : 0);
};

export const laterNamespace: ApiCase = (stage) =>
  until(async (signal) => {
    const heard: unknown[] = [];
    const stream = changes(stage.nomad.http, 0, signal);
    if (stage.traits.has('garblesStreamProtocol')) return expect(stream.next()).rejects.toThrow(/HTTP version/);
    await stream.next();
    const before = await stage.nomad.namespacesIndex({ stale: true });
    await stage.api('/v1/namespace/later', { Name: 'later' });
    await register(stage, 'unheard', 'later');
    await register(stage, 'last');

    for await (const batch of stream) {
      heard.push(...[...batch].map(({ job }) => job?.ID));
      if (heard.includes('last')) break;
    }

    expect(heard).toContain('last');
    expect(heard.includes('unheard')).toBe(!stage.traits.has('fixesStreamNamespaces'));
    expect(await stage.nomad.namespacesIndex()).toBeGreaterThan(before!);
  });

export const followsLaterNamespace: ApiCase = (stage) =>
  until(async (signal) => {
    const { nomad, clock, traits } = stage;
    const view = new View(nomad, clock, new Batching(clock));
    const warned = jest.fn();
    view.follower.onNoEvents = warned;
    await view.follower.follow(signal);

    await stage.api('/v1/namespace/newest', { Name: 'newest' });
    await register(stage, 'heard', 'newest');

    if (traits.has('garblesStreamProtocol')) return soon(stage, async () => expect(warned).toHaveBeenCalledTimes(1));
    await soon(stage, async () => expect(view.job('newest/heard')).toBeDefined());
    expect(warned).not.toHaveBeenCalled();
  });

export const deniedStream: ApiCase = (stage) =>
  until(async (signal) => {
    const call = { path: '/v1/event/stream', query: { topic: 'Job' }, timeoutMs: 2000 };
    const first = (await stage.withoutEvents()).http.stream(call, signal)[Symbol.asyncIterator]().next();

    if (stage.traits.has('garblesStreamProtocol')) await expect(first).rejects.toThrow(/HTTP version/);
    else if (stage.traits.has('answersStreamFirst')) await expect(first).rejects.toThrow('Body Timeout');
    else await expect(first).rejects.toMatchObject({ denied: true });
  });

export const staleScaling: ApiCase = async (stage) => {
  const { nomad, api, service, traits } = stage;
  const job = { namespace: 'default', jobId: 'scaled' };
  // With no deployment, which would block it.
  await api('/v1/jobs', { Job: service(job.jobId, { group: { Update: { MaxParallel: 0 } } }) });
  const scaleTo = async (count: number, behind: number): Promise<unknown> => {
    await nomad.scale(job, 'main', count, (await nomad.job(job))!.JobModifyIndex! - behind);
    return (await nomad.job(job))?.TaskGroups[0]?.Count;
  };

  expect(await scaleTo(2, 0)).toBe(2);
  expect(await scaleTo(3, 1)).toBe(traits.has('checksIndexOnScaling') ? 2 : 3);
};

export const unknownRegion: ApiCase = async ({ nomad }) => {
  const asked = nomad.http.send({ path: '/v1/nodes', query: { region: 'nowhere' }, once: true });

  await expect(asked).rejects.toMatchObject({ status: 500, text: 'No path to region', transient: true });
};
