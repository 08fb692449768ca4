// A client of etcd's JSON gateway, which keeps writing and notes who serves.
import { type Api, ApiError, sleep } from '../../dev/cluster';
import { createApi } from '../../dev/cluster/api';

const base64 = (text: string) => Buffer.from(text).toString('base64');
const EVERY_KEY = { key: base64('\0'), range_end: base64('\0') };

export class Member {
  private readonly api: Api;

  constructor(
    readonly node: string,
    url: string,
  ) {
    this.api = createApi(url, () => undefined);
  }

  async status(): Promise<{ id: string; leads: boolean }> {
    type Status = { header: { member_id: string }; leader: string };
    const { header, leader } = await this.api<Status>('/v3/maintenance/status', {}, 'POST');
    return { id: header.member_id, leads: header.member_id === leader };
  }

  async put(key: string): Promise<void> {
    await this.api('/v3/kv/put', { key: base64(key), value: base64(key) }, 'POST');
  }

  async keys(): Promise<string[]> {
    const { kvs = [] } = await this.api<{ kvs?: { key: string }[] }>('/v3/kv/range', EVERY_KEY, 'POST');
    return kvs.map(({ key }) => Buffer.from(key, 'base64').toString());
  }

  /** A read is answered only with a quorum. etcd asks its clients to repeat one that a new leader has cut short. */
  serves(): Promise<boolean> {
    return this.api('/v3/kv/range', { key: base64('any') }, 'POST').then(
      () => true,
      (error: unknown) => error instanceof ApiError && error.message.includes('leader changed') && this.serves(),
    );
  }
}

export interface Traffic {
  /** The keys whose writes were acknowledged. */
  readonly written: readonly string[];
  /** How many members served, at each look. */
  readonly serving: readonly number[];
  stop(): Promise<void>;
}

export function startTraffic(members: readonly Member[]): Traffic {
  const written: string[] = [];
  const serving: number[] = [];
  let stopped = false;
  const repeat = async (step: (round: number) => Promise<unknown>) => {
    for (let round = 0; !stopped; round++) await Promise.all([step(round), sleep(100)]);
  };
  const writers = members.map((member) =>
    repeat((round) => {
      const key = `${member.node}/${round}`;
      return member.put(key).then(
        () => written.push(key),
        () => undefined,
      );
    }),
  );
  const watcher = repeat(async () => {
    const answers = await Promise.all(members.map((member) => member.serves()));
    serving.push(answers.filter(Boolean).length);
  });
  const stop = async () => {
    stopped = true;
    await Promise.all([...writers, watcher]);
  };
  return { written, serving, stop };
}
