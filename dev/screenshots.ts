// Remakes docs/images/run.png from a simulated run. Given a folder, it puts each kind of page there, with its picture.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  hugeRun,
  launchChromium,
  overviewAt,
  reportPageOf,
  simulatedRoll,
  timelineOf,
} from '../__tests__/support/pages';
import { hugePlan } from '../__tests__/unit/report-samples';
import { controllerPage, planPage } from '../lib/report/page';

const WIDTH = 1100;

async function allPages(): Promise<Record<string, string>> {
  const { plan, events } = await simulatedRoll();
  const failed = await simulatedRoll({ failure: 'E: Could not get lock /var/lib/dpkg/lock-frontend' });
  const now = (events.filter(({ type }) => type === 'start')[3]?.time ?? 0) + 100_000;
  const live = timelineOf(events.filter(({ time }) => time <= now));
  return {
    plan: planPage([plan]),
    done: reportPageOf(events),
    failed: reportPageOf(failed.events),
    controller: controllerPage(overviewAt(now), new Map([['monthly', live]]), { now }),
    'huge-plan': planPage([hugePlan(40)]),
    'huge-report': reportPageOf(hugeRun([4321, 9990])),
  };
}

async function main(folder: string | undefined): Promise<void> {
  const pages = folder ? await allPages() : { run: reportPageOf((await simulatedRoll()).events) };
  const target = folder ?? join(__dirname, '../docs/images');
  mkdirSync(target, { recursive: true });
  const browser = await launchChromium();
  try {
    for (const [name, html] of Object.entries(pages)) {
      const page = await browser.newPage({ viewport: { width: WIDTH, height: 400 } });
      await page.setContent(html);
      // The picture for the docs ends with the last chart.
      const last = folder ? null : await page.locator('section').last().boundingBox();
      const clip = last ? { x: 0, y: 0, width: WIDTH, height: last.y + last.height + 16 } : undefined;
      await page.screenshot({ path: join(target, `${name}.png`), fullPage: true, clip });
      if (folder) writeFileSync(join(folder, `${name}.html`), html);
    }
  } finally {
    await browser.close();
  }
}

main(process.argv[2]).catch((error: unknown) => {
  console.error(error);
  process.exitCode = 1;
});
