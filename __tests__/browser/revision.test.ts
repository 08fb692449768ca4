// What Chromium shows of a revision that took several processes.
import type { Browser, Page } from 'playwright-core';
import type { RunEvent } from '../../lib/model/events';
import { launchChromium, reportPageOf, troubledRevision } from '../support/pages';

let browser: Browser;
let revision: Awaited<ReturnType<typeof troubledRevision>>;

beforeAll(async () => {
  [browser, revision] = await Promise.all([launchChromium(), troubledRevision()]);
});
afterAll(() => browser.close());

async function open(events: readonly RunEvent[]): Promise<Page> {
  const page = await browser.newPage();
  await page.setContent(reportPageOf(events));
  return page;
}

const rowOf = (page: Page, n: number) => page.locator('summary.row', { hasText: `worker-${n}` });

/** Those that tell one kind of turn from another, from left to right. */
async function coloursOf(page: Page, n: number): Promise<(string | null)[]> {
  const bars = await rowOf(page, n).locator('.job, .undo, .hand, rect.bad').all();
  const placed = await Promise.all(
    bars.map(async (bar) => ({ ...(await bar.boundingBox())!, colour: await bar.getAttribute('class') })),
  );
  expect(Math.min(...placed.map(({ width }) => width))).toBeGreaterThan(1);
  return placed.sort((a, b) => a.x - b.x).map(({ colour }) => colour);
}

test('a failure stays in sight after a retry, and a node that was mended by hand does not look patched', async () => {
  const page = await open(revision.patched);

  expect(await Promise.all([1, 4, 6].map((n) => coloursOf(page, n)))).toEqual([
    ['job'],
    ['bad', 'job'],
    ['bad', 'hand'],
  ]);
  expect(await rowOf(page, 1).innerText()).toMatch(/done in \w+, rebooted$/);
  expect(await rowOf(page, 4).innerText()).toMatch(/done in .*failed once before/);
  expect(await rowOf(page, 6).innerText()).toContain('mended by hand');
  await rowOf(page, 4).click();
  expect(await page.innerText('details[open]')).toContain('code 100');
});

test('the gap that an earlier process saw is drawn', async () => {
  const row = (await open(revision.patched)).locator('.row', { hasText: 'default/ledger' });
  expect((await row.locator('rect.bad').boundingBox())!.width).toBeGreaterThan(10);
});

test('an undo does not look like the patch', async () => {
  const page = await open(revision.undone);
  expect(await coloursOf(page, 1)).toEqual(['undo']);
  expect(await page.innerText('main')).not.toMatch(/\bdone\b/i);
  expect(await page.locator('.verdict.good').count()).toBe(0);
});
