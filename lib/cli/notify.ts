// When a run's notices go to its webhooks.
import pLimit from 'p-limit';
import { UndiciTransport } from '../clients/undici-transport';
import { apply } from '../executor/operations/apply';
import type { ApplyOptions } from '../executor/terms';
import type { Services } from '../executor/services';
import type { Manifest } from '../manifest/manifest';
import type { Occasion, RunEvent, RunReport } from '../model/events';
import { findingsOf, type Finding } from '../model/finding';
import { Notices, remark } from '../report/notices';
import { proxiesIn } from './proxies';
import { redactAll } from './secrets';
import { postToAll, webhooksOf } from './webhooks';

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

  const notices = new Notices(manifest, services.who);
  const transport = new UndiciTransport({}, proxiesIn(process.env));
  const inOrder = pLimit(1);
  const posts: Promise<Finding[]>[] = [];
  const emit = (event: RunEvent): void => {
    const notice = event.type !== 'finished' || isNews(event.report) ? notices.take(redactAll(event)) : undefined;
    if (notice) posts.push(inOrder(() => postToAll(transport, webhooks, notice)));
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

/** Posts one notice outside a run, and gives what went wrong. */
export async function announce(manifest: Manifest, occasion: Occasion, text: string): Promise<readonly Finding[]> {
  const transport = new UndiciTransport({}, proxiesIn(process.env));
  try {
    // This comes first, since it makes the URLs secrets that the text must not hold.
    const webhooks = webhooksOf(manifest);
    const notice = remark(manifest.name, occasion, redactAll(text));
    return await postToAll(transport, webhooks, notice);
  } catch (error) {
    return findingsOf(error);
  } finally {
    await transport.close();
  }
}
