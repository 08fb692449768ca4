// When a run's notices go to its webhooks.
import { UndiciTransport } from '../clients/undici-transport';
import { apply } from '../executor/operations/apply';
import type { ApplyOptions } from '../executor/terms';
import type { Services } from '../executor/services';
import type { Manifest } from '../manifest/manifest';
import { systemClock } from '../model/clock';
import type { Occasion, RunEvent, RunReport } from '../model/events';
import { findingsOf, type Finding } from '../model/finding';
import { Notices, remark } from '../report/notices';
import { proxiesIn } from './proxies';
import { redactAll } from './secrets';
import { Poster, webhooksOf } from './webhooks';

export interface NotifyOptions extends ApplyOptions {
  /** Whether the run's end is worth a notice. @default - always */
  readonly isNews?: (report: RunReport) => boolean;
}

/** An apply that tells the manifest's webhooks how it goes. Its report waits for the last post. */
export async function applyAndNotify(
  services: Services,
  manifest: Manifest,
  { isNews = (): boolean => true, ...options }: NotifyOptions,
): Promise<RunReport> {
  const webhooks = webhooksOf(manifest);
  if (webhooks.length === 0) return apply(services, manifest, options);

  const transport = new UndiciTransport({}, proxiesIn(process.env));
  const audiences = webhooks.map((webhook) => ({
    notices: new Notices(manifest, services.who, webhook),
    poster: new Poster(webhook, { transport, clock: services.clock, signal: services.signal }),
  }));
  const posts: Promise<Finding[]>[] = [];
  const tell = (event: RunEvent): void => {
    for (const { notices, poster } of audiences) {
      const notice = notices.take(event);
      if (notice) posts.push(poster.post(notice));
    }
  };
  const emit = (event: RunEvent): void => {
    if (event.type !== 'finished' || isNews(event.report)) tell(redactAll(event));
    if (event.type !== 'finished') services.emit(event);
  };
  try {
    const ended = await apply({ ...services, emit }, manifest, options);
    const report = { ...ended, findings: [...ended.findings, ...(await Promise.all(posts)).flat()] };
    services.emit({ type: 'finished', report, time: services.clock.date() });
    return report;
  } finally {
    await transport.close();
  }
}

export type Notified = Pick<Manifest, 'name' | 'notify'>;

/** Posts one notice outside a run, and gives what went wrong. */
export async function announce(manifest: Notified, occasion: Occasion, text: string): Promise<readonly Finding[]> {
  const transport = new UndiciTransport({}, proxiesIn(process.env));
  try {
    // This comes first, since it makes the URLs secrets that the text must not hold.
    const webhooks = webhooksOf(manifest);
    const notice = remark(manifest.name, occasion, redactAll({ text }).text);
    const posts = webhooks.map((webhook) => new Poster(webhook, { transport, clock: systemClock }).post(notice));
    return (await Promise.all(posts)).flat();
  } catch (error) {
    return findingsOf(error);
  } finally {
    await transport.close();
  }
}
