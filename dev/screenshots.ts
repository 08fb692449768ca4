// Remakes docs/images/run.png from a simulated run. Given a folder, it puts each kind of page there, with its pictures.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  hugeRun,
  launchChromium,
  LONG_PREFIX,
  overviewAt,
  reportPageOf,
  simulatedRoll,
  timelineOf,
  troubledRevision,
} from '../__tests__/support/pages';
import { hugePlan } from '../__tests__/unit/report-samples';
import { controllerPage, planPage } from '../lib/report/page';

const WIDTH = 1100;
const SCREENS = {
  '': { viewport: { width: WIDTH, height: 400 } },
  '-dark': { viewport: { width: WIDTH, height: 400 }, colorScheme: 'dark' },
  '-phone': { viewport: { width: 380, height: 400 } },
} as const;

async function allPages(): Promise<Record<string, string>> {
  const { plan, events } = await simulatedRoll();
  const failed = await simulatedRoll({
    prefix: LONG_PREFIX,
    failure: 'E: Could not get lock /var/lib/dpkg/lock-frontend',
  });
  const now = (events.filter(({ type }) => type === 'wave')[2]?.time ?? 0) + 100_000;
  const live = timelineOf(events.filter(({ time }) => time <= now));
  const huge = hugeRun([4321, 9990]);
  const midway = (huge.findLast((event) => event.type === 'wave' && event.wave === 150)?.time ?? 0) + 100_000;
  const hugeLive = timelineOf(huge.filter(({ time }) => time <= midway));
  const { patched, undone } = await troubledRevision();
  return {
    plan: planPage([plan]),
    'long-plan': planPage([failed.plan]),
    done: reportPageOf(events),
    failed: reportPageOf(failed.events),
    retried: reportPageOf(patched),
    undone: reportPageOf(undone),
    controller: controllerPage(overviewAt(now), new Map([['monthly', live]]), { now }),
    'huge-plan': planPage([hugePlan(40)]),
    'huge-report': reportPageOf(huge),
    'huge-controller': controllerPage(
      overviewAt(midway, { done: 5959, left: 4040, failed: 1, skipped: 0 }),
      new Map([['monthly', hugeLive]]),
      { now: midway },
    ),
  };
}

async function main(folder: string | undefined): Promise<void> {
  const pages = folder ? await allPages() : { run: reportPageOf((await simulatedRoll()).events) };
  const target = folder ?? join(__dirname, '../docs/images');
  mkdirSync(target, { recursive: true });
  const browser = await launchChromium();
  try {
    for (const [name, html] of Object.entries(pages)) {
      if (folder) writeFileSync(join(folder, `${name}.html`), html);
      for (const [suffix, screen] of Object.entries(SCREENS).slice(0, folder ? undefined : 1)) {
        // Or the controller's page would soon say that its controller does not answer.
        const page = await browser.newPage({ ...screen, javaScriptEnabled: false });
        await page.setContent(html);
        // The picture for the docs ends with the last chart.
        const last = folder ? null : await page.locator('section').last().boundingBox();
        const clip = last ? { x: 0, y: 0, width: WIDTH, height: last.y + last.height + 16 } : undefined;
        await page.screenshot({ path: join(target, `${name}${suffix}.png`), fullPage: true, clip });
        await page.close();
      }
    }
  } finally {
    await browser.close();
  }
}

main(process.argv[2]).catch((error: unknown) => {
  console.error(error);
  process.exitCode = 1;
});
